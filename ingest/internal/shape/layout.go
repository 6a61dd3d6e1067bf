// Package shape gives records the shape of tables. It maps names to columns, unnests objects and
// arrays, works out each table's next schema, and converts the records into Arrow batches of it.
//
// Schemas are planned from the first chunk of a body. If the rest holds a surprise, the whole body
// is surveyed and converted again, so the result never depends on where a value stands.
package shape

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go"

	"tarn/ingest/decode"
	"tarn/ingest/internal/typing"
	"tarn/spec"
)

// The columns that Tarn fills, named as in Nilus.
const (
	loadIDColumn   = "_nilus_load_id"
	IDColumn       = "_nilus_id"
	ParentIDColumn = "_nilus_parent_id"
	RootIDColumn   = "_nilus_root_id"
	indexColumn    = "_nilus_list_idx"
)

// Contract says how far a request may change the schema of an existing table.
type Contract string

// The contracts.
const (
	Evolve     Contract = "evolve"
	AddColumns Contract = "add-columns"
	Freeze     Contract = "freeze"
)

// Hint is the type that the user chose for a column.
type Hint struct {
	Column string
	Type   iceberg.Type
}

// Options say how records become rows. Column names are as the user wrote them, and refer to
// tables that are not children.
type Options struct {
	Rules    typing.Rules // its Name also names columns, and its MaxFields bounds them
	Nesting  int
	Contract Contract
	Hints    []Hint
	Exclude  []string
	// Partition names the columns that a new table will be partitioned by.
	Partition    []string
	NilusColumns bool
	LoadID       string
	SkipBadRows  bool
	// Refresh plans each table as if it were new, except that equal columns keep their ids.
	Refresh bool
	// Routed means that records name their tables. Otherwise there is one, whose route is "".
	Routed bool

	Merge bool
	// Key returns the primary key of a route's table, or nil for its identifier fields.
	Key func(route string) []string
	// LateKey means that Key is not asked until a route's first row has been read.
	LateKey        bool
	IncrementalKey string
	DeleteWhen     string
	KeepMissing    bool
}

// Stored is a table as it is now.
type Stored struct {
	Name string
	// Schema is nil if the table is missing.
	Schema       *iceberg.Schema
	LastColumnID int
	// Partitioned holds the ids of the fields that the table is partitioned by.
	Partitioned []int
	// Children names the child tables that the request may have to change even without rows for them.
	Children []string
	// HasChildren reports whether the table has any at all. It may be nil, and costs a look-up.
	HasChildren func() bool
}

// Lookup finds the table of a route, or with a root, the table of that exact name derived from it.
type Lookup func(root *Table, name string) (Stored, error)

// ErrAgain means that a conversion met something that its plan had no place for. The caller drops
// what it was given, then plans and converts again. That happens at most twice.
var ErrAgain = errors.New("the body needs another plan")

// Layout maps one body onto tables.
type Layout struct {
	// Tables lists each table that the body feeds, a root before its children.
	Tables []*Table

	source decode.Source
	opts   *Options
	lookup Lookup
	routes map[string]*Table
	byName map[string]*Table
	// sampled and whole say whether the first chunk, and all of them, have been surveyed.
	sampled, whole bool
	surprised      bool
}

// NewLayout returns the layout of a source, not yet planned.
func NewLayout(source decode.Source, opts *Options, lookup Lookup) *Layout {
	return &Layout{source: source, opts: opts, lookup: lookup, routes: map[string]*Table{}, byName: map[string]*Table{}}
}

// Plan gives each table its schema, reading no more of the body than that takes.
func (l *Layout) Plan(ctx context.Context) error {
	if !l.sampled {
		if err := l.survey(ctx, false); err != nil {
			return err
		}
	}
	if !l.whole && !l.surprised {
		if provisional, err := l.plan(); err == nil && !provisional {
			return nil
		}
	}
	if !l.whole {
		if err := l.survey(ctx, true); err != nil {
			return err
		}
	}
	_, err := l.plan()
	return err
}

// Doubt takes a fault that the caller finds with a plan. It returns ErrAgain instead if a plan from
// the whole body might be free of it.
func (l *Layout) Doubt(fault error) error {
	if l.whole {
		return fault
	}
	l.surprised = true
	return ErrAgain
}

func (l *Layout) plan() (provisional bool, err error) {
	for _, t := range l.Tables {
		if err := t.plan(); err != nil {
			return false, err
		}
		provisional = provisional || t.provisional
	}
	return provisional, nil
}

// route returns the table that records of a route go to.
func (l *Layout) route(route string) (*Table, error) {
	if t, ok := l.routes[route]; ok {
		return t, nil
	}
	t, err := l.table(nil, route)
	if err != nil {
		return nil, err
	}
	l.routes[route] = t
	for _, name := range t.stored.Children {
		if _, err := l.table(t, name); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// table returns a root table by its route, or a child of root by its name.
func (l *Layout) table(root *Table, name string) (*Table, error) {
	if root != nil && l.opts.SkipBadRows && name == root.Name+rejectedSuffix {
		return nil, spec.ErrBadRequest.Errorf("an array would become the table %s, which on-error=skip fills; rename or exclude it", name)
	}
	stored, err := l.lookup(root, name)
	if err != nil {
		return nil, err
	}
	if t, ok := l.byName[stored.Name]; ok {
		if t.Root != root {
			return nil, spec.ErrBadRequest.Errorf("two parts of the request would both become the table %s", t.Name)
		}
		return t, nil
	}
	if root != nil && root.frozen() && stored.Schema == nil {
		return nil, spec.ErrBadRequest.Errorf("an array would become the new table %s, and schema-contract=freeze adds none", name)
	}
	if len(l.Tables) >= l.opts.Rules.MaxFields {
		return nil, spec.ErrBadRequest.Errorf("the request feeds more tables than the limit of %d (max-columns)", len(l.Tables))
	}
	t := newTable(l.opts, root, stored)
	t.index = len(l.Tables)
	l.Tables, l.byName[t.Name] = append(l.Tables, t), t
	if root != nil {
		root.Children = append(root.Children, t)
		return t, nil
	}
	return t, t.applyOptions(name)
}
