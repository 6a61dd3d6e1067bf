package ingest

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tarn/catalog"
	"tarn/catalog/metadata"
	"tarn/catalog/tabledata"
	"tarn/ingest/internal/merge"
	"tarn/ingest/internal/ordered"
	"tarn/spec"
)

// A table's history of loads lies in the summaries of its snapshots, so it follows branches and
// rollbacks, and any engine can show it.
const (
	// loadsKey has what encodeLoads makes of the snapshot's loads.
	loadsKey = "tarn.loads"
	// The incremental key's field id, and its highest value so far: as text, and encoded for comparing.
	keyColumnKey  = "tarn.incremental-key.field-id"
	keyHighestKey = "tarn.incremental-key.highest"
	keyOrderKey   = "tarn.incremental-key.order"
	// replacedKey marks a snapshot before which no value counts.
	replacedKey = "tarn.replaced"
	// departureKey has the change, position and file of the row that the last record deleted.
	departureKey = "tarn.last-deleted"
)

// maxKeyBytes bounds the incremental key that a summary records.
const maxKeyBytes = 1 << 10

// summary returns what a snapshot records of its loads.
func (s *snapshot) summary() map[string]string {
	summary := map[string]string{}
	var loads []spec.Load
	var highest ordered.Highest
	field := 0
	for _, p := range s.parts {
		if l := p.load; p.replaces || p.counts != (merge.Counts{}) {
			loads = append(loads, spec.Load{LoadID: l.id, Rows: p.rowCounts(), Strategy: string(l.Options.Strategy), Caller: l.Caller.Name})
		}
		if p.highest.Encoded == nil {
			continue
		}
		if id := p.plan.Schema.Field(p.plan.IncrementalKey).ID; id != field || bytes.Compare(p.highest.Encoded, highest.Encoded) > 0 {
			field, highest = id, p.highest
		}
	}
	summary[loadsKey] = encodeLoads(loads)
	if d := s.departure; d != nil {
		summary[departureKey] = fmt.Sprintf("%s %d %s", d.Change, d.Position, d.File)
	}
	first := s.parts[0]
	if first.replaces {
		summary[replacedKey] = "true"
	}
	if field == 0 || len(highest.Encoded) > maxKeyBytes {
		return summary
	}
	id, text, order := strconv.Itoa(field), highest.Text, hex.EncodeToString(highest.Encoded)
	if before := lastKeyed(s.draft.Metadata, s.draft.Head(first.load.Options.branch), id); before != nil && !first.replaces && before.SummaryValue(keyOrderKey) > order {
		text, order = before.SummaryValue(keyHighestKey), before.SummaryValue(keyOrderKey)
	}
	summary[keyColumnKey], summary[keyHighestKey], summary[keyOrderKey] = id, text, order
	return summary
}

// lastKeyed returns the newest snapshot since the last replace that records an incremental key: a
// given field, or with "" any.
func lastKeyed(table *metadata.Table, head *metadata.Snapshot, field string) *metadata.Snapshot {
	for snapshot := range table.Ancestors(head) {
		if recorded := snapshot.SummaryValue(keyColumnKey); recorded != "" && (field == "" || recorded == field) {
			return snapshot
		}
		if snapshot.SummaryValue(replacedKey) != "" {
			break
		}
	}
	return nil
}

// lastDeparture returns what the newest load recorded under departureKey, while the snapshot
// before it is there to read the row from. It looks past compactions alone.
func lastDeparture(t merge.Target) *merge.Departure {
	for snapshot := range t.Metadata.Ancestors(t.Head) {
		if snapshot.Operation == "replace" {
			continue
		}
		words := strings.SplitN(snapshot.SummaryValue(departureKey), " ", 3)
		if len(words) < 3 || snapshot.ParentID == nil {
			break
		}
		position, err := strconv.ParseInt(words[1], 10, 64)
		if before := t.Metadata.Snapshot(*snapshot.ParentID); err == nil && before != nil {
			return &merge.Departure{Change: words[0], Position: position, File: words[2], Snapshot: before}
		}
		break
	}
	return nil
}

// Loads lists the newest loads of a table's branch, up to a limit.
func Loads(table *catalog.Table, branch string, limit int) (spec.LoadsResponse, error) {
	reply := spec.LoadsResponse{Table: table.Name.String(), Loads: []spec.Load{}}
	if _, ok := table.Metadata.Refs[branch]; !ok && branch != metadata.MainBranch {
		return reply, spec.ErrNotFound.Errorf("table %s has no branch %.255q", table.Name, branch)
	}
	head := tabledata.Table{Metadata: table.Metadata}.Head(branch)
	if keyed := lastKeyed(table.Metadata, head, ""); keyed != nil {
		id, _ := keyed.SummaryInt(keyColumnKey)
		if column, ok := table.Metadata.Schema().FindColumnName(int(id)); ok {
			reply.IncrementalKey = &spec.IncrementalKey{Column: column, Highest: keyed.SummaryValue(keyHighestKey)}
		}
	}
	for snapshot := range table.Metadata.Ancestors(head) {
		for _, load := range slices.Backward(decodeLoads(snapshot.SummaryValue(loadsKey))) {
			if len(reply.Loads) == limit {
				return reply, nil
			}
			load.SnapshotID, load.CommittedAt = strconv.FormatInt(snapshot.ID, 10), time.UnixMilli(snapshot.TimestampMS).UTC()
			reply.Loads = append(reply.Loads, load)
		}
	}
	return reply, nil
}
