package delta

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"tarn/catalog/tabledata"
)

const nameMode = "delta.columnMapping.mode=name"

func TestPartitionValues(t *testing.T) {
	for _, c := range []struct {
		typ  string
		text any
		want string
	}{
		{"string", "São Paulo/100%", `"São Paulo/100%"`}, {"string", "", "null"}, {"string", nil, "null"}, {"string", "null", `"null"`},
		{"byte", "-128", "-128"}, {"long", "9007199254740993", "9007199254740993"}, {"integer", "", "null"}, {"boolean", "true", "true"},
		{"double", "1.0E10", "10000000000"}, {"float", "NaN", `"NaN"`}, {"double", "-Infinity", `"-Inf"`},
		{"decimal(5,2)", "-1.5", `"-1.5"`}, {"decimal(10,8)", "0E-8", `"0"`}, {"decimal(38,0)", "1E+20", `"100000000000000000000"`},
		{"date", "1969-12-31", `"1969-12-31"`}, {"date", "0001-01-01", `"0001-01-01"`},
		{"timestamp", "2024-02-29 01:02:03", `"2024-02-29T01:02:03Z"`}, {"timestamp", "1969-12-31T23:59:59.999999Z", `"1969-12-31T23:59:59.999999Z"`},
		{"timestamp_ntz", "9999-12-31 23:59:59.5", `"9999-12-31T23:59:59.5"`},
		{"integer", "2147483648", ""}, {"decimal(5,2)", "1.234", ""}, {"decimal(5,2)", "1000", ""}, {"decimal(5,2)", "1/2", ""}, {"date", "2023-02-29", ""},
	} {
		l := newLake(t)
		part := col("Part", c.typ)
		part["nullable"] = false
		l.commit(reader(), table(structOf(col("id", "long"), part), "by=part"),
			with(l.ids("part=a%3Ab c+é/x:y.parquet", 1), "partitionValues", object{"part": c.text}))
		if c.want == "" {
			l.refused(`for its partition column "Part"`)
			continue
		}
		l.sync()
		l.has(`{"id":1,"Part":` + c.want + `}`)
		require.Equal(t, c.want == "null", l.planned(iceberg.IsNull(iceberg.Reference("Part"))) == 1)
	}
}

func TestBoundsComeFromFooters(t *testing.T) {
	l, ref := newLake(t), func(name string) iceberg.Reference { return iceberg.Reference(name) }
	const long = "0123456789abcdef and beyond"
	l.commit(reader(), table(structOf(
		col("tiny", "byte"), col("name", "string"), col("ratio", "double"), col("at", "timestamp"), col("price", "decimal(20,2)"),
		col("home", structOf(col("zip", "short"))),
	)), with(l.file("a", []arrow.Field{
		stored("tiny", arrow.PrimitiveTypes.Int8, 0), stored("name", aString, 0), stored("ratio", arrow.PrimitiveTypes.Float64, 0),
		stored("at", arrow.FixedWidthTypes.Timestamp_ms, 0), stored("price", &arrow.Decimal128Type{Precision: 20, Scale: 2}, 0),
		stored("home", arrow.StructOf(stored("zip", arrow.PrimitiveTypes.Int16, 0)), 0),
	},
		`{"tiny":-5,"name":"`+long+`","ratio":1,"at":1000,"price":"-0.01"}`, `{"tiny":0,"name":"0","ratio":"NaN"}`,
		`{"tiny":7,"at":2000,"price":"123456789012345678.91","home":{"zip":300}}`,
	), "stats", `{"numRecords":99,"maxValues":{"tiny":0,"name":"0123"},"nullCount":{"name":0}}`))
	l.sync()
	for i, c := range []struct{ matching, pruned iceberg.BooleanExpression }{
		{iceberg.EqualTo(ref("tiny"), int32(-5)), iceberg.LessThan(ref("tiny"), int32(-5))},
		{iceberg.EqualTo(ref("tiny"), int32(7)), iceberg.GreaterThan(ref("tiny"), int32(7))},
		{iceberg.EqualTo(ref("name"), long), iceberg.EqualTo(ref("name"), "1")},
		{iceberg.IsNaN(ref("ratio")), iceberg.IsNull(ref("tiny"))},
		{iceberg.EqualTo(ref("at"), iceberg.Timestamp(2_000_000)), iceberg.GreaterThan(ref("at"), iceberg.Timestamp(2_000_000))},
		{iceberg.EqualTo(ref("price"), "123456789012345678.91"), iceberg.LessThan(ref("price"), "-0.01")},
		{iceberg.EqualTo(ref("home.zip"), int32(300)), iceberg.LessThan(ref("home.zip"), int32(300))},
		{iceberg.IsNull(ref("name")), iceberg.LessThan(ref("name"), "0")},
	} {
		require.Len(t, l.scan(tabledata.Scan{Snapshot: l.Metadata.CurrentSnapshot(), Filter: c.matching}), 1, i)
		require.Zero(t, l.planned(c.pruned), i)
	}
	require.Equal(t, 1, l.planned(iceberg.GreaterThan(ref("ratio"), math.MaxFloat64)), "to Spark, NaN is greater")
}

// int96File holds a column "at", as Spark writes it.
func (l *lake) int96File(times ...time.Time) []byte {
	t := l.t
	var out bytes.Buffer
	root := schema.MustGroup(schema.NewGroupNode("spark", parquet.Repetitions.Required, schema.FieldList{schema.NewInt96Node("at", parquet.Repetitions.Required, -1)}, -1))
	w := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(parquet.WithStats(false))))
	group, err := w.AppendRowGroupChecked()
	require.NoError(t, err)
	column, err := group.NextColumn()
	require.NoError(t, err)
	for _, at := range times {
		var v parquet.Int96
		midnight := at.Truncate(day)
		binary.LittleEndian.PutUint64(v[:], uint64(at.Sub(midnight)))
		binary.LittleEndian.PutUint32(v[8:], uint32(midnight.Unix()/86400+2440588))
		_, err = column.(*file.Int96ColumnChunkWriter).WriteBatch([]parquet.Int96{v}, nil, nil)
		require.NoError(t, err)
	}
	for key, value := range l.notes {
		require.NoError(t, w.AppendKeyValueMetadata(key, value))
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func TestINT96TakesItsBoundsFromTheLog(t *testing.T) {
	l, at := newLake(t), iceberg.Reference("at")
	noon := time.Date(2024, 1, 1, 12, 0, 0, 999_000, time.UTC)
	stats := object{"minValues": object{"at": "2024-01-01T12:00:00.000Z"}, "maxValues": object{"at": "2024-01-01T12:00:00.000Z"}}
	l.checkpoint(logName(0, "checkpoint.parquet"), reader(), table(structOf(col("at", "timestamp"))),
		with(l.add("text", l.int96File(noon)), "stats", text(stats)), with(l.add("parsed", l.int96File(noon)), "stats_parsed", stats),
		l.add("none", l.int96File(time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC))))
	l.sync()
	l.has(`{"at":"2024-01-01T12:00:00.000999Z"}`, `{"at":"2024-01-01T12:00:00.000999Z"}`, `{"at":"0001-01-01T00:00:00Z"}`, `{"at":"9999-12-31T23:59:59.999999Z"}`)
	require.Equal(t, 3, l.planned(iceberg.EqualTo(at, iceberg.Timestamp(noon.UnixMicro()))))
	require.Equal(t, 1, l.planned(iceberg.GreaterThan(at, iceberg.Timestamp(noon.Add(time.Millisecond).UnixMicro()))))
	require.Equal(t, "counts", l.Metadata.Properties["write.metadata.metrics.column.at"])
}

func timeStats(at string) string {
	return text(object{"minValues": object{"at": at}, "maxValues": object{"at": at}})
}

func TestRowsThatARestoreBringsBackAreWithinBounds(t *testing.T) {
	l, early := newLake(t), time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	whole := l.add("a", l.int96File(early, early.AddDate(1, 0, 0)))
	thinned := with(with(whole, "deletionVector", inline(0)), "stats", timeStats("2021-01-01T00:00:00.000Z"))
	l.commit(reader("deletionVectors"), table(structOf(col("at", "timestamp"))), thinned)
	l.sync()
	l.commit(remove(thinned), whole)
	l.sync()
	require.Equal(t, 1, l.planned(iceberg.EqualTo(iceberg.Reference("at"), iceberg.Timestamp(early.UnixMicro()))))
}

func TestSparksLegacyCalendarIsRefusedWhereItDiffers(t *testing.T) {
	for _, c := range []struct {
		version, mark, zone, storedAs, at string
		refused                           bool
	}{
		{"3.5.0", "legacyDateTime", "UTC", "date", "1582-10-14", true},
		{"3.5.0", "legacyDateTime", "CET", "date", "1582-10-15", false},
		{"3.5.0", "legacyINT96", "UTC", "date", "0001-01-01", false},
		{"2.4.8", "", "", "date", "0001-01-01", true},
		{"3.5.0", "legacyDateTime", "CET", "micros", "1899-12-31", true},
		{"3.5.0", "legacyDateTime", "Etc/UTC", "micros", "1753-01-01", false},
		{"3.5.0", "legacyINT96", "UTC", "int96", "0001-01-01", true},
		{"3.5.0", "legacyINT96", "CET", "int96", "1900-01-01", false},
		{"3.5.0", "legacyDateTime", "UTC", "int96", "0001-01-01", false},
		{"3.0.1", "", "", "int96", "1753-01-01", true},
	} {
		l, typ := newLake(t), "timestamp"
		l.notes = map[string]string{"org.apache.spark.version": c.version, "org.apache.spark." + c.mark: "", "org.apache.spark.timeZone": c.zone}
		at, err := time.Parse(time.DateOnly, c.at)
		require.NoError(t, err)
		var add object
		switch c.storedAs {
		case "date":
			typ, add = "date", l.file("a", []arrow.Field{stored("at", arrow.FixedWidthTypes.Date32, 0)}, text(object{"at": at.Unix() / 86400}))
		case "micros":
			add = l.file("a", []arrow.Field{stored("at", arrow.FixedWidthTypes.Timestamp_us, 0)}, text(object{"at": at.UnixMicro()}))
		default:
			add = with(l.add("a", l.int96File(at)), "stats", timeStats(c.at+"T00:00:00.000Z"))
		}
		l.commit(reader(), table(structOf(col("at", typ))), add)
		if c.refused {
			l.refused(`column "at" in Spark's legacy calendar`)
		} else {
			l.sync()
			require.Equal(t, 1, l.planned(nil), c)
		}
	}
}

func TestAWidenedPartitionHasTheValueThatTheLogSpells(t *testing.T) {
	for _, c := range [][3]string{{"float", "double", "0.1"}, {"integer", "long", "7"}} {
		l := newLake(t)
		by := func(typ string) object { return table(structOf(col("id", "long"), col("p", typ)), "by=p") }
		in := func(add object) object { return with(add, "partitionValues", object{"p": c[2]}) }
		a, b := in(l.ids("a", 1, 2)), in(l.ids("b", 3))
		l.commit(reader("typeWidening", "deletionVectors"), by(c[0]), a, b, in(l.ids("c", 4)))
		l.sync()
		l.commit(by(c[1]))
		l.commit(remove(a), with(a, "deletionVector", inline(0)), remove(b))
		l.sync()
		l.has(`{"id":2,"p":`+c[2]+`}`, `{"id":4,"p":`+c[2]+`}`)
	}
}

func TestMappedColumnsAreRenamedDroppedAndWidened(t *testing.T) {
	for _, mode := range []string{"name", "id"} {
		l, setting := newLake(t), "delta.columnMapping.mode="+mode
		points := func(name string) object {
			return object{"type": "array", "elementType": structOf(col(name, "long", 4))}
		}
		l.commit(reader("columnMapping", "typeWidening"),
			table(structOf(col("a", "integer", 1), col("b", "string", 2), col("points", points("x"), 3), col("city", "string", 5)), setting, "by=city"),
			with(l.file("f", []arrow.Field{
				stored("col-1", arrow.PrimitiveTypes.Int32, 1), stored("col-2", aString, 2), stored("_change_type", aString, 0),
				stored("col-3", arrow.ListOf(arrow.StructOf(stored("col-4", aLong, 4))), 3),
			}, `{"col-1":1,"col-2":"old","col-3":[{"col-4":4}]}`), "partitionValues", object{"col-5": "Oslo"}))
		l.sync()
		// The names a and b come back, for other columns.
		l.commit(table(structOf(col("b", "long", 1), col("a", "string", 6), col("points", points("y"), 3), col("city", "string", 5)), setting, "by=city"),
			l.file("g", []arrow.Field{stored("col-1", aLong, 1), stored("col-6", aString, 6)}, `{"col-1":2,"col-6":"new"}`))
		l.sync()
		l.has(`{"b":1,"a":null,"points":[{"y":4}],"city":"Oslo"}`, `{"b":2,"a":"new","points":null,"city":null}`)
		l.hasAt(l.Metadata.Snapshots[0], `{"a":1,"b":"old","points":[{"x":4}],"city":"Oslo"}`)
		require.Contains(t, l.Metadata.Properties[keyMapping], "_change_type", "PyIceberg needs every stored column")
		require.Equal(t, firstSpareID+1, l.Metadata.LastColumnID)
	}
}

func TestModeIDGoesByIDsAlone(t *testing.T) {
	l := newLake(t)
	l.commit(reader("columnMapping"), table(structOf(col("a", "long", 1), col("b", "long", 2)), "delta.columnMapping.mode=id"),
		l.file("f", []arrow.Field{stored("col-2", aLong, 1), stored("col-1", aLong, 2), stored("dropped", aLong, 3)}, `{"col-2":1,"col-1":2}`))
	l.sync()
	l.has(`{"a":1,"b":2}`)
	require.Equal(t, 3, l.Metadata.LastColumnID)
	l.commit(l.file("g", []arrow.Field{stored("col-1", aLong, 0)}, `{"col-1":3}`))
	l.refused("finds its columns by id")
}

func TestAModeThatTheProtocolLacksDoesNotCount(t *testing.T) {
	l := newLake(t)
	l.commit(reader(), table(structOf(col("id", "long", 1)), nameMode), l.file("f", append(idOnly, stored("col-1", aLong, 0)), `{"id":1,"col-1":2}`))
	l.sync()
	l.has(`{"id":1}`)
	l.commit(reader("columnMapping"))
	l.sync()
	l.has(`{"id":2}`)
}

func TestFilesWithOtherFieldIDs(t *testing.T) {
	l := newLake(t)
	pair := func(name string, a, b int) object {
		return l.file(name, []arrow.Field{stored("A", aLong, a), stored("b", aLong, b)}, `{"A":1,"b":2}`)
	}
	const row = `{"a":1,"b":2}`
	l.commit(reader(), table(structOf(col("a", "long"), col("b", "long"))), pair("plain", 0, 0))
	l.sync()
	l.commit(pair("same", 1, 2))
	l.sync()
	require.Len(t, l.Metadata.Snapshots, 2)

	l.commit(pair("swapped", 2, 1))
	l.refused("which other files or columns contradict")
	l.commit(remove(pair("same", 1, 2)))
	l.sync()
	l.has(row, row)
	require.Len(t, l.Metadata.Snapshots, 1, "the earlier ones have the other ids")

	l.commit(pair("half", 2, 0))
	l.refused(`has field ids, but none for column "b"`)
}

func TestOverwrittenSchemas(t *testing.T) {
	l := newLake(t)
	var live object
	overwrite := func(description, next object, snapshots int, row string) {
		t.Helper()
		if live == nil {
			l.commit(reader(), description, next)
		} else {
			l.commit(description, remove(live), next)
		}
		live = next
		l.sync()
		l.has(row)
		require.Len(t, l.Metadata.Snapshots, snapshots)
	}
	id, city := col("id", "long"), col("city", "string")
	in := func(add object, column, value string) object {
		return with(add, "partitionValues", object{column: value})
	}
	overwrite(idTable, l.ids("a", 1), 1, `{"id":1}`)
	overwrite(table(structOf(city, id), "by=city"), in(l.ids("b", 2), "city", "Oslo"), 2, `{"id":2,"city":"Oslo"}`)
	overwrite(table(structOf(city, id), "by=id"), in(l.file("c", []arrow.Field{stored("city", aString, 0)}, `{"city":"Lima"}`), "id", "3"), 3, `{"id":3,"city":"Lima"}`)
	l.hasAt(l.Metadata.Snapshots[0], `{"id":1}`)
	l.hasAt(l.Metadata.Snapshots[1], `{"id":2,"city":"Oslo"}`)

	// Neither a partition column that has gone, nor a name with two types, can share a table with its past.
	overwrite(idTable, l.ids("d", 4), 1, `{"id":4}`)
	require.Len(t, l.Metadata.Specs(), 1)
	overwrite(table(structOf(col("id", "date"))), l.file("e", []arrow.Field{stored("id", arrow.FixedWidthTypes.Date32, 0)}, `{"id":0}`), 1, `{"id":"1970-01-01"}`)

	l.commit(reader("typeWidening", "timestampNtz"), table(structOf(col("id", "timestamp_ntz"))))
	l.refused(`stores column "id" as a date`)
}
