package source

import (
	"time"

	"github.com/apache/iceberg-go"

	"tarn/catalog/tabledata"
	"tarn/ingest/decode"
	"tarn/ingest/internal/shape"
	"tarn/ingest/internal/typing"
	"tarn/spec"
)

// interval returns the filter on the incremental key, or nil for all rows.
func (q Query) interval(schema *iceberg.Schema) (filter iceberg.BooleanExpression, err error) {
	if q.IncrementalKey == "" {
		return nil, nil
	}
	key, err := findColumn(schema, q.IncrementalKey)
	if err != nil {
		return nil, err
	}
	if !shape.CanOrder(key.Type) {
		return nil, spec.ErrBadRequest.Errorf("incremental-key %q has a type without an order; name a column of numbers, times or text", key.Name)
	}
	for _, end := range []struct {
		option, text string
		op           iceberg.Operation
	}{{"interval-start", q.Start, iceberg.OpGTEQ}, {"interval-end", q.End, iceberg.OpLTEQ}} {
		if end.text == "" {
			continue
		}
		test := bound(key, end.op, end.text)
		switch {
		case test == nil:
			return nil, spec.ErrBadRequest.Errorf("%s=%.200q is not a value of column %q, whose type is %s; write it as the rows route does", end.option, end.text, key.Name, key.Type)
		case filter == nil:
			filter = test
		default:
			filter = iceberg.NewAnd(filter, test)
		}
	}
	return filter, nil
}

// bound compares a column with a text, or returns nil if the text is no value of its type.
func bound(key iceberg.NestedField, op iceberg.Operation, text string) iceberg.BooleanExpression {
	if _, isText := key.Type.(iceberg.StringType); !isText {
		text = restorePlus(text)
	}
	literal := parseLiteral(text, key.Type)
	if _, isDate := key.Type.(iceberg.DateType); isDate && literal == nil {
		// Pipelines bound every key by times. A date counts as its midnight in UTC.
		if at, ok := parseTime(text); ok {
			midnight := at.Truncate(24 * time.Hour)
			if literal = iceberg.DateLiteral(midnight.Unix() / (24 * 60 * 60)); op == iceberg.OpGTEQ && at.After(midnight) {
				op = iceberg.OpGT
			}
		}
	}
	if literal == nil || isNaN(literal) {
		return nil
	}
	return iceberg.LiteralPredicate(op, iceberg.Reference(key.Name), literal)
}

func isNaN(literal iceberg.Literal) bool {
	_, isText := literal.(iceberg.StringLiteral)
	return !isText && literal.String() == "NaN"
}

// parseLiteral reads a text as ingest would for a column of a type. It returns nil for a misfit.
func parseLiteral(text string, typ iceberg.Type) iceberg.Literal {
	schema := tabledata.ArrowSchema(iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "value", Type: typ}))
	column := typing.NewBuilder(typing.Decision{Type: typ}, schema.Field(0).Type, &typing.Rules{})
	if column.Append(&decode.Value{Kind: decode.String, Text: []byte(text)}) != nil {
		return nil
	}
	return tabledata.LiteralAt(column.Finish(), typ, 0)
}

// parseTime reads a date or a time, which is in UTC unless it has an offset.
func parseTime(text string) (time.Time, bool) {
	switch at := parseLiteral(restorePlus(text), iceberg.TimestampTzType{}).(type) {
	case iceberg.TimestampLiteral:
		return time.UnixMicro(int64(at)), true
	default:
		// Go and date(1) write nanoseconds.
		nanos, ok := parseLiteral(restorePlus(text), iceberg.TimestampTzNsType{}).(iceberg.TimestampNsLiteral)
		return time.Unix(0, int64(nanos)), ok
	}
}
