package screen

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func drawn(width int, draw func(*Screen)) string {
	var out strings.Builder
	draw(New(&out, width))
	return "\n" + out.String()
}

func TestNothingSteersTheTerminal(t *testing.T) {
	const text = "a\x1b[2J\r\n\t\a\x7f\u009b\u202e\u2028\xff é\\東"
	assert.Equal(t, `a\x1b[2J\r\n\t\a\x7f\u009b\u202e\u2028\xff é\東`, Clean(text))

	var out strings.Builder
	require.NoError(t, JSON(&out, json.RawMessage("[9223372036854775807,\"\\u001b\x7f\u009b\u202e<東\"]")))
	assert.Equal(t, "[\n  9223372036854775807,\n  \"\\u001b\\u007f\\u009b\\u202e<東\"\n]\n", out.String())
}

func TestColumnsAlignByWhatTheTerminalShows(t *testing.T) {
	assert.Equal(t, `
CITY   ROWS  NOTE
東京  1,200  a\nb
Köln      -  🙂
Oslo      7
`, strings.ReplaceAll(drawn(0, func(s *Screen) {
		s.Table([]string{"CITY", "ROWS", "NOTE"}, [][]string{{"東京", "1,200", "a\nb"}, {"Ko\u0308ln", "-", "🙂"}, {"Oslo", "7", ""}})
	}), "o\u0308", "ö"))
}

func TestOnlyATerminalCutsCells(t *testing.T) {
	header, rows := []string{"ID", "EMPTY", "TEXT"}, [][]string{{"a", "", strings.Repeat("東", 40)}}
	assert.Equal(t, "\nID  EMPTY  TEXT\na          "+rows[0][2]+"\n", drawn(0, func(s *Screen) { s.Table(header, rows) }))
	assert.Equal(t, "\nID  TEXT\na   "+strings.Repeat("東", 22)+"…\n", drawn(50, func(s *Screen) { s.Table(header, rows) }))
	assert.Equal(t, "\nID     a\nEMPTY  \nTEXT   "+rows[0][2]+"\n", drawn(30, func(s *Screen) { s.Records(header, rows) }))
}

func TestAnArrayIsTheSameItemByItem(t *testing.T) {
	for _, items := range [][]any{{}, {1}, {map[string]any{"a": []int{1}}, "\u202e"}} {
		assert.Equal(t, drawn(0, func(s *Screen) { require.NoError(t, JSON(s.out, items)) }), drawn(0, func(s *Screen) {
			for _, item := range items {
				s.Item(item)
			}
			s.EndItems()
		}))
	}
}
