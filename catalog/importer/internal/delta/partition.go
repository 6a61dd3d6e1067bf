package delta

import (
	"errors"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
)

var (
	// decimalText bounds the exponent, which math/big would expand.
	decimalText = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$`)
	// timeLayouts take any fraction of a second. A date may have been widened to a timestamp.
	timeLayouts = []string{time.DateTime, time.RFC3339, "2006-01-02T15:04:05", time.DateOnly}

	errNoValue = errors.New("no such value")
)

// partitionValue reads a value as the log spells it. The empty string is null, of every type.
func partitionValue(text string, typ iceberg.Type) (iceberg.Literal, error) {
	if text == "" {
		return nil, nil
	}
	switch t := typ.(type) {
	case iceberg.StringType:
		return iceberg.StringLiteral(text), nil
	case iceberg.BooleanType:
		b, err := strconv.ParseBool(strings.ToLower(text))
		return iceberg.BoolLiteral(b), err
	case iceberg.Int32Type:
		n, err := strconv.ParseInt(text, 10, 32)
		return iceberg.Int32Literal(n), err
	case iceberg.Int64Type:
		n, err := strconv.ParseInt(text, 10, 64)
		return iceberg.Int64Literal(n), err
	case iceberg.Float32Type:
		f, err := strconv.ParseFloat(text, 32)
		return iceberg.Float32Literal(f), err
	case iceberg.Float64Type:
		f, err := strconv.ParseFloat(text, 64)
		return iceberg.Float64Literal(f), err
	case iceberg.DecimalType:
		return decimalValue(text, t)
	case iceberg.DateType:
		day, err := time.Parse(time.DateOnly, text)
		return iceberg.DateLiteral(day.Unix() / (24 * 60 * 60)), err
	case iceberg.TimestampType, iceberg.TimestampTzType:
		// The log does not record the zone of a writer that leaves it out, so that is taken as UTC.
		for _, layout := range timeLayouts {
			if at, err := time.Parse(layout, text); err == nil {
				return iceberg.TimestampLiteral(at.UnixMicro()), nil
			}
		}
	}
	return nil, errNoValue
}

func decimalValue(text string, typ iceberg.DecimalType) (iceberg.Literal, error) {
	if !decimalText.MatchString(text) {
		return nil, errNoValue
	}
	unscaled, ok := new(big.Rat).SetString(text)
	if !ok || !unscaled.Mul(unscaled, new(big.Rat).SetInt(powerOfTen(typ.Scale()))).IsInt() || unscaled.Num().CmpAbs(powerOfTen(typ.Precision())) >= 0 {
		return nil, errNoValue
	}
	return iceberg.DecimalLiteral{Val: decimal128.FromBigInt(unscaled.Num()), Scale: typ.Scale()}, nil
}

func powerOfTen(n int) *big.Int { return decimal128.GetScaleMultiplier(n).BigInt() }
