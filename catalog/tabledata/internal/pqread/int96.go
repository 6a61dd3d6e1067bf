package pqread

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"tarn/catalog/tabledata/internal/value"
)

const (
	int96Bytes = 12
	// julianEpoch is the Julian day of 1970-01-01.
	julianEpoch = 2440588
)

// hideInt96 returns a footer in which INT96 columns hold fixed bytes, which Parquet encodes alike,
// or nil if there are none. arrow-go would read them as nanoseconds, and so refuse any time outside
// the years 1677 to 2262; Spark's tables are full of 9999-12-31.
func hideInt96(meta *metadata.FileMetaData) (*metadata.FileMetaData, error) {
	found := false
	for _, element := range meta.FileMetaData.Schema {
		if element.Type != nil && retype(element.Type) {
			element.TypeLength, found = new(int32(int96Bytes)), true
		}
	}
	if !found {
		return nil, nil
	}
	for _, group := range meta.RowGroups {
		for _, column := range group.Columns {
			if column.MetaData != nil {
				retype(&column.MetaData.Type)
			}
		}
	}
	encoded, err := meta.Serialize(context.Background())
	if err != nil {
		return nil, err
	}
	return metadata.NewFileMetaData(encoded, nil)
}

// retype is generic because arrow-go does not export the footer's types.
func retype[Physical ~int64](typ *Physical) bool {
	if *typ != Physical(parquet.Types.Int96) {
		return false
	}
	*typ = Physical(parquet.Types.FixedLenByteArray)
	return true
}

// fromInt96 converts values that are the nanoseconds of a day, and then its Julian number.
func fromInt96(to *arrow.TimestampType) converter {
	unit := int64(to.Unit.Multiplier())
	perDay := value.NanosPerDay / unit
	return func(data arrow.ArrayData) (arrow.ArrayData, error) {
		stored, out := array.NewFixedSizeBinaryData(data), array.NewTimestampBuilder(memory.DefaultAllocator, to)
		out.Reserve(stored.Len())
		var ticks, part big.Int
		for i := range stored.Len() {
			if stored.IsNull(i) {
				out.AppendNull()
				continue
			}
			v := stored.Value(i)
			nanos, day := int64(binary.LittleEndian.Uint64(v)), int64(int32(binary.LittleEndian.Uint32(v[8:])))
			ticks.Mul(ticks.SetInt64(day-julianEpoch), part.SetInt64(perDay))
			if !ticks.Add(&ticks, part.SetInt64(nanos/unit)).IsInt64() {
				return nil, fmt.Errorf("the stored time on Julian day %d does not fit a %s", day, to)
			}
			out.Append(arrow.Timestamp(ticks.Int64()))
		}
		return out.NewArray().Data(), nil
	}
}
