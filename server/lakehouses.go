package server

import (
	"context"

	"tarn/auth"
	"tarn/catalog"
	"tarn/server/internal/version"
	"tarn/spec"
	"tarn/storage"
)

func listLakehouses(r *request) error {
	lakehouses, err := r.server.describeLakehouses(r.ctx(), r.caller)
	return r.result(spec.LakehousesResponse{Lakehouses: lakehouses, ServerVersion: version.String()}, err)
}

// describeLakehouses names every lakehouse, and tells the storage of those in which the caller can see something.
func (s *Server) describeLakehouses(ctx context.Context, caller catalog.Caller) (all []spec.Lakehouse, err error) {
	for _, config := range s.settings.Lakehouses {
		l, err := s.catalog.Lakehouse(config.Name)
		if err != nil {
			return nil, err
		}
		held, err := l.Held(ctx, caller)
		if err != nil {
			return nil, err
		}
		visible, _, err := l.List(ctx, caller, catalog.KindNamespace, nil, catalog.Page{Size: 1})
		if err != nil {
			return nil, err
		}
		entry := spec.Lakehouse{Name: l.Name, Aliases: append([]string{}, config.Aliases...), Held: held.String()}
		if held > auth.None || len(visible) > 0 {
			entry.Storage = &spec.LakehouseStorage{Location: l.Root().String()}
			switch l.Root().Scheme {
			case storage.SchemeS3:
				entry.Storage.Region, entry.Storage.Endpoint = config.AWSRegion, config.AWSEndpoint
			case storage.SchemeABFSS:
				entry.Storage.Endpoint = config.AzureEndpoint
			}
		}
		all = append(all, entry)
	}
	return all, nil
}
