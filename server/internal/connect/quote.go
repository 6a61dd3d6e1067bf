package connect

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"tarn/spec"
)

var plainWord = regexp.MustCompile(`^[\w/.:@-]+$`)

// ShellWord quotes text, if it must, as one word of a POSIX shell.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Segment encodes a name for a route's path. The server reads a bare plus as a space.
func Segment(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

// TableSegment encodes a table's name for the routes of rows and ingest, which split it at its
// dots unless Iceberg's separator of levels is in it.
func TableSegment(table spec.Identifier) string {
	if parts := append(slices.Clone(table.Namespace), table.Name); strings.Contains(strings.Join(parts, ""), ".") {
		return Segment(strings.Join(parts, "\x1f"))
	}
	return Segment(table.String())
}

// property escapes a value for Java's Properties, in ASCII, which reads the same in every encoding.
func property(value string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(value)) {
		switch {
		case unit == '\\':
			out.WriteString(`\\`)
		case unit <= ' ' || unit > '~':
			fmt.Fprintf(&out, `\u%04x`, unit)
		default:
			out.WriteRune(rune(unit))
		}
	}
	return out.String()
}

func literal(text string) string { return enclose("'", text) }

func enclose(quote, text string) string {
	return quote + strings.ReplaceAll(text, quote, quote+quote) + quote
}

// firstRows is the query for a table of the catalog tarn. Every name is quoted, since any may be a keyword.
func firstRows(quote string, names ...string) string {
	query := "SELECT * FROM tarn"
	for _, name := range names {
		query += "." + enclose(quote, name)
	}
	return query + " LIMIT 10;\n"
}
