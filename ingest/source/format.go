package source

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"tarn/catalog/tabledata"
	"tarn/ingest/decode"
)

// Format is a way to write rows. Its value is also its files' extension.
type Format string

// The formats.
const (
	JSONLines Format = "jsonl"
	CSV       Format = "csv"
	Parquet   Format = "parquet"
	Arrow     Format = "arrow"
)

// MediaType returns the Content-Type of a format.
func (f Format) MediaType() string {
	switch f {
	case CSV:
		return "text/csv; charset=utf-8"
	case Parquet:
		return "application/vnd.apache.parquet"
	case Arrow:
		return "application/vnd.apache.arrow.stream"
	}
	return "application/x-ndjson"
}

// heldBack is how much output waits for more. A failure before it fills has written nothing.
const heldBack = 64 << 10

// Write writes all the rows. After an error, what has been written may look whole: the caller must
// tell its reader otherwise.
func (r *Rows) Write(ctx context.Context, out io.Writer, o Options) (err error) {
	w := bufio.NewWriterSize(out, heldBack)
	switch o.Format {
	case Parquet:
		err = tabledata.WriteParquet(w, r.Schema, r.Batches(ctx))
	case Arrow:
		err = r.writeArrow(ctx, w)
	case CSV:
		err = r.writeCSV(ctx, w, o.Exact)
	default:
		err = r.writeJSONLines(ctx, w)
	}
	if err != nil {
		return err
	}
	return w.Flush()
}

func (r *Rows) writeArrow(ctx context.Context, out io.Writer) error {
	w := ipc.NewWriter(out, ipc.WithSchema(tabledata.ArrowSchema(r.Schema)))
	for batch, err := range r.Batches(ctx) {
		if err == nil {
			err = w.Write(batch)
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}

func (r *Rows) writeJSONLines(ctx context.Context, out io.Writer) error {
	keys := make([][]byte, r.Schema.NumFields())
	for i, field := range r.Schema.Fields() {
		keys[i] = append(decode.AppendValue(nil, &decode.Value{Kind: decode.String, Text: []byte(field.Name)}), ':')
	}
	return r.writeLines(ctx, out, func(line []byte, columns []arrow.Array, row int) []byte {
		line = append(line, '{')
		for i, column := range columns {
			if i > 0 {
				line = append(line, ',')
			}
			line = decode.AppendJSON(append(line, keys[i]...), column, row)
		}
		// Another writer may have stored any bytes as a string, and JSON cannot carry them.
		if !utf8.Valid(line) {
			line = bytes.ToValidUTF8(line, []byte("\uFFFD"))
		}
		return append(line, '}')
	})
}

// writeLines writes a line for each row, which spell appends to an empty buffer.
func (r *Rows) writeLines(ctx context.Context, out io.Writer, spell func(line []byte, columns []arrow.Array, row int) []byte) error {
	var line []byte
	for batch, err := range r.Batches(ctx) {
		if err != nil {
			return err
		}
		for row := range int(batch.NumRows()) {
			line = append(spell(line[:0], batch.Columns(), row), '\n')
			if _, err := out.Write(line); err != nil {
				return err
			}
		}
	}
	return nil
}
