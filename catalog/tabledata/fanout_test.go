package tabledata_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"tarn/catalog/tabledata"
)

func TestEachTimestampFindsItsMonth(t *testing.T) {
	l := newLake(t, 2, columns("at timestamp"), by("month", 1))
	var rows []string
	want := map[iceberg.Literal]int64{}
	// Days that are a power of two apart meet in one slot of a cache.
	for _, days := range []int{0, 31, 2048, 0, 31 + 4096, -2048, 1 << 14, 31} {
		for _, before := range []time.Duration{0, time.Microsecond} {
			at := time.Unix(0, 0).UTC().AddDate(0, 0, days).Add(-before)
			rows = append(rows, fmt.Sprintf(`{"at":%q}`, at.Format("2006-01-02T15:04:05.000000")))
			want[iceberg.Int32Literal(12*(at.Year()-1970)+int(at.Month())-1)]++
		}
	}
	rows, want[nil] = append(rows, `{"at":null}`), 1

	got := map[iceberg.Literal]int64{}
	for _, file := range l.write(tabledata.WriteOptions{}, l.batch(rows...)) {
		got[file.Partition[0]] += file.Rows
	}
	require.Equal(t, want, got)
}
