package policy

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

const secondsPerDay = 24 * 60 * 60

// value is a constant of a column's type, in the forms that Tarn and Trino read. Both are made
// from one parse, so that they cannot differ.
type value struct {
	literal iceberg.Literal
	sql     string
}

// as reads a constant as a type. It never rounds, apart from floats to the nearest.
func (c constant) as(typ iceberg.Type) (value, error) {
	var v value
	switch typ := typ.(type) {
	case iceberg.StringType:
		if c.quoted {
			v = value{iceberg.StringLiteral(c.text), quote(c.text, "'")}
		}
	case iceberg.BooleanType:
		if c.text == "true" || c.text == "false" {
			v = value{iceberg.BoolLiteral(c.text == "true"), c.text}
		}
	case iceberg.Int32Type:
		if n, err := strconv.ParseInt(c.text, 10, 32); err == nil {
			v = value{iceberg.Int32Literal(n), fmt.Sprintf("INTEGER '%d'", n)}
		}
	case iceberg.Int64Type:
		if n, err := strconv.ParseInt(c.text, 10, 64); err == nil {
			v = value{iceberg.Int64Literal(n), fmt.Sprintf("BIGINT '%d'", n)}
		}
	case iceberg.Float32Type:
		if f, err := strconv.ParseFloat(c.text, 32); err == nil && number.MatchString(c.text) {
			v = value{iceberg.Float32Literal(f), fmt.Sprintf("REAL '%g'", float32(f))}
		}
	case iceberg.Float64Type:
		if f, err := strconv.ParseFloat(c.text, 64); err == nil && number.MatchString(c.text) {
			v = value{iceberg.Float64Literal(f), fmt.Sprintf("DOUBLE '%g'", f)}
		}
	case iceberg.DecimalType:
		v = asDecimal(c.text, typ)
	case iceberg.UUIDType:
		if id, err := uuid.Parse(c.text); err == nil {
			v = value{iceberg.UUIDLiteral(id), fmt.Sprintf("UUID '%s'", id)}
		}
	case iceberg.DateType:
		if t, err := time.Parse(time.DateOnly, c.text); err == nil {
			v = value{iceberg.DateLiteral(t.Unix() / secondsPerDay), fmt.Sprintf("DATE '%s'", c.text)}
		}
	case iceberg.TimestampType:
		v = asTimestamp(c.text, "", "")
	case iceberg.TimestampTzType:
		v = asTimestamp(c.text, "Z07:00", " UTC")
	default:
		return v, fmt.Errorf("a policy takes no constants of the type %.60s", typ.Type())
	}
	if v.literal == nil {
		return v, fmt.Errorf("%.80s is not a value of the type %s", c, typ)
	}
	return v, nil
}

func asDecimal(text string, typ iceberg.DecimalType) value {
	if !number.MatchString(text) {
		return value{}
	}
	exact, _ := new(big.Rat).SetString(text) // it matches number
	unscaled := new(big.Rat).Mul(exact, new(big.Rat).SetInt(decimal128.GetScaleMultiplier(typ.Scale()).BigInt()))
	if !unscaled.IsInt() || unscaled.Num().CmpAbs(decimal128.GetScaleMultiplier(typ.Precision()).BigInt()) >= 0 {
		return value{}
	}
	return value{
		iceberg.DecimalLiteral{Val: decimal128.FromBigInt(unscaled.Num()), Scale: typ.Scale()},
		fmt.Sprintf("CAST('%s' AS decimal(%d, %d))", exact.FloatString(typ.Scale()), typ.Precision(), typ.Scale()),
	}
}

// asTimestamp takes a time without an offset to be in UTC, whatever zone a session of Trino's has.
func asTimestamp(text, offset, zone string) value {
	for _, layout := range []string{time.DateTime + offset, time.DateTime, time.DateOnly} {
		t, err := time.Parse(layout, strings.Replace(text, "T", " ", 1))
		if t = t.UTC(); err == nil && t.Nanosecond()%1000 == 0 && t.Year() > 0 && t.Year() <= 9999 {
			return value{iceberg.TimestampLiteral(t.UnixMicro()), "TIMESTAMP '" + t.Format(time.DateTime+".000000") + zone + "'"}
		}
	}
	return value{}
}
