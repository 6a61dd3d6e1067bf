package delta

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"tarn/catalog/tabledata"
)

// firstTrustedYear leaves out the times that old writers put in another calendar.
const firstTrustedYear = 1900

// borrowTimeBounds gives a file's timestamps, where its footer has no bounds for them, the log's.
// That is so for INT96, which Spark writes by default. It returns the ids of those columns.
//
// The log's other statistics go unused. The footer's are exact, where the log cuts strings short
// and may hold decimals as doubles.
func borrowTimeBounds(file *tabledata.DataFile, add *fileAction, schema *iceberg.Schema, m *mapping) (ids []int) {
	var stats map[string]any
	for _, counted := range file.ValueCounts {
		id := counted.Key
		if _, bounded := file.LowerBounds.Get(id); bounded {
			continue
		}
		if typ, _ := schema.FindTypeByID(id); typ != iceberg.PrimitiveTypes.TimestampTz {
			continue
		}
		if stats == nil && json.Unmarshal([]byte(add.Stats), &stats) != nil && json.Unmarshal(add.ParsedStats, &stats) != nil {
			return nil
		}
		lower, hasLower := timeBound(stats["minValues"], m.physical(id), -1)
		upper, hasUpper := timeBound(stats["maxValues"], m.physical(id), +1)
		if hasLower && hasUpper {
			file.LowerBounds.Set(id, lower)
			file.UpperBounds.Set(id, upper)
			ids = append(ids, id)
		}
	}
	return ids
}

// timeBound returns a bound moved outwards by what the log has cut off: the time's microseconds,
// and the seconds of a zone's offset.
func timeBound(values any, path []string, direction time.Duration) ([]byte, bool) {
	for _, name := range path {
		members, _ := values.(map[string]any)
		values = lookUp(members, name)
	}
	text, _ := values.(string)
	at, err := time.Parse(time.RFC3339, text)
	if err != nil || at.Year() < firstTrustedYear {
		return nil, false
	}
	slack := time.Millisecond
	if !strings.HasSuffix(text, "Z") {
		slack += time.Minute
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(at.Add(direction*slack).UnixMicro())), true
}
