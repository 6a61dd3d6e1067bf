package delta

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"tarn/catalog/tabledata"
)

// Spark's legacy calendar is Julian before calendarsAgree, and has other offsets from UTC before zonesAgree.
var (
	calendarsAgree = time.Date(1582, time.October, 15, 0, 0, 0, 0, time.UTC)
	zonesAgree     = time.Date(1900, time.January, 1, 0, 0, 0, 0, time.UTC)

	utcNames = []string{"UTC", "Etc/UTC", "GMT", "Z"}
)

// checkCalendar fails if a file's statistics show a date or time in Spark's legacy calendar. Spark
// converts it while reading a Delta table, and no engine does in an Iceberg one.
func checkCalendar(footer *tabledata.Foreign, file *tabledata.DataFile, logged map[int]timeRange, schema *iceberg.Schema) error {
	version, bySpark := footer.Note("org.apache.spark.version")
	if !bySpark {
		return nil
	}
	// Spark compares the versions as text too.
	legacy := func(key, until string) bool {
		_, marked := footer.Note(key)
		return marked || version < until
	}
	dates, int96 := legacy("org.apache.spark.legacyDateTime", "3.0.0"), legacy("org.apache.spark.legacyINT96", "3.1.0")
	timesAgree := zonesAgree
	if zone, _ := footer.Note("org.apache.spark.timeZone"); slices.Contains(utcNames, zone) {
		timesAgree = calendarsAgree
	}
	for _, counted := range file.ValueCounts {
		id, shifted := counted.Key, false
		lower, bounded := file.LowerBounds.Get(id)
		switch typ, _ := schema.FindTypeByID(id); {
		case !bounded:
			shifted = int96 && !logged[id].lower.IsZero() && logged[id].lower.Before(timesAgree.Add(-time.Millisecond))
		case typ == iceberg.PrimitiveTypes.Date:
			shifted = dates && time.Unix(0, 0).UTC().AddDate(0, 0, int(int32(binary.LittleEndian.Uint32(lower)))).Before(calendarsAgree)
		case typ == iceberg.PrimitiveTypes.TimestampTz:
			shifted = dates && int64(binary.LittleEndian.Uint64(lower)) < timesAgree.UnixMicro()
		}
		if shifted {
			name, _ := schema.FindColumnName(id)
			return refuse("%s has early values of column %q in Spark's legacy calendar, which engines would read as other days or times: "+
				"rewrite the Delta table's files with spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED", file.Path, name)
		}
	}
	return nil
}
