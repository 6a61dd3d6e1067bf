// Package typing chooses the type of a column from its values, and turns values into that type.
//
// A Profile observes a column and settles on a Decision; a Builder then converts under it. The
// caller may settle on the start of a body alone, and observes all of it only if the Decision is
// Provisional or a Builder refuses a value. So this must hold: if a Builder takes every value, a
// Profile of all of them would have decided the same.
package typing

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"tarn/ingest/decode"
	"tarn/ingest/internal/typing/notation"
)

// Rules are a request's options about types.
type Rules struct {
	// Native makes new columns of objects and arrays into structs and lists instead of JSON text.
	Native bool
	// Name turns the name of a struct's field, as sent, into its name in the table.
	Name func(string) string
	// MaxFields is the most fields that a struct may have. Wider objects stay JSON text.
	MaxFields int
	// Version3 lets a source's nanosecond timestamps and variants keep their types, which tables
	// of earlier format versions lack.
	Version3 bool
	// TruncateNanos lets a column of microseconds take finer values, and drop the further digits.
	TruncateNanos bool
	// DecimalMark and DateOrder, where set, overrule what the values show.
	DecimalMark notation.Mark
	DateOrder   notation.Order
}

// reading is what the options alone settle. It is how the values inside a container are read.
func (r *Rules) reading() Reading { return Reading{mark: r.DecimalMark, order: r.DateOrder} }

// Decision is how a column is stored.
type Decision struct {
	// Type is nil for a new column that has had no value. A field that it adds has the id 0.
	Type    iceberg.Type
	Reading Reading
	// Provisional means that later values could change the decision and yet fit Type.
	Provisional bool
	// Ambiguous means that the values are numbers or dates, left as text for want of a mark or an order.
	Ambiguous bool
	// Warning tells the user of a guess that was not made, or of one that was. It names no column.
	Warning string
}

// typeSet is a set of the types that can be inferred. Every value fits a string.
type typeSet uint8

const (
	asBoolean typeSet = 1 << iota
	asLong
	asDouble
	asDate
	asTimestamp
	asTimestampTz
	asStruct
	asList
)

// inferable lists the scalar types, narrowest first, with Nilus's names for their variant columns.
var inferable = []struct {
	bit     typeSet
	typ     iceberg.Type
	variant string
}{
	{asBoolean, iceberg.BooleanType{}, "bool"},
	{asLong, iceberg.Int64Type{}, "bigint"},
	{asDouble, iceberg.Float64Type{}, "double"},
	{asDate, iceberg.DateType{}, "date"},
	{asTimestamp, iceberg.TimestampType{}, "timestamp"},
	{asTimestampTz, iceberg.TimestampTzType{}, "timestamptz"},
}

// Profile is what is known of a column's values. Its zero value has seen none.
type Profile struct {
	seen     bool    // a value that is not null
	blank    bool    // an empty cell
	misfits  typeSet // the types that some value does not fit, however it is read
	written  conventions
	naive    bool // a timestamp without an offset
	declared iceberg.Type
	disputed bool // values were declared with types that have no common one

	// What decides a promotion.
	needs [notation.Comma + 2]needs // under any decimal mark, and then under each

	names   []string
	fields  map[string]*Profile
	element *Profile
}

// Observe takes one value into account.
func (p *Profile) Observe(v *decode.Value, rules *Rules) {
	if v.Type != nil {
		p.declare(v.Type)
	}
	switch {
	case v.Kind == decode.Null || v.Kind == decode.Keep:
	case isBlank(v):
		p.blank = true
	case v.Kind == decode.Object || v.Kind == decode.Array:
		p.seen = true
		p.observeMembers(v, rules)
	default:
		p.seen = true
		p.observeScalar(v, rules)
	}
}

func (p *Profile) declare(t iceberg.Type) {
	switch {
	case p.declared == t:
	case p.declared == nil || promotes(p.declared, t):
		p.declared = t
	case !p.declared.Equals(t) && !promotes(t, p.declared):
		p.disputed = true
	}
}

// observeScalar tries each convention only on a value whose reading could depend on one.
func (p *Profile) observeScalar(v *decode.Value, rules *Rules) {
	p.misfits |= asStruct | asList
	pointed := p.written.marks[notation.Point] != "" && v.Mark <= notation.Point && rules.DecimalMark != notation.Comma
	if n, ok := parseNumber(v.Text); ok && (v.Kind == decode.Number || n.plain || pointed) {
		p.needs[0].observe(n)
		p.written.observeAlike(v)
		return
	}
	if rules.TruncateNanos {
		v = withoutNanos(v)
	}
	if m, ok := parseMoment(v.Text); ok || notation.IsWord(v.Text) {
		p.naive = p.naive || ok && m.timed && !m.zoned
		p.written.observeAlike(v)
		return
	}
	p.written.observe(v)
	for order := notation.DMY; order <= notation.YMD && !p.naive; order++ {
		m, ok := Reading{order: order}.moment(v)
		p.naive = ok && m.timed && !m.zoned
	}
	for mark := range notation.Comma + 1 {
		if n, ok := (Reading{mark: mark, padded: true}).number(v); ok {
			p.needs[1+mark].observe(n)
		}
	}
}

func (p *Profile) observeMembers(v *decode.Value, rules *Rules) {
	if v.Kind == decode.Object {
		p.misfits |= ^asStruct
	} else if p.misfits |= ^asList; p.element == nil {
		p.element = &Profile{}
	}
	for member, err := range decode.Members(v) {
		switch {
		case err != nil:
			p.misfits = ^typeSet(0)
		case v.Kind == decode.Array:
			p.element.Observe(&member.Value, rules)
		default:
			if field := p.field(string(member.Name), rules); field != nil {
				field.Observe(&member.Value, rules)
			}
		}
	}
}

// field returns the profile of a member by its name as sent, or nil past the limit.
func (p *Profile) field(name string, rules *Rules) *Profile {
	if field, ok := p.fields[name]; ok {
		return field
	}
	if len(p.names) >= rules.MaxFields {
		p.misfits |= asStruct
		return nil
	}
	if p.fields == nil {
		p.fields = map[string]*Profile{}
	}
	p.names, p.fields[name] = append(p.names, name), &Profile{}
	return p.fields[name]
}

// Infer decides the type of a new column: the declared one, else the narrowest that fits every value.
func (p *Profile) Infer(rules *Rules) Decision {
	if p.declared != nil && !p.disputed {
		return Decision{Type: adopt(p.declared, rules), Reading: Reading{declared: p.declared}}
	}
	r := p.written.settle(rules)
	r.strict = true
	d := p.decide(p.infer(r, rules, rules.Native), r, rules)
	d.Provisional = d.Provisional || p.waits(rules)
	if _, text := d.Type.(iceberg.StringType); text && p.misfits&numeric == 0 {
		d.Ambiguous = p.written.undecided()
		d.Provisional, d.Warning = d.Provisional || d.Ambiguous, p.written.whyText(rules)
	}
	return d
}

// decide returns the decision to read the column as t, and tells of what that assumes.
func (p *Profile) decide(t iceberg.Type, r Reading, rules *Rules) Decision {
	d := Decision{Type: t, Reading: r}
	var kind typeSet
	switch t.(type) {
	case iceberg.Int32Type, iceberg.Int64Type, iceberg.Float32Type, iceberg.Float64Type, iceberg.DecimalType:
		kind = numeric
	case iceberg.DateType, iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		kind = temporal
	default:
		return d
	}
	d.Provisional, d.Warning = p.written.unproven(r, rules), p.written.assumption(r, kind, rules)
	return d
}

// waits reports whether the column is a string only for want of a value.
func (p *Profile) waits(rules *Rules) bool {
	if !p.seen || !rules.Native {
		return !p.seen && p.blank
	}
	return p.misfits&(asStruct|asList) != asStruct|asList && p.nested(rules) == nil
}

func (p *Profile) infer(r Reading, rules *Rules, native bool) iceberg.Type {
	if !p.seen && !p.blank {
		return nil
	}
	misfits := p.misfits | p.written.misfits(r)
	for _, candidate := range inferable {
		if p.seen && misfits&candidate.bit == 0 {
			return candidate.typ
		}
	}
	if native && p.seen {
		if t := p.nested(rules); t != nil || p.misfits&(asStruct|asList) != asStruct|asList {
			return t
		}
	}
	return iceberg.StringType{}
}

// nested returns the struct or list that fits every value, or nil if there is none or it would be empty.
func (p *Profile) nested(rules *Rules) iceberg.Type {
	if p.misfits&asList == 0 && p.element != nil {
		if element := p.element.infer(rules.reading(), rules, true); element != nil {
			return &iceberg.ListType{Element: element}
		}
	}
	if p.misfits&asStruct == 0 {
		if t := p.widenStruct(&iceberg.StructType{}, rules); len(t.FieldList) > 0 {
			return t
		}
	}
	return nil
}

// Fit decides how values are read into a column that has a type already. With widen, the type may
// grow by Iceberg's promotions and by new fields of structs.
func (p *Profile) Fit(t iceberg.Type, widen bool, rules *Rules) Decision {
	r := p.written.settle(rules)
	if widen {
		_, long := t.(iceberg.Int64Type)
		r.padded = !long // an int that becomes a long holds no codes either
		t = p.widen(t, r, rules)
	}
	d := p.decide(t, r, rules)
	if _, zoned := t.(iceberg.TimestampTzType); zoned && p.naive {
		d.Warning = strings.TrimSuffix("timestamps without an offset were read as UTC; "+d.Warning, "; ")
	}
	return d
}

// Hinted returns the decision for a column whose type the request states, and which so holds no codes.
func (d Decision) Hinted() Decision {
	d.Reading.padded = true
	return d
}

// Variant returns the suffix and the decision of the column that takes a value which its own
// column cannot hold. A Builder of that decision takes the value.
func (d Decision) Variant(v *decode.Value) (string, Decision) {
	suffix, variant := d.variant(v)
	variant.Warning = fmt.Sprintf("it was added for values such as %.40q, which the type %s cannot hold%s", v.Text, d.Type,
		cmp.Or(d.Advice(v), "; mend such values, or set schema-contract=add-columns to refuse them"))
	return suffix, variant
}

func (d Decision) variant(v *decode.Value) (string, Decision) {
	reading := d.Reading
	reading.strict, reading.padded, reading.declared = false, false, nil
	if v.Kind == decode.Object || v.Kind == decode.Array {
		return "json", Decision{Type: iceberg.StringType{}}
	}
	fits := reading.fits(v)
	for _, candidate := range inferable {
		if fits&candidate.bit != 0 {
			return candidate.variant, Decision{Type: candidate.typ, Reading: reading}
		}
	}
	return "text", Decision{Type: iceberg.StringType{}}
}

// Respell returns v as any column would read it, whatever mark and order that column has settled
// on. A variant column is given its values in this form.
func (d Decision) Respell(v *decode.Value) *decode.Value {
	switch fits := d.Reading.fits(v); {
	case fits&numeric != 0:
		n, _ := d.Reading.number(v)
		return &decode.Value{Kind: decode.Number, Text: n.text}
	case fits&temporal != 0:
		if iso := d.Reading.iso(v); iso != nil {
			return &decode.Value{Kind: decode.String, Text: iso}
		}
	}
	return v
}
