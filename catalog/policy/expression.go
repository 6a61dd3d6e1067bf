package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// Expression is a row filter, in the JSON form of Iceberg's expressions. It has no negation: Parse
// pushes each into the tests below it, so that no engine's own rewriting decides what a NaN does.
type Expression struct {
	Type   string      `json:"type"`
	Left   *Expression `json:"left,omitempty"`
	Right  *Expression `json:"right,omitempty"`
	Term   string      `json:"term,omitempty"`
	Value  *constant   `json:"value,omitempty"`
	Values []constant  `json:"values,omitempty"`

	// id is that of Term's field, once the expression is resolved.
	id int
}

// constant is a value as it was written. The column that it meets gives it a type.
type constant struct {
	text   string
	quoted bool
}

type operator struct {
	op iceberg.Operation
	// sql is how both the typed form and Trino spell it, and opposite the type that negates it.
	sql, opposite string
}

var operators = map[string]operator{
	"true": {iceberg.OpTrue, "TRUE", "false"}, "false": {iceberg.OpFalse, "FALSE", "true"},
	"and": {iceberg.OpAnd, "AND", "or"}, "or": {iceberg.OpOr, "OR", "and"},
	"is-null": {iceberg.OpIsNull, "IS NULL", "not-null"}, "not-null": {iceberg.OpNotNull, "IS NOT NULL", "is-null"},
	"is-nan": {iceberg.OpIsNan, "IS NAN", "not-nan"}, "not-nan": {iceberg.OpNotNan, "IS NOT NAN", "is-nan"},
	"eq": {iceberg.OpEQ, "=", "not-eq"}, "not-eq": {iceberg.OpNEQ, "<>", "eq"},
	"lt": {iceberg.OpLT, "<", "gt-eq"}, "gt-eq": {iceberg.OpGTEQ, ">=", "lt"},
	"gt": {iceberg.OpGT, ">", "lt-eq"}, "lt-eq": {iceberg.OpLTEQ, "<=", "gt"},
	"starts-with": {iceberg.OpStartsWith, "LIKE", "not-starts-with"}, "not-starts-with": {iceberg.OpNotStartsWith, "NOT LIKE", "starts-with"},
	"in": {iceberg.OpIn, "IN", "not-in"}, "not-in": {iceberg.OpNotIn, "NOT IN", "in"},
}

func (c constant) MarshalJSON() ([]byte, error) {
	if c.quoted {
		return json.Marshal(c.text)
	}
	return []byte(c.text), nil
}

func (c *constant) UnmarshalJSON(data []byte) error {
	if c.text, c.quoted = string(data), bytes.HasPrefix(data, []byte(`"`)); c.quoted {
		return json.Unmarshal(data, &c.text)
	}
	if c.text != "true" && c.text != "false" && !number.MatchString(c.text) {
		return fmt.Errorf("%.60s is not a string, a number, true or false", data)
	}
	return nil
}

func (e *Expression) constants() []constant {
	if e.Value != nil {
		return []constant{*e.Value}
	}
	return e.Values
}

func (e *Expression) negated() *Expression {
	opposite := *e
	if opposite.Type = operators[e.Type].opposite; e.Left != nil {
		opposite.Left, opposite.Right = e.Left.negated(), e.Right.negated()
	}
	return &opposite
}

func both(left, right *Expression) *Expression {
	if left == nil {
		return right
	}
	return &Expression{Type: "and", Left: left, Right: right}
}

// tests returns the parts that name a column.
func (e *Expression) tests() []*Expression {
	switch {
	case e == nil:
	case e.Left != nil:
		return slices.Concat(e.Left.tests(), e.Right.tests())
	case e.Term != "":
		return []*Expression{e}
	}
	return nil
}

// String returns the expression as it is typed. Parse reads that back.
func (e *Expression) String() string {
	if e == nil {
		return ""
	}
	sql := operators[e.Type].sql
	if e.Left != nil {
		sides := []string{e.Left.String(), e.Right.String()}
		for i, side := range []*Expression{e.Left, e.Right} {
			if side.Left != nil && side.Type != e.Type {
				sides[i] = "(" + sides[i] + ")"
			}
		}
		return strings.Join(sides, " "+sql+" ")
	}
	switch {
	case e.Term == "":
		return sql
	case strings.HasSuffix(sql, "LIKE"):
		sql += " " + quote(likeEscapes.Replace(e.Value.text)+"%", "'")
	case e.Value != nil:
		sql += " " + e.Value.String()
	case e.Values != nil:
		texts := make([]string, len(e.Values))
		for i, c := range e.Values {
			texts[i] = c.String()
		}
		sql += " (" + strings.Join(texts, ", ") + ")"
	}
	for part := range strings.SplitSeq(e.Term, ".") {
		if !plainName.MatchString(part) || slices.Contains(keywords, strings.ToUpper(part)) {
			return quote(e.Term, `"`) + " " + sql
		}
	}
	return e.Term + " " + sql
}

func (c constant) String() string {
	if c.quoted {
		return quote(c.text, "'")
	}
	return c.text
}

var (
	plainName   = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
	likeEscapes = strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`)
)

// quote makes a string or an identifier of SQL, in which only the mark itself is special.
func quote(text, mark string) string { return mark + strings.ReplaceAll(text, mark, mark+mark) + mark }

// fromJSON reads an Iceberg expression whose terms are names, as Java and PyIceberg write them.
func fromJSON(data []byte, depth int) (*Expression, error) {
	var node struct {
		Type               string
		Left, Right, Child json.RawMessage
		Term               string
		Value              *constant
		Values             []constant
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if text := string(data); text == "true" || text == "false" {
		return &Expression{Type: text}, nil
	} else if err := decoder.Decode(&node); err != nil || !json.Valid(data) {
		return nil, fmt.Errorf("%.200q is not an Iceberg expression with a column's name as its term", data)
	} else if depth > maxTests {
		return nil, errTooLong
	}
	if node.Type == "not" {
		child, err := fromJSON(node.Child, depth+1)
		if err != nil {
			return nil, err
		}
		return child.negated(), nil
	}
	operator, known := operators[node.Type]
	e, err := &Expression{Type: node.Type}, error(nil)
	switch operator.op {
	case iceberg.OpTrue, iceberg.OpFalse:
	case iceberg.OpAnd, iceberg.OpOr:
		if e.Left, err = fromJSON(node.Left, depth+1); err == nil {
			e.Right, err = fromJSON(node.Right, depth+1)
		}
	case iceberg.OpIsNull, iceberg.OpNotNull, iceberg.OpIsNan, iceberg.OpNotNan:
		e.Term, known = node.Term, node.Term != ""
	case iceberg.OpIn, iceberg.OpNotIn:
		e.Term, e.Values, known = node.Term, node.Values, node.Term != "" && len(node.Values) > 0
	case iceberg.OpStartsWith, iceberg.OpNotStartsWith:
		e.Term, e.Value, known = node.Term, node.Value, node.Term != "" && node.Value != nil && node.Value.quoted
	default:
		e.Term, e.Value, known = node.Term, node.Value, node.Term != "" && node.Value != nil
	}
	if !known {
		return nil, fmt.Errorf("%.200q has an unknown type, or lacks its term or value", data)
	}
	return e, err
}
