package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"tarn/auth"
	"tarn/spec"
	"tarn/storage"
	"tarn/storage/metastore"
)

// tombstone stands for a dropped object. It keeps the claims, grants, tags and policies, so that the files left
// behind stay out of reach of those who could not read them before.
type tombstone struct {
	Object object  `json:"object"`
	Was    address `json:"was"`
	// Containers are the ids of the lakehouse and namespaces that held it.
	Containers []string  `json:"containers"`
	DroppedAt  time.Time `json:"dropped-at"`
	DroppedBy  string    `json:"dropped-by,omitempty"`
	// Until is when the tombstone ends, and the chance to undrop with it. If Doomed, a purge starts then.
	Until  time.Time `json:"until,omitzero"`
	Doomed bool      `json:"doomed,omitempty"`
	// Unregistered marks a table that another catalog may have taken over.
	Unregistered bool `json:"unregistered,omitempty"`
	// Purging is set while its files are being deleted, and Purged afterwards.
	Purging bool `json:"purging,omitempty"`
	Purged  bool `json:"purged,omitempty"`
}

const tombstones = metastore.Records[tombstone]("tombstone") // by id

func (t *tombstone) managedBy(tx metastore.Reader, caller Caller) (bool, error) {
	return t.site().managedBy(tx, caller)
}

// end forgets a dropped object.
func (t *tombstone) end(tx metastore.Tx) error {
	return errors.Join(releaseClaims(tx, t.Object.Claims...), t.leaveFamily(tx), auth.Forget(tx, t.Object.ID), forgetUpkeep(tx, t.Was.Lakehouse, t.Object.ID), t.remove(tx))
}

func claimsOf(dropped []*tombstone) (locations []storage.Location) {
	for _, t := range dropped {
		locations = append(locations, t.Object.Claims...)
	}
	return locations
}

// Drop removes a table, view or function, and leaves its files.
func (l *Lakehouse) Drop(ctx context.Context, caller Caller, kind Kind, name spec.Identifier) error {
	return l.drop(ctx, caller, kind, name, func(metastore.Tx, *tombstone) error { return nil })
}

// Purge drops a table, and has its files deleted in the background, after the lakehouse's delay.
func (l *Lakehouse) Purge(ctx context.Context, caller Caller, name spec.Identifier) error {
	defer l.catalog.wakePurger()
	caller.Trail.Note("purge", "true")
	return l.drop(ctx, caller, KindTable, name, func(tx metastore.Tx, t *tombstone) error {
		_, delay, err := l.dropPeriods(tx)
		if err != nil || delay > 0 {
			t.Doomed, t.Until = true, t.DroppedAt.Add(delay)
			return err
		}
		return t.startPurge(tx)
	})
}

func (l *Lakehouse) drop(ctx context.Context, caller Caller, kind Kind, name spec.Identifier, also func(metastore.Tx, *tombstone) error) error {
	return l.update(ctx, caller, func(tx metastore.Tx) error {
		p, err := l.find(tx, caller, kind, name, auth.Manage)
		if err != nil {
			return err
		}
		o := p.object
		t := &tombstone{Object: *o, Was: address{Lakehouse: l.id, Kind: kind, Name: name}, Containers: p.containers, DroppedAt: time.Now().UTC()}
		period, _, err := l.dropPeriods(tx)
		if err != nil {
			return err
		}
		t.DroppedBy, t.Until = caller.Name, t.DroppedAt.Add(period)
		if err := also(tx, t); err != nil {
			return err
		}
		return errors.Join(p.noteCoverDropped(tx), p.unlink(tx), auth.MoveGrants(tx, o.ID, nil), cancelAppointment(tx, o.ID), t.put(tx))
	})
}

// UnregisterTable drops a table and returns its last version, for another catalog to register.
// The caller's receipt keeps what Unregistered needs.
func (l *Lakehouse) UnregisterTable(ctx context.Context, caller Caller, name spec.Identifier) (*Table, error) {
	unlock, err := l.catalog.locks.Lock(ctx, l.nameKey(KindTable, name))
	if err != nil {
		return nil, err
	}
	defer unlock()
	// Read first: once the table is gone, a failed read could no longer be a refusal.
	table, err := l.LoadTable(ctx, caller, name, auth.Manage)
	if err != nil {
		return nil, err
	}
	return table, l.drop(ctx, caller, KindTable, name, func(_ metastore.Tx, t *tombstone) error {
		if t.Object.ID != table.ID || t.Object.Metadata != table.MetadataLocation {
			return errStale
		}
		// The tombstone is all that tells a restore that the files are another catalog's.
		t.Unregistered, t.Until = true, t.DroppedAt.Add(maxDropPeriod)
		return caller.note(table.ID)
	})
}

// Unregistered returns what UnregisterTable returned to the request that left a receipt.
func (l *Lakehouse) Unregistered(ctx context.Context, caller Caller, name spec.Identifier, receipt *Receipt) (*Table, error) {
	var id string
	if err := json.Unmarshal(receipt.Reply, &id); err != nil {
		return nil, err
	}
	p := &place{lakehouse: l, name: name}
	err := l.view(ctx, func(tx metastore.Reader) error {
		t, err := tombstones.Get(tx, id)
		managed := false
		if t != nil {
			p.object = &t.Object
			managed, err = t.managedBy(tx, caller)
		}
		if err == nil && !managed {
			return KindTable.missing(name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	doc, err := l.load(ctx, p.object)
	if err != nil {
		return nil, err
	}
	return p.table(doc), nil
}
