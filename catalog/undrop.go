package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"tarn/auth"
	"tarn/catalog/metadata"
	"tarn/spec"
	"tarn/storage"
	"tarn/storage/metastore"
)

// The properties of a lakehouse that say how long a drop, and a drop with purge, can be undone.
const (
	propertyUndropPeriod = "tarn.undrop-period-ms"
	propertyPurgeDelay   = "tarn.purge-delay-ms"

	defaultUndropPeriod = 7 * 24 * time.Hour
	maxDropPeriod       = 10 * 366 * 24 * time.Hour
)

// Both hold tombstones' ids.
const (
	lapses = metastore.Records[string]("tombstone-lapse") // by the time at which it ends, and id
	drops  = metastore.Records[string]("dropped")         // by lakehouse's id, and the time of the drop reversed with the id
)

func dropPeriods(properties spec.Properties) (undrop, purge time.Duration, err error) {
	read := func(key string, fallback time.Duration) time.Duration {
		text, set := properties[key]
		ms, failed := strconv.ParseInt(text, 10, 64)
		if set && (failed != nil || ms < 0 || ms > maxDropPeriod.Milliseconds()) {
			err = spec.ErrBadRequest.Errorf("the property %s must be a number of milliseconds from 0 to %d, not %.60q", key, maxDropPeriod.Milliseconds(), text)
		} else if set {
			return time.Duration(ms) * time.Millisecond
		}
		return fallback
	}
	undrop, purge = read(propertyUndropPeriod, defaultUndropPeriod), read(propertyPurgeDelay, 0)
	return undrop, purge, err
}

func (l *Lakehouse) dropPeriods(tx metastore.Reader) (undrop, purge time.Duration, err error) {
	properties, err := l.properties(tx)
	if err != nil {
		return 0, 0, err
	}
	return dropPeriods(properties)
}

func (t *tombstone) dropKey() string {
	return fmt.Sprintf("%020d%s", math.MaxInt64-t.DroppedAt.UnixMicro(), t.Object.ID)
}

func (t *tombstone) put(tx metastore.Tx) error {
	id := t.Object.ID
	return errors.Join(tombstones.Put(tx, t, id), lapses.Put(tx, &id, timeKey(t.Until), id), drops.Put(tx, &id, t.Was.Lakehouse, t.dropKey()))
}

func (t *tombstone) remove(tx metastore.Tx) error {
	id := t.Object.ID
	return errors.Join(tombstones.Delete(tx, id), lapses.Delete(tx, timeKey(t.Until), id), drops.Delete(tx, t.Was.Lakehouse, t.dropKey()))
}

func (t *tombstone) startPurge(tx metastore.Tx) error {
	t.Doomed, t.Purging = false, true
	return purges.Put(tx, &t.Object.ID, t.Object.ID)
}

// canUndrop holds past the tombstone's time during a pause, when no tombstone ends: a restore may
// have brought back one whose table was undropped.
func (t *tombstone) canUndrop(paused bool) bool {
	return t.Was.Kind == KindTable && !t.Purging && !t.Purged && !t.Unregistered && (paused || time.Now().Before(t.Until))
}

// lapseDrops ends the tombstones whose time is up, and starts the purges that were delayed. It
// waits while maintenance is paused: a restored metastore may not know that a table was undropped.
func (c *Catalog) lapseDrops(ctx context.Context) error {
	for {
		var due []*tombstone
		err := c.store.View(ctx, func(tx metastore.Reader) (err error) {
			due, err = lapsed(tx)
			return err
		})
		if err != nil || len(due) == 0 {
			return err
		}
		err = c.store.Update(ctx, func(tx metastore.Tx) error {
			due, err := lapsed(tx)
			for _, t := range due {
				err = errors.Join(err, t.lapse(tx))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

func lapsed(tx metastore.Reader) (due []*tombstone, err error) {
	if pause, err := pauses.Get(tx); pause != nil || err != nil {
		return nil, err
	}
	for id, err := range lapses.Scan(tx) {
		if err != nil {
			return nil, err
		}
		t, err := tombstones.Get(tx, *id)
		if t == nil || time.Now().Before(t.Until) || len(due) == scheduleBatch {
			return due, err
		}
		due = append(due, t)
	}
	return due, nil
}

func (t *tombstone) lapse(tx metastore.Tx) error {
	if !t.Doomed && !t.Purging {
		return t.end(tx)
	}
	// The purge ends it, or gives it a new time.
	return errors.Join(t.startPurge(tx), tombstones.Put(tx, t, t.Object.ID), lapses.Delete(tx, timeKey(t.Until), t.Object.ID))
}

// Dropped lists the tables that the caller can undrop, the last dropped first. Next is where the
// following page starts, if there may be one.
func (l *Lakehouse) Dropped(ctx context.Context, caller Caller, page Page) (tables []spec.DroppedTable, next string, err error) {
	caller.Trail.Touch(spec.AuditObject{Lakehouse: l.Name})
	err = l.view(ctx, func(tx metastore.Reader) error {
		tables, next = []spec.DroppedTable{}, ""
		for id, err := range drops.ScanFrom(tx, page.After+"\x00", l.id) {
			if err != nil {
				return err
			}
			t, err := l.undroppable(tx, caller, *id)
			if errors.Is(err, spec.ErrNoSuchTable) {
				continue
			} else if err != nil {
				return err
			}
			tables = append(tables, spec.DroppedTable{
				ID: *id, Identifier: t.Was.Name, MetadataLocation: t.Object.Metadata,
				DroppedAt: t.DroppedAt, DroppedBy: t.DroppedBy, UndropUntil: t.Until, Purge: t.Doomed,
			})
			if len(tables) == page.Size {
				next = t.dropKey()
				break
			}
		}
		return nil
	})
	return tables, next, err
}

func (l *Lakehouse) undroppable(tx metastore.Reader, caller Caller, id string) (t *tombstone, err error) {
	managed := false
	pause, err := pauses.Get(tx)
	if err == nil && spec.CheckName("id", id) == nil {
		t, err = tombstones.Get(tx, id)
	}
	if t != nil && t.Was.Lakehouse == l.id && t.canUndrop(pause != nil) {
		managed, err = t.managedBy(tx, caller)
	}
	if err == nil && !managed {
		err = spec.ErrNoSuchTable.Errorf("no dropped table has the id %.64q: it was purged, its time is up, its location was used again, or principal %s does not manage it", id, caller.Name)
	}
	return t, err
}

// Undrop brings a dropped table back with its grants, by default under its old name. A missing
// namespace is created.
func (l *Lakehouse) Undrop(ctx context.Context, caller Caller, id string, name spec.Identifier) (spec.Identifier, error) {
	var t *tombstone
	err := l.view(ctx, func(tx metastore.Reader) (err error) {
		t, err = l.undroppable(tx, caller, id)
		return err
	})
	if err != nil {
		return name, err
	}
	if name.Name = cmp.Or(name.Name, t.Was.Name.Name); len(name.Namespace) == 0 {
		name.Namespace = t.Was.Name.Namespace
	}
	if err := l.checkRemains(ctx, t); err != nil {
		return name, err
	}
	return name, l.update(ctx, caller, func(tx metastore.Tx) error {
		t, err := l.undroppable(tx, caller, id)
		if err != nil {
			return err
		}
		p, err := l.locate(tx, caller, KindTable, name)
		if err != nil {
			return err
		}
		if err := p.vacant(true); errors.Is(err, spec.ErrAlreadyExists) {
			return fmt.Errorf(`%w; give another "name" in the body`, err)
		} else if err != nil {
			return err
		}
		if err := p.createNamespaces(tx); err != nil {
			return err
		}
		o := &t.Object
		if err := p.checkArrival(tx, o, t.Containers); err != nil {
			return err
		}
		return errors.Join(t.remove(tx), p.link(tx, o), auth.MoveGrants(tx, o.ID, p.containers), notePolicy(tx, o))
	})
}

// checkRemains fails if a client has deleted a dropped table's files itself, as Spark's purge does.
func (l *Lakehouse) checkRemains(ctx context.Context, t *tombstone) error {
	scope := l.roots.Scope(t.Object.Claims...)
	doc, err := read(ctx, scope, KindTable, t.Object.Metadata)
	if err == nil {
		if head := doc.content.(*metadata.Table).CurrentSnapshot(); head != nil && scope.Contains(head.ManifestList) {
			_, err = scope.Stat(ctx, head.ManifestList)
		}
	}
	if errors.Is(err, storage.ErrNotFound) {
		return spec.ErrConflict.Errorf("the files of %s have been deleted, so it cannot be undropped: %s", t.Was.Name, err.Error())
	}
	return storageError(err)
}
