package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// unknown stands for a quantity that the server cannot tell.
const unknown = "-"

func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func count(n *int64) string {
	if n == nil {
		return unknown
	}
	return humanize.Comma(*n)
}

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func counted[N int | int64](n N, noun string) string {
	return number(n) + " " + noun + when(n != 1, "s")
}

func size(bytes *int64) string {
	if bytes == nil || *bytes < 0 {
		return unknown
	}
	return humanize.IBytes(uint64(*bytes))
}

// instant spells a time as the flags take it, and the zero time as nothing.
func instant(at time.Time) string { return when(!at.IsZero(), at.UTC().Format(time.RFC3339)) }

// period spells milliseconds as the flags take them.
func period(ms int64) string {
	const day = 24 * 60 * 60 * 1000
	if ms > 0 && ms%day == 0 {
		return fmt.Sprint(ms/day, "d")
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace((time.Duration(ms) * time.Millisecond).String())
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}

// commas joins those of the items that are not empty.
func commas(items ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(items), func(item string) bool { return item == "" }), ", ")
}

// sortedPairs returns a row of key and value for each entry.
func sortedPairs(values map[string]string) [][]string {
	return each(slices.Sorted(maps.Keys(values)), func(key string) []string { return []string{key, values[key]} })
}

// keyValues spells a map as KEY=VALUE, with commas.
func keyValues(values map[string]string) string {
	return commas(each(sortedPairs(values), func(pair []string) string { return pair[0] + "=" + pair[1] })...)
}
