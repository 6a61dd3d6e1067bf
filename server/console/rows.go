package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
)

const (
	maxPreviewBytes = 4 << 20
	maxCellRunes    = 300
)

// grid is the first rows of a table.
type grid struct {
	Columns []string
	Rows    [][]cell
	// More says that the table may have more.
	More bool
}

// cell is a value as the rows route spells it. It is never parsed as a number, so no digit is lost.
type cell struct {
	Text string
	// Kind is "text", "number", "null" or "json".
	Kind string
}

func loadRows(v *visit) (any, error) { return v.rows(v.At, "snapshot-id", v.Query.Get("snapshot")) }

// rows reads through the rows route, so that its grants, policies and limits hold.
func (v *visit) rows(table place, options ...string) (*grid, error) {
	req, err := v.request(http.MethodGet, address(table.nilusRoute("rows"), nil, append(options, "limit", strconv.Itoa(pageSize+1))...), nil)
	if err != nil {
		return nil, err
	}
	r := reply{limit: maxPreviewBytes}
	if err := r.receive(v.API, req); err != nil {
		return nil, err
	}
	g := &grid{More: r.cut}
	for line := range bytes.Lines(r.body.Bytes()) {
		if len(g.Rows) == pageSize || r.cut && !bytes.HasSuffix(line, []byte("\n")) {
			g.More = true
		} else if err := g.add(line); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// add reads a line of JSON. Each has every column, in the table's order, which a map would lose.
func (g *grid) add(line []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(line))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	var row []cell
	for decoder.More() {
		var raw json.RawMessage
		name, err := decoder.Token()
		if err == nil {
			err = decoder.Decode(&raw)
		}
		if err != nil {
			return err
		}
		if row = append(row, cellOf(raw)); len(g.Rows) == 0 {
			g.Columns = append(g.Columns, fmt.Sprint(name))
		}
	}
	g.Rows = append(g.Rows, row)
	return nil
}

func cellOf(raw json.RawMessage) cell {
	c := cell{string(raw), "number"}
	switch raw[0] {
	case '"':
		c.Kind = "text"
		_ = json.Unmarshal(raw, &c.Text) // The decoder has checked it.
	case 'n':
		c.Kind = "null"
	case '{', '[', 't', 'f':
		c.Kind = "json"
	}
	if short := fmt.Sprintf("%.*s", maxCellRunes, c.Text); short != c.Text {
		c.Text = short + "…"
	}
	return c
}

// download streams the rows route's own reply.
func download(v *visit) error {
	req, err := v.request(http.MethodGet, address(v.At.nilusRoute("rows"), nil, "format", v.Query.Get("format"), "snapshot-id", v.Query.Get("snapshot")), nil)
	if err != nil {
		return err
	}
	// The route must know an HTTP/1.0 proxy, to which a broken stream would look whole.
	req.ProtoMajor, req.ProtoMinor = v.r.ProtoMajor, v.r.ProtoMinor
	out := &passage{ResponseWriter: v.w}
	if v.API.ServeHTTP(out, req); out.refused.status != 0 {
		return out.refused.failure()
	}
	return nil
}

// passage lets a reply through to the browser, unless it is an error, which needs a page.
type passage struct {
	http.ResponseWriter
	refused reply
}

func (p *passage) WriteHeader(status int) {
	if status >= http.StatusBadRequest {
		p.refused.status = status
		return
	}
	p.ResponseWriter.WriteHeader(status)
}

func (p *passage) Write(data []byte) (int, error) {
	if p.refused.status != 0 {
		return p.refused.Write(data)
	}
	return p.ResponseWriter.Write(data)
}

func (p *passage) Unwrap() http.ResponseWriter { return p.ResponseWriter }

// IsNumber reports whether a column holds numbers, which line up on the right.
func (g *grid) IsNumber(column int) bool {
	for _, row := range g.Rows {
		if row[column].Kind != "null" {
			return row[column].Kind == "number"
		}
	}
	return false
}
