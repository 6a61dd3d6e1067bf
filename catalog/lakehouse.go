package catalog

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"tarn/auth"
	"tarn/storage"
	"tarn/storage/metastore"
)

// LakehouseConfig describes one lakehouse.
type LakehouseConfig struct {
	Name    string
	Aliases []string
	Root    storage.Root
}

// Lakehouse is a named storage root with its own namespaces.
type Lakehouse struct {
	Name string

	id      string
	catalog *Catalog
	root    storage.Root
	// roots are root and the extra ones.
	roots storage.Roots
}

var (
	lakehouseName = regexp.MustCompile(`^\w[\w.-]{0,254}$`)
	// routeNames follow /v1/ in routes without a prefix, so a lakehouse of that name could not be told from them.
	routeNames = []string{"config", "oauth", "namespaces", "tables", "views", "transactions"}
)

func (c *Catalog) add(config LakehouseConfig) error {
	l := &Lakehouse{Name: config.Name, catalog: c, root: config.Root, roots: append(storage.Roots{config.Root}, c.config.ExtraRoots...)}
	for _, other := range c.lakehouses {
		if other.Root().Overlaps(l.Root()) {
			return fmt.Errorf("its root %s overlaps that of %q", l.root.Location, other.Name)
		}
	}
	if l.root.Location == c.config.DataDir {
		return errors.New("its root is the data dir itself: choose another folder")
	}
	if _, err := l.within(l.Root().String()); err != nil {
		return err
	}
	for _, name := range append([]string{config.Name}, config.Aliases...) {
		switch {
		case !lakehouseName.MatchString(name):
			return fmt.Errorf(`the name %q must be made of letters, digits, "_", "." and "-"`, name)
		case slices.Contains(routeNames, name):
			return fmt.Errorf("the name %q is that of a route: choose another", name)
		case c.byName[name] != nil && c.byName[name] != l:
			return fmt.Errorf("the name %q is given twice", name)
		}
		c.byName[name] = l
	}
	c.lakehouses = append(c.lakehouses, l)
	return nil
}

// Root returns where the lakehouse keeps its tables.
func (l *Lakehouse) Root() storage.Location { return l.root.Location }

// Held returns the caller's privilege on the whole lakehouse.
func (l *Lakehouse) Held(ctx context.Context, caller Caller) (held auth.Privilege, err error) {
	err = l.view(ctx, func(tx metastore.Reader) error {
		held, err = auth.Held(tx, caller.Principal, l.id)
		return err
	})
	return held, err
}

// HeldWithin returns the caller's highest privilege on anything in the lakehouse.
func (l *Lakehouse) HeldWithin(ctx context.Context, caller Caller) (held auth.Privilege, err error) {
	err = l.view(ctx, func(tx metastore.Reader) error {
		held, err = auth.HeldWithin(tx, caller.Principal, l.id)
		return err
	})
	return held, err
}

func (l *Lakehouse) view(ctx context.Context, read func(metastore.Reader) error) error {
	return l.catalog.store.View(ctx, read)
}

func (l *Lakehouse) update(ctx context.Context, caller Caller, change func(metastore.Tx) error) error {
	return l.catalog.update(ctx, []Caller{caller}, change)
}
