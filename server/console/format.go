package console

import (
	"html/template"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"tarn/spec"
)

// formats are the functions of the templates.
var formats = template.FuncMap{
	"count":      func(n any) string { return number(n, humanize.Comma) },
	"size":       func(n any) string { return number(n, size) },
	"plural":     func(n any, noun string) string { return number(n, func(n int64) string { return plural(n, noun) }) },
	"positive":   func(n *int64) bool { return n != nil && *n > 0 },
	"utc":        func(t time.Time) string { return t.UTC().Format(time.DateTime) },
	"iso":        func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"ago":        humanize.Time,
	"sentence":   sentence,
	"join":       strings.Join,
	"list":       func(items ...any) []any { return items },
	"words":      strings.Fields,
	"privileges": func() []string { return privileges },
	"link":       func(page string, pairs ...string) string { return address(page, nil, pairs...) },
	"place":      named,
	"work":       work,
}

// number takes an integer of any type, or a pointer to one. A nil one is not known.
func number(n any, format func(int64) string) string {
	if value := reflect.Indirect(reflect.ValueOf(n)); value.CanInt() {
		return format(value.Int())
	}
	return "–"
}

func size(n int64) string { return strings.Replace(humanize.IBytes(uint64(max(n, 0))), ".0 ", " ", 1) }

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

// percent gives a bar's length, such that anything above zero can be seen.
func percent(part, whole int64) string {
	if part <= 0 || whole <= 0 {
		return "0"
	}
	return strconv.FormatFloat(max(100*float64(part)/float64(whole), 1.5), 'f', 1, 64) + "%"
}

// sentence dresses one of the API's messages. It leaves the case of a first word that may be a name.
func sentence(text string) string {
	word, _, _ := strings.Cut(text, " ")
	if first, width := utf8.DecodeRuneInString(text); word != "" && !strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) }) {
		text = string(unicode.ToUpper(first)) + text[width:]
	}
	if text == "" || strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

// work says what a run of maintenance did.
func work(run spec.MaintenanceRun) string {
	var did []string
	if c := run.Compaction; c != nil && c.RemovedDataFiles+c.RemovedDeleteFiles > 0 {
		did = append(did, "compacted "+plural(c.RemovedDataFiles+c.RemovedDeleteFiles, "file")+" into "+humanize.Comma(c.AddedDataFiles))
	}
	if m := run.Manifests; m != nil && m.After < m.Before {
		did = append(did, "merged "+plural(int64(m.Before), "manifest")+" into "+strconv.Itoa(m.After))
	}
	var deleted int64
	if e := run.Expiry; e != nil {
		if deleted = e.Deleted.Files; e.Snapshots > 0 {
			did = append(did, "expired "+plural(int64(e.Snapshots), "snapshot"))
		}
	}
	for _, removal := range []*spec.Removal{run.Metadata, run.Orphans} {
		if removal != nil {
			deleted += removal.Files
		}
	}
	if deleted > 0 {
		did = append(did, "deleted "+plural(deleted, "unused file"))
	}
	if did == nil {
		return "Found nothing to do."
	}
	return sentence(strings.Join(did, ", "))
}
