package importer

import (
	"context"

	"tarn/catalog"
	"tarn/catalog/importer/internal/delta"
	"tarn/catalog/metadata"
	"tarn/storage"
)

// mirror brings a Delta table's mirror up to date, in one commit.
func (r *Run) mirror(ctx context.Context, e entry, folder string) (outcome, error) {
	var status delta.Status
	var staged *delta.Staged
	discard := func() {
		if staged != nil {
			staged.Discard(ctx)
		}
	}
	taken, err := r.intake.Mirror(ctx, e.origin, e.name, folder, func(ctx context.Context, base *metadata.Table, location string, files *storage.Scope, dryRun bool) (change catalog.Change, behind bool, err error) {
		m := delta.Mirror{Source: folder, Metadata: base, Location: location, Files: files}
		if dryRun {
			status, err = m.Check(ctx)
			return change, !status.Current, err
		}
		// A second call means that the first commit lost its swap.
		discard()
		if staged, err = m.Stage(ctx); err != nil {
			return change, false, err
		}
		status = staged.Status
		return catalog.Change{Requirements: staged.Requirements, Updates: staged.Updates}, !status.Current, nil
	})
	if catalog.Rejected(err) {
		discard()
	}
	if err != nil {
		return outcome{Taken: taken}, err
	}
	return outcome{taken, status.StartsOver}, nil
}

// Lags is a catalog.Lag for Delta tables.
func Lags(ctx context.Context, mirror *metadata.Table, folder string, files *storage.Scope) (bool, error) {
	status, err := delta.Mirror{Source: folder, Metadata: mirror, Files: files}.Check(ctx)
	return !status.Current, err
}
