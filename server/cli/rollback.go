package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"tarn/spec"
)

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback TABLE",
		Short: "Make an earlier snapshot the current one",
		Long: `Make an earlier snapshot the current one.

Child tables and rejected rows follow. Another rollback undoes it, until the later snapshots
expire. If something is committed while you are asked, nothing is rolled back.`,
		Example: `  tarn tables rollback retail.orders --snapshot-id 5402951384420953001
  tarn tables rollback retail.orders --as-of 2h --restore-schema --yes`,
	}
	restoreSchema := cmd.Flags().Bool("restore-schema", false, "also bring back the schema of that time")
	return remote(destructive(defineMove(cmd, "go back to", true)), onTable(func(s *session, table spec.Identifier, _ []string) (err error) {
		req := spec.RollbackRequest{Target: s.target(), RestoreSchema: *restoreSchema}
		if s.flag("yes") != "true" {
			if req.ExpectedSnapshotID, err = s.confirmRollback(table, req.Target); err != nil {
				return err
			}
		}
		change, err := s.moveRef(http.MethodPost, s.tableAdminPath(table)+"/rollback", req)
		if err != nil || len(change.Tables) == 0 {
			return err
		}
		if move := change.Tables[0]; move.From != nil && *move.From != orZero(move.To) {
			undo := []string{"tables", "rollback", tableName(table), "--snapshot-id", *move.From, when(req.RestoreSchema, "--restore-schema"), when(req.Alone, "--alone")}
			s.notes.Line("To undo it: %s", s.again(slices.DeleteFunc(undo, func(word string) bool { return word == "" })...))
		}
		return nil
	}))
}

// confirmRollback says what would be undone, and returns the current snapshot's id, for which the yes holds.
func (s *session) confirmRollback(table spec.Identifier, target spec.Target) (current string, err error) {
	all, err := s.snapshots(table, url.Values{}, 0)
	if err == nil && target.AsOf != nil {
		target.SnapshotID, err = s.currentAt(table, *target.AsOf)
	}
	if err != nil {
		return "", err
	}
	byID, to := map[string]spec.Snapshot{}, target.SnapshotID
	for _, n := range all {
		if byID[n.ID] = n; n.Current {
			current = n.ID
		}
		if slices.Contains(n.Refs, target.Ref) {
			to = n.ID
		}
	}
	if _, found := byID[to]; !found {
		return "", notFound("%s has no such snapshot or ref; see `%s`", tableName(table), s.again("tables", "snapshots", tableName(table)))
	}
	was, will := ancestors(byID, current), ancestors(byID, to)
	effect := commas(changesOnlyIn(was, will, "undoes"), changesOnlyIn(will, was, "brings back"))
	return current, s.confirm("That %s.%s Roll %s back from %s to %s?", cmp.Or(effect, "changes no row"), when(!target.Alone, " Any child tables and rejected rows follow."),
		tableName(table), describeSnapshot(byID[current]), describeSnapshot(byID[to]))
}

// currentAt returns the id of the snapshot that was current at a time. After a rollback, only the table's log tells.
func (s *session) currentAt(table spec.Identifier, at time.Time) (string, error) {
	var loaded struct {
		Metadata struct {
			Log []struct {
				TimestampMS int64       `json:"timestamp-ms"`
				SnapshotID  json.Number `json:"snapshot-id"`
			} `json:"snapshot-log"`
		}
	}
	err := s.get(s.icebergPath()+objectPath("table", table), nil, &loaded)
	for _, entry := range slices.Backward(loaded.Metadata.Log) {
		if entry.TimestampMS <= at.UnixMilli() {
			return entry.SnapshotID.String(), nil
		}
	}
	return "", cmp.Or(err, notFound("the history of %s does not reach back to %s", tableName(table), instant(at)))
}

// ancestors includes the snapshot itself. Clients choose the parents, so they may form a cycle.
func ancestors(byID map[string]spec.Snapshot, id string) map[string]spec.Snapshot {
	line := map[string]spec.Snapshot{}
	for n, found := byID[id]; found && line[n.ID].ID == ""; n, found = byID[orZero(n.ParentID)] {
		line[n.ID] = n
	}
	return line
}

// changesOnlyIn sums up the changes of rows in one line of snapshots that another lacks, or is empty.
func changesOnlyIn(line, other map[string]spec.Snapshot, verb string) string {
	var commits, added, removed int64
	known := true
	for id, n := range line {
		if _, shared := other[id]; !shared && n.Operation != "replace" {
			commits, added, removed = commits+1, added+orZero(n.RowsAdded), removed+orZero(n.RowsRemoved)
			known = known && n.RowsAdded != nil && n.RowsRemoved != nil
		}
	}
	return when(commits > 0, verb+" "+counted(commits, "commit")+when(known, fmt.Sprintf(" (%s added, %s removed)", counted(added, "row"), number(removed))))
}

func describeSnapshot(n spec.Snapshot) string {
	if n.ID == "" {
		return "no snapshot"
	}
	return fmt.Sprintf("snapshot %s (%s)", n.ID, commas(instant(n.CommittedAt), when(n.Rows != nil, counted(orZero(n.Rows), "row"))))
}
