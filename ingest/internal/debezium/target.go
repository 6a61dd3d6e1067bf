package debezium

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/iceberg-go"

	"tarn/ingest/internal/shape"
	"tarn/spec"
)

// The columns that tell of the event. The last three are Nilus's.
const (
	opColumn           = "_op"
	millisColumn       = "_source_ts_ms"
	deletedColumn      = "_deleted"
	nilusDeletedColumn = "deleted"
	databaseColumn     = "_db"
	collectionColumn   = "_collection"
)

// target is a table that events go to.
type target struct {
	// name is its records' Table.
	name   string
	origin origin
	// stored holds the types of its columns by their lower-case names, and is empty if it is missing.
	stored      map[string]iceberg.Type
	identifiers []string
	// filled lists the columns that tell of the event.
	filled []string
	// key is set by the first row of a mirror.
	key atomic.Pointer[primaryKey]
}

type primaryKey struct {
	names []string
	// sent means that it is the key of the events.
	sent bool
}

// route is what becomes of the events of one origin.
type route struct {
	target *target // nil if they are left out
	// key is the primary key that options give, or nil.
	key     []string
	columns map[string]*column // by the name as sent
}

// column is what a name in the events of one origin stands for.
type column struct {
	// sent and spelled are in lower case, since case never tells two columns apart.
	sent, spelled string
	excluded      bool
	// added says that in an unwrapped row it is a field of add.fields that the table does not take as it is.
	added bool
	// inKey is nil until it has been worked out.
	inKey *bool
	// counts says that the stored column holds whole numbers, so times stay the counts that they are sent as.
	counts bool
}

func (c *column) is(name string, spell func(string) string) bool {
	return strings.EqualFold(name, c.sent) || strings.EqualFold(name, c.spelled) || strings.EqualFold(spell(name), c.spelled)
}

// route returns a fault that spoils only the origin's events apart from one that ends the request.
func (s *Source) route(from origin) (r *route, fault, err error) {
	opts := &s.opts
	if passes, fault := opts.Filter.passesTable(from); !passes {
		return &route{}, fault, nil
	}
	name := ""
	if opts.Table == "" {
		if from.table == "" {
			return nil, errNoTable, nil
		}
		name = joinNamed("_", cmp.Or(opts.TopicPrefix, from.server), from.qualifier(), from.table)
	}
	r = &route{columns: map[string]*column{}}
	if r.target, err = s.target(name, from); err != nil {
		return nil, nil, err
	}
	table := cmp.Or(name, opts.Table)
	for _, known := range []string{from.String(), from.table, table, opts.Spell(table)} {
		if r.key = opts.Keys[strings.ToLower(known)]; r.key != nil && known != "" {
			return r, nil, nil
		}
	}
	r.key = opts.Keys[""]
	return r, nil, nil
}

func (s *Source) target(name string, from origin) (*target, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spelled := s.opts.Spell(name)
	if t, ok := s.targets[spelled]; ok {
		if other := t.origin; name != "" && (other.String() != from.String() || other.database != "" && from.database != "" && other.database != from.database) {
			return nil, spec.ErrBadRequest.Errorf("the source tables %.255q and %.255q would both go to the table %.255q; "+
				"send one of them with another topic-prefix, or keep their case with schema-naming=direct", other.whole(), from.whole(), spelled)
		}
		if other := t.origin; s.opts.Mirror && len(s.opts.Filter.IncludeTables) == 0 && other.table != "" && from.table != "" && other.table != from.table {
			return nil, spec.ErrBadRequest.Errorf("the source tables %.255q and %.255q would share one mirror, and overwrite each other's keys; "+
				"send the events to a schema alone, or if they are shards of one table, name them in table.include.list", other.whole(), from.whole())
		}
		if t.origin.table == "" {
			t.origin = from
		}
		return t, nil
	}
	schema, err := s.opts.Schema(cmp.Or(name, s.opts.Table))
	if err != nil {
		return nil, err
	}
	if schema == nil {
		schema = iceberg.NewSchema(0)
	}
	t := &target{name: name, origin: from, stored: map[string]iceberg.Type{}, identifiers: shape.Identifiers(schema)}
	for _, f := range schema.Fields() {
		t.stored[strings.ToLower(f.Name)] = f.Type
	}
	for _, column := range []string{opColumn, millisColumn, deletedColumn} {
		if !s.opts.Mirror || column == s.opts.IncrementalKey || t.stored[opColumn] != nil && t.stored[column] != nil {
			t.filled = append(t.filled, column)
		}
	}
	for _, column := range []string{nilusDeletedColumn, databaseColumn, collectionColumn} {
		if t.stored[column] != nil && madeByNilus(schema) {
			t.filled = append(t.filled, column)
		}
	}
	s.targets[spelled] = t
	return t, nil
}

// madeByNilus tells Nilus's change log from one of Tarn's whose source has a column "deleted".
// Tarn's has _deleted from the start, ahead of the columns that Nilus's has before it gets one.
func madeByNilus(schema *iceberg.Schema) bool {
	if _, log := schema.FindFieldByName(opColumn); !log {
		return false
	}
	own, has := schema.FindFieldByName(deletedColumn)
	return !has || slices.ContainsFunc(schema.Fields(), func(f iceberg.NestedField) bool {
		return f.ID < own.ID && (f.Name == shape.IDColumn || f.Name == databaseColumn || f.Name == collectionColumn)
	})
}

// settleKey returns a mirror's primary key: from the options, else the events' own, else the
// table's identifier fields, else MongoDB's.
func (r *route) settleKey(e *event) ([]string, error) {
	t := r.target
	if t.key.Load() == nil {
		key := &primaryKey{names: r.key}
		switch {
		case r.key != nil:
		case len(e.key) > 0:
			key.names, key.sent = namesOf(e.key), true
		case t.identifiers != nil:
			key.names = t.identifiers
		case e.mongo:
			key.names = []string{mongoID}
		default:
			return nil, fmt.Errorf(`a mirror of %s needs a key: give primary-key, or send each event as {"key","value"}; `+
				"for a source table without a primary key, set the connector's message.key.columns", cmp.Or(e.origin.String(), "this table"))
		}
		t.key.CompareAndSwap(nil, key)
	}
	key := t.key.Load()
	if key.sent && len(e.key) > 0 && (len(e.key) != len(key.names) || slices.ContainsFunc(key.names, func(name string) bool { return !e.key.has(name) })) {
		return nil, fmt.Errorf("the event's key is %.200q, but another event for its table has %.200q; give primary-key, or send them in separate requests", namesOf(e.key), key.names)
	}
	return key.names, nil
}

func namesOf(o object) (names []string) {
	for _, f := range o {
		names = append(names, string(f.Name))
	}
	return names
}
