package shape

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"tarn/catalog/tabledata"
	"tarn/ingest/internal/option"
	"tarn/ingest/internal/typing"
	"tarn/spec"
)

// plan works out the table's next schema from what the survey has seen.
func (t *Table) plan() error {
	t.Added, t.Warnings, t.Key, t.planned, t.provisional = nil, nil, nil, nil, false
	t.markFilled()
	var fields []iceberg.NestedField
	for _, c := range t.ordered() {
		c.position, c.decision = -1, t.decide(c)
		t.provisional = t.provisional || c.decision.Provisional
		if c.decision.Warning != "" {
			t.warn("column %q: %s", c.name, c.decision.Warning)
		}
		if c.decision.Type == nil {
			continue
		}
		field, err := t.field(c)
		if err != nil {
			return err
		}
		c.position = len(fields)
		fields, t.planned = append(fields, field), append(t.planned, c)
	}
	if len(fields) > max(t.opts.Rules.MaxFields, len(t.previous)) {
		return t.tooManyColumns()
	}
	lastID := t.stored.LastColumnID
	fields = assignIDs(fields, &lastID)
	identifiers, err := t.planKeys(fields)
	if err != nil {
		return err
	}
	t.link()
	t.Schema = iceberg.NewSchemaWithIdentifiers(0, identifiers, fields...)
	t.Arrow = tabledata.ArrowSchema(t.Schema)
	return nil
}

func (t *Table) warn(format string, args ...any) {
	t.Warnings = append(t.Warnings, fmt.Sprintf(format, args...))
}

// markFilled finds or adds the columns that Tarn fills.
func (t *Table) markFilled() {
	fill := func(name string, typ iceberg.Type, add bool) *column {
		c := t.byName[name]
		if c != nil && c.stored != nil && !c.stored.Type.Equals(typ) || !add && (c == nil || c.stored == nil) {
			return nil
		}
		c = t.column(name)
		c.filled, c.hint, c.excluded = true, typ, false
		c.renewed = c.sentAs != nil && !c.isKey && c != t.incrementalKey && (name != IDColumn || t.linksByID())
		return c
	}
	text, child := iceberg.StringType{}, t.Root != nil
	fill(loadIDColumn, text, t.fresh && t.opts.NilusColumns && !child)
	if child {
		fill(RootIDColumn, text, true)
		fill(ParentIDColumn, text, true)
		fill(indexColumn, iceberg.Int64Type{}, true)
	}
	t.id = fill(IDColumn, text, t.fresh && t.opts.NilusColumns || child || len(t.Children) > 0)
}

// linksByID reports whether child rows may refer to the table's ids. Two rows that were sent with
// one id would then share their children, and lose them together.
func (t *Table) linksByID() bool {
	return t.Root != nil || len(t.Children) > 0 || t.stored.HasChildren != nil && t.stored.HasChildren()
}

// ordered lists the stored columns, then new ones as the body has them, then the other new ones.
func (t *Table) ordered() []*column {
	rank := func(c *column) int {
		switch {
		case c.stored != nil:
			return 0
		case c.filled:
			return 1<<30 + 1
		case c.sentAs != nil:
			return c.sentAs.order
		}
		return 1 << 30
	}
	return slices.SortedStableFunc(slices.Values(t.columns), func(a, b *column) int { return rank(a) - rank(b) })
}

func (t *Table) evolves() bool { return t.fresh || t.opts.Contract == Evolve }
func (t *Table) frozen() bool  { return !t.fresh && t.opts.Contract == Freeze }

func (t *Table) decide(c *column) typing.Decision {
	rules := &t.opts.Rules
	switch {
	case c.stored != nil:
		if c.hint != nil && !c.hint.Equals(c.stored.Type) {
			t.warn("column %q stays %s: a type hint applies only to a new column", c.name, c.stored.Type)
		}
		d := c.profile.Fit(c.stored.Type, t.evolves(), rules)
		if c.hint != nil && c.hint.Equals(c.stored.Type) {
			return d.Hinted()
		}
		return d
	case c.excluded || t.frozen() && !c.filled:
		return typing.Decision{}
	case c.hint != nil:
		return c.profile.Fit(c.hint, false, rules).Hinted()
	}
	d := c.profile.Infer(rules)
	if d.Type == nil && c.variant != nil {
		return *c.variant
	}
	if d.Type == nil && (c.needed || c == t.incrementalKey && t.opts.Merge) {
		d.Provisional = true
	}
	return d
}

// field returns a column's place in the schema. What is new in it has the id 0.
func (t *Table) field(c *column) (iceberg.NestedField, error) {
	if c.stored != nil {
		field := *c.stored
		if _, nested := field.Type.(iceberg.NestedType); !nested && !field.Type.Equals(c.decision.Type) {
			t.warn("column %q was widened from %s to %s to hold the new values; schema-contract=add-columns would refuse them", c.name, field.Type, c.decision.Type)
		}
		field.Type = c.decision.Type
		return field, nil
	}
	field := iceberg.NestedField{Name: c.name, Type: c.decision.Type, Required: c.isKey && t.fresh}
	if old := t.previous[c.name]; old != nil && sameShape(old.Type, field.Type) {
		field.ID, field.Type, field.Doc = old.ID, old.Type, old.Doc
		c.decision.Type = old.Type
	} else if !c.filled {
		t.Added = append(t.Added, c.name)
	}
	return field, checkNames(field)
}

// planKeys checks the columns that options rely on, and returns the schema's identifier fields.
func (t *Table) planKeys(fields []iceberg.NestedField) (identifiers []int, err error) {
	for _, c := range t.key {
		if c.position < 0 {
			continue // no row has it, so the conversion refuses each by name
		}
		if typ := c.decision.Type; !CanOrder(typ) || typ.Equals(iceberg.Float32Type{}) || typ.Equals(iceberg.Float64Type{}) ||
			c.stored == nil && c.hint == nil && c.containers {
			return nil, spec.ErrBadRequest.Errorf("primary key %q holds floating-point or nested values, which cannot identify a row; choose another, or give it a type in type-hints", c.name)
		}
		t.Key, identifiers = append(t.Key, c.position), append(identifiers, fields[c.position].ID)
	}
	t.IncrementalKey = -1
	if c := t.incrementalKey; c != nil && c.position >= 0 {
		if t.IncrementalKey = c.position; !CanOrder(c.decision.Type) {
			return nil, spec.ErrBadRequest.Errorf("incremental key %q is of type %s, which has no order", c.name, c.decision.Type)
		}
		if c.decision.Ambiguous {
			return nil, spec.ErrBadRequest.Errorf("incremental key %q would be put in the wrong order: %s; or make it text in type-hints", c.name, c.decision.Warning)
		}
	}
	if !t.fresh {
		identifiers = t.stored.Schema.IdentifierFieldIDs
	}
	return identifiers, nil
}

// CanOrder reports whether the values of a type can be compared.
func CanOrder(t iceberg.Type) bool {
	switch t.(type) {
	case iceberg.NestedType, iceberg.VariantType, iceberg.UnknownType, iceberg.GeometryType, iceberg.GeographyType:
		return false
	}
	return true
}

// link ties variant columns to their bases, flattened ones to their objects, and nodes to the child tables below them.
func (t *Table) link() {
	for _, c := range t.columns {
		if i := strings.LastIndex(c.name, variantInfix); i > 0 {
			c.base = t.byName[c.name[:i]]
		}
		t.linkOuter(c)
		if n := c.sentAs; n != nil {
			n.lists = nil
			for _, child := range t.Children {
				if strings.HasPrefix(child.Name+"__", t.Name+"__"+c.name+"__") {
					n.lists = append(n.lists, child)
				}
			}
		}
	}
}

// linkOuter goes by names, since a stored column need not have a node.
func (t *Table) linkOuter(c *column) {
	c.outer = nil
	if t.opts.Nesting == 0 || c.base != nil {
		return
	}
	for end := strings.LastIndex(c.name, "__"); end > 0; end = strings.LastIndex(c.name[:end], "__") {
		if object := t.byName[c.name[:end]]; object != nil && object.sentAs != nil && !object.sentAs.whole {
			object.sentAs.flattened, c.outer = true, append(c.outer, object.sentAs)
		}
	}
}

// Unsent names the stored columns that no record mentions, and those that options name in vain.
func (t *Table) Unsent() (stored, named []string) {
	for _, c := range t.columns {
		switch {
		case c.excluded && c.sentAs == nil && c.stored == nil:
			named = append(named, c.name)
		case c.sentAs != nil || c.filled || c.excluded || c.base != nil:
		case slices.ContainsFunc(c.outer, func(n *node) bool { return n.members == nil }): // mentioned as a whole
		case c.stored != nil && c != t.incrementalKey && c != t.deleteWhen:
			stored = append(stored, c.name)
		case c == t.incrementalKey || c == t.deleteWhen || c.hint != nil:
			named = append(named, c.name)
		}
	}
	return stored, named
}

// Nearest returns the column of the records that is most like a name, or "" if they have none.
func (t *Table) Nearest(name string) string {
	var sent []string
	for _, c := range t.columns {
		if c.sentAs != nil {
			sent = append(sent, c.name)
		}
	}
	return option.Nearest(name, sent)
}

// Unnests reports whether some record says what becomes of its rows in a child table.
func (t *Table) Unnests(child *Table) bool {
	return t.opts.Nesting > 0 && slices.ContainsFunc(t.columns, func(c *column) bool {
		return c.sentAs != nil && slices.Contains(c.sentAs.lists, child)
	})
}
