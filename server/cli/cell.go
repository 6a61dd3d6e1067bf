package cli

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"tarn/server/settings"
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

// momentFlag is a time, a date in UTC, or a period from now: forwards or, for a direction of -1, backwards.
type momentFlag struct {
	time.Time
	direction time.Duration
}

func (f *momentFlag) Type() string { return "time" }

func (f *momentFlag) String() string { return when(!f.IsZero(), f.UTC().Format(time.RFC3339Nano)) }

func (f *momentFlag) Set(text string) (err error) {
	if period, err := settings.ParsePeriod(text); err == nil && period > 0 {
		f.Time = time.Now().Add(f.direction * period)
		return nil
	}
	layout := time.RFC3339
	if len(text) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	if f.Time, err = time.Parse(layout, text); err != nil || f.Unix() <= 0 {
		return errors.New("write it like 2026-01-05T10:00:00Z, 2026-01-05, 12h or 30d")
	}
	return nil
}
