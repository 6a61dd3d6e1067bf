package importer

import (
	"context"

	"tarn/catalog"
	"tarn/catalog/importer/internal/delta"
	"tarn/catalog/metadata"
	"tarn/storage"
)

// mirror brings a Delta table's mirror up to date, in one commit.
func (r *Run) mirror(ctx context.Context, e entry, folder string) (catalog.Taken, error) {
	var staged *delta.Staged
	discard := func() {
		if staged != nil {
			staged.Discard(context.WithoutCancel(ctx))
		}
	}
	taken, err := r.intake.Mirror(ctx, e.origin, e.name, folder, func(ctx context.Context, base *metadata.Table, location string, files *storage.Scope, dryRun bool) (change catalog.Change, behind bool, err error) {
		m := delta.Mirror{Source: folder, Metadata: base, Location: location, Files: files}
		if dryRun {
			status, err := m.Check(ctx)
			return change, !status.Current, err
		}
		// A second call means that the first commit lost its swap.
		discard()
		if staged, err = m.Stage(ctx); err != nil {
			return change, false, err
		}
		return catalog.Change{Requirements: staged.Requirements, Updates: staged.Updates}, !staged.Current, nil
	})
	if catalog.Rejected(err) {
		discard()
	}
	return taken, err
}
