package merge

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"tarn/ingest/internal/cell"
	"tarn/spec"
)

// Where a key's row, or its rows in a child table, come from if not from a record.
const (
	fromStore   = -1
	fromNowhere = -2
)

// storedRow is a row of the root table.
type storedRow struct {
	task     int
	position int64
	id       string
}

// origin is a record's number, or one of the two constants, with the id of its root row.
type origin struct {
	record int64
	id     string
}

// keyState follows one key through its entries.
type keyState struct {
	*run
	key    []byte
	stored []storedRow
	// origins says, for each table, where the key's rows now come from.
	origins []origin
	order   []byte
	// cells has the key's value in each carried column. Kept says which are not its record's own.
	cells   [][]byte
	kept    []bool
	changed bool
	// lacking is the record since which the key's row lacks a value that it was to keep, or -1.
	lacking int64

	// What the input of the last record has done.
	input            int
	existed, applied bool
}

func (k *keyState) exists() bool { return k.origins[0].record != fromNowhere }

func (r *run) settleKeys(ctx context.Context) error {
	k := &keyState{run: r, origins: make([]origin, len(r.Tables)), cells: make([][]byte, len(r.carried)), kept: make([]bool, len(r.carried))}
	k.reset(nil)
	entries := 0
	for data, err := range r.keys.Sorted() {
		if entries++; err == nil && entries%(1<<16) == 0 {
			err = ctx.Err()
		}
		if err == nil {
			err = k.take(ctx, data)
		}
		if err != nil {
			return err
		}
	}
	return k.settle(ctx)
}

func (k *keyState) take(ctx context.Context, e entry) error {
	if key := e.part(); !bytes.Equal(key, k.key) {
		if err := k.settle(ctx); err != nil {
			return err
		}
		k.reset(key)
	}
	if e.next(1)[0] == storedEntry {
		k.takeStored(e)
		return nil
	}
	return k.takeRecord(e)
}

func (k *keyState) reset(key []byte) {
	k.key, k.stored, k.order = append(k.key[:0], key...), k.stored[:0], k.order[:0]
	k.input, k.lacking, k.changed, k.applied = -1, -1, false, false
	k.setOrigins(origin{record: fromNowhere})
}

func (k *keyState) setOrigins(o origin) {
	for i := range k.origins {
		k.origins[i] = o
	}
}

// takeStored notes a stored row. Of several with one key, the highest and then the latest counts.
func (k *keyState) takeStored(e entry) {
	task, position, order, id := e.number(), e.number(), e.part(), string(e.part())
	k.stored = append(k.stored, storedRow{int(task), position, id})
	if bytes.Compare(order, k.order) < 0 {
		return
	}
	k.order = append(k.order[:0], order...)
	k.setOrigins(origin{fromStore, id})
	for i := range k.cells {
		k.cells[i] = append(k.cells[i][:0], e.part()...)
	}
}

func (k *keyState) takeRecord(e entry) error {
	record, deletes, keepsOrder := e.number(), e.flag(), e.flag()
	keepsCell, keepsChild := e.next(len(k.cells)), e.next(len(k.origins)-1)
	order, id := e.part(), string(e.part())
	if k.input < 0 || record >= k.ends[k.input] {
		k.count()
		k.input, _ = slices.BinarySearch(k.ends, record+1)
		if k.existed = k.exists(); !k.existed {
			k.order = k.order[:0] // no deleted row is remembered from one request to the next
		}
	}
	// A record that says nothing of its place in the order always applies. After such a delete the
	// key starts afresh, as it would if the next record came in another request.
	switch {
	case deletes && len(order) == 0:
		k.order = k.order[:0]
	case keepsOrder:
	case bytes.Compare(order, k.order) < 0:
		return nil
	default:
		k.order = append(k.order[:0], order...)
	}
	k.changed, k.applied = true, true
	if deletes {
		existed := k.exists()
		if record == k.ends[len(k.ends)-1]-1 && k.origins[0].record == fromStore && len(k.stored) == 1 && k.moves.lastChange != "" {
			row := k.stored[0]
			k.Departure = &Departure{Change: k.moves.lastChange, File: k.searches[0].tasks[row.task].File.Path, Position: row.position}
		}
		if k.setOrigins(origin{record: fromNowhere}); existed {
			return k.moves.leave(record, k.cells)
		}
		return nil
	}
	if !slices.Contains(keepsCell, 1) {
		k.lacking = -1
	} else if !k.exists() {
		k.lacking = record
	}
	moved := k.moves.has(record)
	for i := range k.cells {
		own := e.part()
		if k.kept[i] = keepsCell[i] == 1 && k.exists(); !k.kept[i] {
			k.cells[i] = append(k.cells[i][:0], own...)
		}
		// The new key has a value only if this move is a replay, and then the old key's is another row's.
		if moved && keepsCell[i] == 1 && cell.IsNull(k.cells[i]) {
			k.cells[i], k.kept[i] = appendClaim(k.cells[i][:0], record, i), true
		}
	}
	for i := range k.origins {
		if i == 0 || keepsChild[i-1] == 0 {
			k.origins[i] = origin{record, id}
		}
	}
	return nil
}

// count credits the last input with what it has done to the key, all its records taken together.
func (k *keyState) count() {
	switch {
	case !k.applied:
	case k.exists() && k.existed:
		k.Counts[k.input].Updated++
	case k.exists():
		k.Counts[k.input].Inserted++
	case k.existed:
		k.Counts[k.input].Deleted++
	}
	if k.applied && k.exists() && slices.ContainsFunc(k.origins, func(o origin) bool { return o.record == fromNowhere }) {
		k.Counts[k.input].Childless++
	}
	k.applied = false
}

// settle records what becomes of the key's stored rows and records.
func (k *keyState) settle(ctx context.Context) error {
	if k.count(); !k.changed {
		return nil
	}
	for _, row := range k.stored {
		k.searches[0].doomed[row.task].Add(uint64(row.position))
		for child := 1; child < len(k.origins); child++ {
			if row.id == "" || k.origins[child] == (origin{fromStore, row.id}) {
				continue
			}
			if err := k.orphans.add(child, row.id); err != nil {
				return err
			}
		}
	}
	if !k.exists() {
		return nil
	}
	if k.lacking >= 0 {
		k.unkept.Add(uint64(k.lacking))
	}
	if err := k.patchCells(ctx); err != nil {
		return err
	}
	return k.choose()
}

func (k *keyState) patchCells(ctx context.Context) error {
	record := k.origins[0].record
	for i, column := range k.carried {
		if cell.IsNull(k.cells[i]) && k.Tables[0].Metadata.Schema().Field(column).Required {
			return k.nothingToKeep(ctx, record, column)
		}
		if k.kept[i] {
			if err := k.patch(record, column, k.cells[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// choose picks the records whose rows are written. Stored child rows that stay still refer to the
// stored id, so the new rows take that id.
func (k *keyState) choose() error {
	id := k.origins[0].id
	for _, o := range k.origins {
		if o.record == fromStore && o.id != "" {
			id = o.id
		}
	}
	for table, o := range k.origins {
		if o.record < 0 {
			continue
		}
		if k.chosen[table].Add(uint64(o.record)); o.id != id && !slices.Contains(k.origins[:table], o) {
			if err := k.patch(o.record, k.id, cell.OfText(idText(id))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) patch(record int64, column int, value []byte) error {
	return r.patches.Add(append(appendNumber(appendNumber(make([]byte, 0, 16+len(value)), record), column), value...))
}

func (r *run) nothingToKeep(ctx context.Context, record int64, column int) error {
	return r.eachPiece(ctx, func(first int64, piece Piece) error {
		rows := piece[0].Rows
		if record >= first+rows.NumRows() {
			return nil
		}
		var key []string
		for _, i := range r.Key {
			key = append(key, fmt.Sprintf("%s=%.80s", rows.ColumnName(i), rows.Column(i).ValueStr(int(record-first))))
		}
		return spec.ErrBadRequest.Errorf("the row with %s has no value for the required column %q, and no stored row to keep one from",
			strings.Join(key, ", "), rows.ColumnName(column))
	})
}
