package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	engines "tarn/server/internal/connect"
	"tarn/spec"
)

func rowsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rows TABLE",
		Short: "Show a table's first rows, or export all of them",
		Long: `Show a table's first rows, or export all of them.

Rows come unsorted. The table for people leaves out _nilus_load_id and _nilus_id unless
--columns names them. --format and --json, which is --format jsonl, give every column.
A transfer that breaks off ends with an error.`,
		Example: `  tarn tables rows retail.orders
  tarn tables rows retail.orders --columns id,total --as-of 2h -n 100
  tarn tables rows retail.orders --format parquet > orders.parquet`,
	}
	flags := cmd.Flags()
	most := defineLimit(cmd, 20, "rows")
	format := flags.String("format", "", "export in a `FORMAT`: csv, jsonl, parquet or arrow")
	flags.Var(&onceFlag{}, "columns", "the `COLUMNS` to show, with commas")
	defineTarget(cmd, "read")
	flags.String("incremental-key", "", "the `COLUMN` that --interval-start and --interval-end bound")
	flags.String("interval-start", "", "its lowest `VALUE` to read")
	flags.String("interval-end", "", "its highest `VALUE` to read")
	flags.Bool("exact", false, "leave out the apostrophe that keeps a spreadsheet from running a CSV's text as a formula")
	remote(inLakehouse(cmd), onTable(func(s *session, table spec.Identifier, _ []string) error {
		path := s.nilusPath() + "/rows/" + engines.TableSegment(table)
		query := s.query("columns", "snapshot-id", "as-of", "incremental-key", "interval-start", "interval-end", "exact")
		if ref := s.flag("ref"); ref != "" {
			query.Set("branch", ref)
		}
		if s.json || *format != "" {
			if most(s) > 0 {
				query.Set("limit", fmt.Sprint(most(s)))
			}
			return s.exportRows(path, query, cmp.Or(*format, "jsonl"))
		}
		return s.showRows(path, query, most(s))
	}))
	cmd.MarkFlagsMutuallyExclusive("json", "format")
	return cmd
}

func brokeOff(err error) error {
	if err == nil {
		return nil
	}
	return exitError{fmt.Errorf("the rows broke off, so what was written is incomplete: %w", err), exitUnavailable}
}

func (s *session) exportRows(path string, query url.Values, format string) error {
	if err := checkFixed("FORMAT", format); err != nil {
		return err
	}
	out := s.cmd.OutOrStdout()
	if isTerminal(out) && format != "csv" && format != "jsonl" {
		return usageErrorf("%s is not text: send it to a file, as with > rows.%[1]s", format)
	}
	query.Set("format", format)
	body, err := s.open(s.ctx, path+"?"+query.Encode())
	if err != nil {
		return err
	}
	defer body.Close()
	if !isTerminal(out) {
		_, err = io.Copy(out, body)
		return brokeOff(err)
	}
	for lines := bufio.NewReader(body); err == nil; {
		var line string
		line, err = lines.ReadString('\n')
		s.out.Text(strings.Replace(line, "\r\n", "\n", 1))
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return brokeOff(err)
}

func (s *session) showRows(path string, query url.Values, most limit) error {
	if most > 0 {
		query.Set("limit", strconv.FormatUint(uint64(most)+1, 10))
	}
	body, err := s.open(s.ctx, path+"?"+query.Encode())
	if err != nil {
		return err
	}
	defer body.Close()
	var header []string
	var rows [][]string
	for decoder, read := json.NewDecoder(body), limit(0); s.out.Err() == nil; read++ {
		names, cells, err := readRow(decoder, query.Has("columns"))
		if errors.Is(err, io.EOF) && names == nil {
			break
		}
		if err != nil {
			return brokeOff(err)
		}
		if most > 0 && read == most {
			s.cut = most
			continue // to the end of the reply, which the server would otherwise count as cut off
		}
		header, rows = names, s.out.Spill(names, append(rows, cells))
	}
	if len(rows) == 0 {
		s.notes.Line("There are no rows.")
	} else {
		s.out.Records(header, rows)
	}
	return nil
}

// readRow reads an object's members in their order. A number keeps the digits that it was sent with.
func readRow(decoder *json.Decoder, all bool) (names, cells []string, err error) {
	if _, err := decoder.Token(); err != nil {
		return nil, nil, err
	}
	for names = []string{}; decoder.More(); {
		var value json.RawMessage
		name, err := decoder.Token()
		if err = cmp.Or(err, decoder.Decode(&value)); err != nil {
			return names, nil, err
		}
		cell := string(value)
		if cell == "null" {
			cell = "NULL"
		} else if value[0] == '"' {
			_ = json.Unmarshal(value, &cell) // the decoder has checked it
		}
		if all || !slices.Contains([]json.Token{"_nilus_load_id", "_nilus_id"}, name) {
			names, cells = append(names, fmt.Sprint(name)), append(cells, cell)
		}
	}
	_, err = decoder.Token()
	return names, cells, err
}
