package shape

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"tarn/ingest/decode"
	"tarn/ingest/internal/typing"
	"tarn/spec"
)

const variantInfix = "__v_"

// Table is one table that a body feeds. Its exported fields hold from Plan until the next Plan.
type Table struct {
	Name string
	// Root is the table that this one is derived from, or nil. Children are a root's child tables.
	Root     *Table
	Children []*Table
	// RejectsOf is set if this table takes the rejected records of another.
	RejectsOf *Table
	// Schema is the table's next schema, with the id 0. It has no fields if nothing has a type yet.
	Schema *iceberg.Schema
	Arrow  *arrow.Schema
	// Added names the new columns, apart from those that Tarn fills.
	Added    []string
	Warnings []string
	// Key and IncrementalKey are positions in Schema. The latter is -1 if there is none.
	Key            []int
	IncrementalKey int

	opts     *Options
	stored   Stored
	previous map[string]*iceberg.NestedField // the stored schema's fields
	fresh    bool                            // planned without regard to a stored schema
	index    int                             // in Layout.Tables
	top      node
	nodes    int
	columns  []*column // in the order first met; stored ones come first
	byName   map[string]*column
	folded   map[string]*column
	// respelled holds stored columns by what the naming rules would make of their names, or nil for two.
	respelled map[string]*column
	planned   []*column // one for each field of Schema

	key                            []*column
	incrementalKey, deleteWhen, id *column
	provisional                    bool
}

// column is a name in a table, which may or may not get a place in its schema.
type column struct {
	name string
	// stored is the column's field in the table as it is now, or nil.
	stored *iceberg.NestedField
	// sentAs is the one node that feeds the column, or nil.
	sentAs  *node
	hint    iceberg.Type
	profile typing.Profile
	// role says why the column's misfits cannot go to a variant, or is empty.
	role       string
	needed     bool // a key or a partition source: the schema must have it
	isKey      bool
	excluded   bool
	containers bool // an object or an array was sent for it
	// variant is set for a column that was added to take another's misfits.
	variant *typing.Decision

	// Set by plan.
	position int // in Schema, or -1
	decision typing.Decision
	base     *column // whose variant this is
	filled   bool    // by Tarn, where a record does not
	renewed  bool    // by Tarn, even where a record does
	outer    []*node // whose objects flatten into this column
}

func newTable(opts *Options, root *Table, stored Stored) *Table {
	t := &Table{
		Name: stored.Name, Root: root, opts: opts, stored: stored, fresh: stored.Schema == nil || opts.Refresh,
		byName: map[string]*column{}, folded: map[string]*column{}, respelled: map[string]*column{}, previous: map[string]*iceberg.NestedField{},
	}
	if stored.Schema == nil {
		return t
	}
	for _, field := range stored.Schema.Fields() {
		if t.previous[field.Name] = &field; t.fresh {
			continue
		}
		c := t.column(field.Name)
		c.stored = &field
		t.noteSpelling(c)
		if field.Required {
			c.role = "a required column"
		}
		if slices.ContainsFunc(stored.Partitioned, func(id int) bool { return holdsField(field, id) }) {
			c.role = "a partition column"
		}
	}
	return t
}

// noteSpelling lets "order date" find an engine's OrderDate. The rules would turn a__b into another's name.
func (t *Table) noteSpelling(c *column) {
	if strings.Contains(c.name, "__") {
		return
	}
	spelled := t.opts.Rules.Name(c.name)
	if _, taken := t.respelled[spelled]; taken {
		c = nil
	}
	t.respelled[spelled] = c
}

func holdsField(field iceberg.NestedField, id int) bool {
	inner, ok := field.Type.(*iceberg.StructType)
	return field.ID == id || ok && slices.ContainsFunc(inner.FieldList, func(f iceberg.NestedField) bool { return holdsField(f, id) })
}

// column returns the column of exactly this name, adding it if need be.
func (t *Table) column(name string) *column {
	c, ok := t.byName[name]
	if !ok {
		c = &column{name: name, position: -1}
		t.columns, t.byName[name], t.folded[strings.ToLower(name)] = append(t.columns, c), c, c
	}
	return c
}

// resolve returns the column for a name as sent and as the naming rules spell it. A stored column
// of the exact name comes first. Case never tells two columns apart, since engines ignore it.
func (t *Table) resolve(sent, spelled string) *column {
	if _, ok := t.previous[sent]; ok {
		return t.column(sent)
	}
	if c, ok := t.byName[spelled]; ok {
		return c
	}
	if c, ok := t.folded[strings.ToLower(spelled)]; ok {
		return c
	}
	if c, ok := t.folded[strings.ToLower(sent)]; ok && c.stored != nil {
		return c
	}
	if c := t.respelled[spelled]; c != nil {
		return c
	}
	return t.column(spelled)
}

// named returns the column that an option names. With nesting, that may be a path such as a__b.
func (t *Table) named(name string) *column {
	parts := strings.Split(name, "__")
	if t.opts.Nesting == 0 || slices.Contains(parts, "") {
		parts = []string{name}
	}
	for i, part := range parts {
		parts[i] = t.opts.Rules.Name(part)
	}
	return t.resolve(name, strings.Join(parts, "__"))
}

// Field returns the field of Schema that an option's column name stands for.
func (t *Table) Field(name string) (iceberg.NestedField, bool) {
	if c := t.named(name); c.position >= 0 {
		return t.Schema.Field(c.position), true
	}
	return iceberg.NestedField{}, false
}

func need(c *column, role string) *column {
	c.role, c.needed = role, true
	return c
}

// applyOptions marks the columns of a root table that the options name.
func (t *Table) applyOptions(route string) error {
	for _, hint := range t.opts.Hints {
		t.named(hint.Column).hint = hint.Type
	}
	for _, name := range t.opts.Exclude {
		t.named(name).excluded = true
	}
	if t.fresh {
		for _, name := range t.opts.Partition {
			need(t.named(name), "a partition column")
		}
	}
	if t.opts.IncrementalKey != "" {
		t.incrementalKey = t.named(t.opts.IncrementalKey)
		t.incrementalKey.role = "the incremental key"
	}
	if !t.opts.Merge {
		return nil
	}
	if t.opts.DeleteWhen != "" {
		t.deleteWhen = t.named(t.opts.DeleteWhen)
	}
	if t.opts.LateKey {
		return nil
	}
	return t.applyKey(route)
}

// lacksKey reports whether a record is a row to merge into a table whose key is not yet known.
func (t *Table) lacksKey(op decode.Op) bool {
	return t.opts.Merge && t.key == nil && op != decode.Truncate && op != decode.Declare
}

func (t *Table) applyKey(route string) error {
	names := t.opts.Key(route)
	if len(names) == 0 && t.stored.Schema != nil {
		names = Identifiers(t.stored.Schema)
	}
	if len(names) == 0 {
		return spec.ErrBadRequest.Errorf("a merge into %s needs primary-key, since the table has no identifier fields", t.Name)
	}
	for _, name := range names {
		c := need(t.named(name), "the primary key")
		if c.stored == nil && !t.fresh && strings.Contains(name, ".") {
			return spec.ErrBadRequest.Errorf("primary key %q is not a top-level column of %s; a key cannot be nested", name, t.Name)
		}
		if c.excluded {
			return spec.ErrBadRequest.Errorf("primary key %q is also in sql-exclude-columns", name)
		}
		if !c.isKey {
			c.isKey, t.key = true, append(t.key, c)
		}
	}
	return nil
}
