package catalog

import (
	"context"
	"errors"

	"tarn/auth"
	"tarn/spec"
	"tarn/storage/metastore"
)

// Rename gives a table or view another name. Its files stay where they are, and its grants, tags and policies follow it.
func (l *Lakehouse) Rename(ctx context.Context, caller Caller, kind Kind, from, to spec.Identifier) error {
	return l.update(ctx, caller, func(tx metastore.Tx) error {
		source, err := l.find(tx, caller, kind, from, auth.Manage)
		if err != nil {
			return err
		}
		target, err := l.locate(tx, caller, kind, to)
		if err != nil {
			return err
		}
		if target.visible() {
			return spec.ErrAlreadyExists.Errorf("Cannot rename %s to %s. %s already exists", from, to, target.object.Kind.title())
		}
		if err := target.vacant(false); err != nil {
			return err
		}
		if err := target.checkArrival(tx, source.object, source.containers); err != nil {
			return err
		}
		return errors.Join(source.unlink(tx), target.link(tx, source.object), auth.MoveGrants(tx, source.object.ID, target.containers), notePolicy(tx, source.object))
	})
}
