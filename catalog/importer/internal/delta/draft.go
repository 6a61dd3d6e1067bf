package delta

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"tarn/catalog/metadata"
	"tarn/catalog/tabledata"
)

// draft is one attempt at bringing a mirror up to date. It applies its updates in memory as it goes.
type draft struct {
	*record
	log      *log
	table    tabledata.Table
	follower tabledata.Follower
	updates  []metadata.Update

	// snapshots and deletes are what it has written.
	snapshots []*tabledata.Staged
	deletes   []*tabledata.DataFile
}

func (d *draft) apply(updates ...metadata.Update) error {
	next, err := d.table.Metadata.Apply(nil, updates, "", time.Now())
	if err != nil {
		return refuse("the Delta table does not fit Iceberg's rules: %w", err)
	}
	d.table.Metadata, d.updates = next, append(d.updates, updates...)
	return nil
}

func (d *draft) discard(ctx context.Context) {
	for _, staged := range d.snapshots {
		staged.Discard(ctx)
	}
	d.table.Discard(ctx, d.deletes...)
}

// describe takes over a metaData action, and returns the updates that give the mirror its layout.
func (r *record) describe(d *description, mapsColumns bool) (schema *iceberg.Schema, updates []metadata.Update, err error) {
	r.tableID, r.comment, r.retention, r.mapsColumns = d.ID, d.Comment, d.retention(), mapsColumns
	if r.mapping.mode, err = d.mode(mapsColumns); err != nil {
		return nil, nil, err
	}
	schema, partitioning, err := d.layout(r.mapping)
	if err != nil {
		return nil, nil, err
	}
	return schema, []metadata.Update{
		metadata.AddSchema(schema), metadata.SetCurrentSchema(metadata.LastAdded),
		metadata.AddSpec(partitioning), metadata.SetDefaultSpec(metadata.LastAdded),
	}, nil
}

// evolve changes the layout of a mirror that keeps its history, or fails with a clash if Iceberg
// has no such change: one name mapping must serve every snapshot.
func (d *draft) evolve(next *description, mapsColumns bool) error {
	if next.ID != d.tableID {
		return &clash{error: refuse("the Delta table was replaced")}
	}
	schema, updates, err := d.describe(next, mapsColumns)
	if err != nil {
		return err
	}
	// Delta reads a partition's "0.1" anew as a double, where Iceberg would widen the float.
	partitioning := d.table.Metadata.Spec()
	for _, field := range partitioning.Fields() {
		was, _ := d.table.Metadata.Schema().FindTypeByID(field.SourceID())
		if typ, _ := schema.FindTypeByID(field.SourceID()); was == iceberg.PrimitiveTypes.Float32 && typ != was {
			return &clash{error: refuse("the Delta table's partition column %q is no longer a float", field.Name)}
		}
	}
	for id := range d.mapping.taken {
		typ, ok := schema.FindTypeByID(id)
		for _, earlier := range d.table.Metadata.Schemas() {
			if was, known := earlier.FindTypeByID(id); ok && known && !evolves(was, typ) {
				name, _ := schema.FindColumnName(id)
				return &clash{error: refuse("the Delta table's column %q went from %s to %s", name, was, typ)}
			}
		}
	}
	// Engines bind every spec to the current schema, and some fail on one whose column has gone.
	for _, earlier := range d.table.Metadata.Specs() {
		for _, field := range earlier.Fields() {
			if name, _ := schema.FindColumnName(field.SourceID()); name != field.Name {
				return &clash{error: refuse("the Delta table's partition column %q was dropped or renamed", field.Name)}
			}
		}
	}
	return d.apply(updates...)
}

// startOver empties an existing mirror of its snapshots and layouts, and gives it a new layout.
func (d *draft) startOver(layout []metadata.Update) error {
	var snapshots []int64
	for _, s := range d.table.Metadata.Snapshots {
		snapshots = append(snapshots, s.ID)
	}
	if err := d.apply(metadata.RemoveSnapshots(snapshots...), metadata.AddSpec(iceberg.NewPartitionSpec()), metadata.SetDefaultSpec(metadata.LastAdded)); err != nil {
		return err
	}
	var specs, schemas []int
	for _, spec := range d.table.Metadata.Specs() {
		if spec.ID() != d.table.Metadata.DefaultSpecID {
			specs = append(specs, spec.ID())
		}
	}
	if err := d.apply(append([]metadata.Update{metadata.RemoveSpecs(specs...)}, layout...)...); err != nil {
		return err
	}
	for _, schema := range d.table.Metadata.Schemas() {
		if schema.ID != d.table.Metadata.CurrentSchemaID {
			schemas = append(schemas, schema.ID)
		}
	}
	return d.apply(metadata.RemoveSchemas(schemas...))
}

// follow applies the commits after the mirror's version, which must all be there.
func (d *draft) follow(ctx context.Context) error {
	first := d.version + 1
	for last := max(first, d.log.newest-maxSnapshots+1); last <= d.log.newest; first, last = last+1, last+1 {
		s, err := d.log.replay(ctx, first, last)
		if err == nil {
			err = d.followTable(s)
		}
		if err == nil {
			err = d.followFiles(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) followTable(s *span) error {
	mapsColumns := d.mapsColumns
	if s.protocol != nil {
		if err := s.protocol.check(); err != nil {
			return err
		}
		mapsColumns = s.protocol.mapsColumns()
	}
	if s.description != nil {
		return d.evolve(s.description, mapsColumns)
	}
	if mapsColumns != d.mapsColumns {
		return refuse("commit %d changes what an earlier metaData action means", s.version)
	}
	return nil
}

func (d *draft) followFiles(ctx context.Context, s *span) error {
	if len(s.added)+len(s.removed) == 0 {
		return nil
	}
	step, err := d.newStep(ctx, s)
	if err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(s.removed)) {
		live := d.follower.Find(path)
		if live == nil || s.added[path] != nil {
			continue
		}
		// The mirror does not keep the ids of vectors, so it knows the live one by its size.
		if !slices.ContainsFunc(s.removed[path], func(v *vector) bool { return v.rows() == live.Deleted }) {
			return refuse("commit %d removes %s with another deletion vector than it has", s.version, path)
		}
		step.Removed = append(step.Removed, path)
	}
	if err := s.eachAdded(step.add); err != nil {
		return err
	}
	step.KeepsRows = !s.changesRows
	return step.commit()
}

// catchUp makes one snapshot of the difference between the mirror's files and a state's.
func (d *draft) catchUp(ctx context.Context, s *state) error {
	if err := d.evolve(s.description, s.protocol.mapsColumns()); err != nil {
		return err
	}
	step, err := d.newStep(ctx, s.span)
	if err == nil {
		err = s.eachFile(ctx, step.add)
	}
	if err != nil {
		return err
	}
	for path := range d.follower.Paths() {
		if !step.seen[path] {
			step.Removed = append(step.Removed, path)
		}
	}
	return step.commit()
}

// fill gives an empty mirror the files of a state. So that only some of their descriptions are in
// memory at a time, it makes a series of snapshots, and keeps the last.
func (d *draft) fill(ctx context.Context, s *state) error {
	step, err := d.newStep(ctx, s.span)
	if err != nil {
		return err
	}
	err = s.eachFile(ctx, func(file *fileAction) error {
		if len(step.Added) >= maxHeldFiles {
			if err := step.commit(); err != nil {
				return err
			}
		}
		return step.add(file)
	})
	if err == nil {
		err = step.commit()
	}
	if err != nil {
		return err
	}
	return d.expire(func(*metadata.Snapshot) bool { return true })
}

// expire removes each snapshot whose successor passes a test.
func (d *draft) expire(outdates func(successor *metadata.Snapshot) bool) error {
	var ids []int64
	for _, s := range d.table.Metadata.Snapshots {
		if s.ParentID != nil && outdates(s) {
			ids = append(ids, *s.ParentID)
		}
	}
	return d.apply(metadata.RemoveSnapshots(ids...))
}

// finish removes the snapshots whose files VACUUM may have deleted, and stores the record.
func (d *draft) finish(ctx context.Context) (err error) {
	err = d.expire(func(successor *metadata.Snapshot) bool {
		return time.Since(time.UnixMilli(successor.TimestampMS)) >= d.retention
	})
	if err != nil {
		return err
	}
	d.version = d.log.newest
	if d.mark, err = d.log.mark(ctx, d.version); err != nil {
		return err
	}
	updates, err := d.record.updates(d.table.Metadata)
	if err != nil {
		return err
	}
	return d.apply(append(updates, metadata.ReplayHistory())...)
}
