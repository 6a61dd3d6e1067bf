package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"tarn/auth"
	"tarn/catalog/metadata"
)

// Ingest names the variants and the flattened members of a column after it.
const (
	memberInfix  = "__"
	variantInfix = "__v_"
)

// field is a field at any depth of one schema.
type field struct {
	iceberg.NestedField
	// path leads to it from the column, whose id is top.
	path []string
	top  int
	// repeated says that it lies in a list or a map.
	repeated bool
}

func (f *field) fullName() string { return strings.Join(f.path, ".") }

// layout has the fields of one schema, by id.
type layout map[int]*field

func layoutOf(schema *iceberg.Schema) layout {
	l := layout{}
	for _, column := range schema.Fields() {
		l.add(&field{NestedField: column, path: []string{column.Name}, top: column.ID})
	}
	return l
}

func (l layout) add(f *field) {
	l[f.ID] = f
	if nested, ok := f.Type.(iceberg.NestedType); ok {
		_, isStruct := nested.(*iceberg.StructType)
		for _, inner := range nested.Fields() {
			l.add(&field{NestedField: inner, path: append(slices.Clip(f.path), inner.Name), top: f.top, repeated: f.repeated || !isStruct})
		}
	}
}

// find takes a name as it is or, if only one field fits, in another case.
func (l layout) find(name string) (*field, error) {
	var alike []*field
	for _, f := range l {
		if full := f.fullName(); full == name {
			return f, nil
		} else if strings.EqualFold(full, name) {
			alike = append(alike, f)
		}
	}
	if len(alike) != 1 {
		return nil, fmt.Errorf("the table has no column %.255q", name)
	}
	return alike[0], nil
}

// Columns knows a table's fields in every schema that it has had. It is safe for concurrent use.
type Columns struct {
	table   *metadata.Table
	current layout
	// layouts are all of them, by schema id.
	layouts map[int]layout
	// names are the folded names that an id has had. Reach has the ids that have had a name, or one derived from it.
	names map[int][]string
	reach map[string][]int
}

// ColumnsOf indexes a table's fields.
func ColumnsOf(table *metadata.Table) *Columns {
	c := &Columns{table: table, layouts: map[int]layout{}, names: map[int][]string{}, reach: map[string][]int{}}
	for _, schema := range table.Schemas() {
		c.layouts[schema.ID] = layoutOf(schema)
		for id, f := range c.layouts[schema.ID] {
			name := Fold(f.fullName())
			if slices.Contains(c.names[id], name) {
				continue
			}
			c.names[id] = append(c.names[id], name)
			for end := 1; end <= len(name); end++ {
				if end == len(name) || strings.HasPrefix(name[end:], memberInfix) {
					c.reach[name[:end]] = append(c.reach[name[:end]], id)
				}
			}
		}
	}
	c.current = c.layouts[table.CurrentSchemaID]
	return c
}

// Find returns a field of the current schema. That of a struct is named with dots.
func (c *Columns) Find(name string) (auth.Column, error) {
	f, err := c.current.find(name)
	if err != nil {
		return auth.Column{}, err
	}
	return auth.Column{ID: f.ID, Name: f.fullName()}, nil
}

// Name returns a column's name in the current schema, or else the name that it was known by.
func (c *Columns) Name(column auth.Column) (name string, present bool) {
	if f := c.current[column.ID]; f != nil {
		return f.fullName(), true
	}
	return column.Name, false
}

// kin returns the ids of the fields that may hold what some columns do: the columns themselves,
// every field that has shared a name with one in any schema, and their variants and flattened
// members. Names count as well as ids because a column that is dropped and added again gets a new
// id, and because Trino's rules go by name, in every snapshot alike.
func (c *Columns) kin(columns ...auth.Column) map[int]bool {
	found := map[int]bool{}
	var pending []int
	for _, column := range columns {
		pending = append(append(pending, column.ID), c.reach[Fold(column.Name)]...)
	}
	for len(pending) > 0 {
		id := pending[0]
		if pending = pending[1:]; !found[id] {
			found[id] = true
			for _, name := range c.names[id] {
				pending = append(pending, c.reach[name]...)
			}
		}
	}
	return found
}

// around returns the top-level columns that hold any of the fields somewhere inside.
func (c *Columns) around(ids map[int]bool) (tops []auth.Column) {
	for _, l := range c.layouts {
		for id := range ids {
			if f := l[id]; f != nil && f.top != id {
				tops = append(tops, auth.Column{ID: f.top})
			}
		}
	}
	return tops
}

// allBut returns the top-level columns of every schema, apart from some and their variants.
func (c *Columns) allBut(except []int) (columns []auth.Column) {
	for _, l := range c.layouts {
		spared := map[string]bool{}
		for _, id := range except {
			if f := l[id]; f != nil && f.top == id {
				spared[f.Name] = true
			}
		}
		for id, f := range l {
			if at := strings.LastIndex(f.Name, variantInfix); f.top == id && !spared[f.Name] && (at < 1 || !spared[f.Name[:at]]) {
				columns = append(columns, auth.Column{ID: id})
			}
		}
	}
	return columns
}

// Tags returns the tags that fields have beside their table's, by id: their own, and those of the
// columns whose kin they are.
func (c *Columns) Tags(tagged []auth.TaggedColumn) map[int]map[string]string {
	tags := map[int]map[string]string{}
	for _, column := range tagged {
		for id := range c.kin(column.Column) {
			if tags[id] == nil {
				tags[id] = map[string]string{}
			}
			for key, value := range column.Tags {
				if id == column.ID || tags[id][key] == "" {
					tags[id][key] = value
				}
			}
		}
	}
	return tags
}
