package decode

import (
	"bytes"
	"fmt"
	"iter"
	"unicode/utf8"

	"tarn/ingest/internal/typing/notation"
	"tarn/spec"
)

// csvSource reads delimited text below its header.
type csvSource struct {
	dialect
	file   *File
	text   text
	header *header
	mark   notation.Mark
}

func (s *csvSource) Chunks() iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		for b, err := range s.text.blocks(s.file.opts.Limits.RecordBytes, s.cut) {
			if err != nil {
				yield(nil, err)
				return
			}
			chunk := func(visit func(*Record) error) error {
				defer b.release()
				return s.records(b, visit)
			}
			if !yield(chunk, nil) {
				return
			}
		}
	}
}

func (s *csvSource) records(b block, visit func(*Record) error) error {
	r := csvReader{dialect: s.dialect, data: b.data, line: b.line}
	r.skipTo(s.header.line)
	valid, limit := utf8.Valid(b.data), s.file.opts.Limits.RecordBytes
	var row Record
	for inHeader := r.line == s.header.line; r.next(&row, len(s.header.names)); inHeader = false {
		switch {
		case len(row.Raw) > limit:
			return recordTooLarge(row.Line, limit)
		case inHeader:
			continue
		case row.Err != nil:
		case !valid && !utf8.Valid(row.Raw):
			row.Err = errNotUTF8
		default:
			row.Err = s.name(&row)
		}
		if r.line > row.Line {
			if err := s.checkSpan(&row); err != nil {
				return spec.ErrBadRequest.Errorf("%w", err)
			}
		}
		if b.last && len(b.data)-r.pos < 256 && r.atEnd() {
			s.file.checkLast(&row)
		}
		if err := visit(&row); err != nil {
			return err
		}
	}
	return nil
}

// name gives a row's cells their names. A row of the wrong length has lost or gained a cell
// somewhere, so its values cannot be trusted to stand in their columns.
func (s *csvSource) name(row *Record) error {
	h := s.header
	switch {
	case len(row.Fields) > len(h.names):
		return fmt.Errorf("the row has more cells than the header's %d; quote a cell that holds %q, or set delimiter or header-row", len(h.names), s.delimiter)
	case len(row.Fields) < h.named:
		return fmt.Errorf("the row %.40q has %d cells, but the header has %d; add the missing ones, or set on-error=skip", row.Raw, len(row.Fields), h.named)
	}
	for i := range row.Fields {
		cell := &row.Fields[i]
		if cell.Name, cell.Mark = h.names[i], s.mark; h.blank[i] && isEmpty(&cell.Value) {
			cell.Value = Value{}
		}
	}
	if last := h.named - 1; last > 0 && bytes.Equal(row.Fields[last].Text, h.names[last]) && bytes.HasSuffix(row.Fields[0].Text, h.names[0]) {
		s.file.warn("line %d repeats the header, as happens where files are joined, but was read as data; if it is none, remove it", row.Line)
	}
	return nil
}

// cut finds the last line break outside quotes. As in csvReader, a quote opens only a cell.
func (s *csvSource) cut(data []byte) int {
	if s.None {
		return s.cutUnquoted(data)
	}
	end := 0
	for i := 0; ; {
		quote := indexFrom(data, i, '"')
		if n := bytes.LastIndexByte(data[i:quote], s.newline); n >= 0 {
			end = i + n + 1
		}
		if quote == len(data) {
			return end
		}
		start := quote
		for s.padded && start > 0 && data[start-1] == ' ' {
			start--
		}
		if i = quote + 1; start == 0 || s.endsCell(data[start-1]) {
			if i = s.closingQuote(data, i) + 1; i > len(data) {
				return end
			}
		}
	}
}

func (d dialect) endsCell(c byte) bool { return c == d.delimiter || isLineBreak(c) }

func isLineBreak(c byte) bool { return c <= '\r' && (c == '\n' || c == '\r') }

// indexFrom returns the first c at or after i, or len(data).
func indexFrom(data []byte, i int, c byte) int {
	if n := bytes.IndexByte(data[i:], c); n >= 0 {
		return i + n
	}
	return len(data)
}

// csvReader splits text into rows. Outside quotes, CR, LF and CRLF each end one.
type csvReader struct {
	dialect
	data      []byte
	pos, line int
}

// skipTo passes the lines before one, without regard to what they hold.
func (r *csvReader) skipTo(line int) {
	for ; r.line < line && r.pos < len(r.data); r.line++ {
		r.pos = indexFrom(r.data, r.pos, r.newline) + 1
	}
}

// skipBlank passes the rows that hold nothing but delimiters and space. DOS ended files with 0x1a.
func (r *csvReader) skipBlank() {
	for i := r.pos; i < len(r.data); i++ {
		switch c := r.data[i]; {
		case c == r.newline:
			r.pos, r.line = i+1, r.line+1
		case isLineBreak(c):
			r.pos = i + 1
		case c != r.delimiter && c != ' ' && c != '\t' && c != 0x1a:
			return
		}
	}
	r.pos = len(r.data)
}

func (r *csvReader) atEnd() bool {
	r.skipBlank()
	return r.pos == len(r.data)
}

// next reads the next row that is not blank. Of a row wider than width it keeps one cell more.
func (r *csvReader) next(row *Record, width int) bool {
	if r.atEnd() {
		return false
	}
	row.Line, row.Fields, row.Err = r.line, row.Fields[:0], nil
	data, i := r.data, r.pos
	for ; ; i++ {
		if len(row.Fields) <= width {
			row.Fields = append(row.Fields, Field{})
		}
		for r.padded && i < len(data) && data[i] == ' ' {
			i++
		}
		cell := &row.Fields[len(row.Fields)-1].Value
		switch {
		case i < len(data) && data[i] == '"' && !r.None:
			i = r.quoted(row, cell, i+1)
		case r.None && r.Backslash:
			i = r.escaped(cell, i)
		default:
			i = r.plain(cell, i)
		}
		if i == len(data) || data[i] != r.delimiter {
			break
		}
	}
	row.Raw, r.pos = data[r.pos:i], i
	return true
}

// plain reads an unquoted cell and returns the offset of the delimiter or line break after it.
func (r *csvReader) plain(cell *Value, start int) int {
	data, i := r.data, nextMark(r.data, start, r.delimiter, r.delimiter)
	for i < len(data) && !r.endsCell(data[i]) {
		i = nextMark(data, i+1, r.delimiter, r.delimiter)
	}
	end := i
	for r.padded && end > start && data[end-1] == ' ' {
		end--
	}
	if end > start {
		cell.Kind, cell.Text = Cell, data[start:end]
	}
	return i
}

// quoted is plain for a cell whose opening quote stands before start.
func (r *csvReader) quoted(row *Record, cell *Value, start int) int {
	end := r.closingQuote(r.data, start)
	cell.Kind, cell.Text = Cell, r.data[start:end]
	r.line += countLines(cell.Text, r.newline)
	if end == len(r.data) {
		row.Err = fmt.Errorf("a quote is never closed; %w", errQuoting)
		return end
	}
	cell.Text = r.unquote(cell.Text)
	var after Value
	end = r.plain(&after, end+1)
	if !isEmpty(&after) {
		row.Err = fmt.Errorf("%#.24q follows a closing quote; %w", after.Text, errQuoting)
	}
	return end
}
