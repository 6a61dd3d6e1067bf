package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"tarn/spec"
)

// defineTarget adds the flags that name a snapshot. The verb says what is done with it.
func defineTarget(cmd *cobra.Command, verb string) {
	cmd.Flags().String("snapshot-id", "", verb+" this `SNAPSHOT`")
	cmd.Flags().Var(&momentFlag{direction: -1}, "as-of", verb+" the state at a `TIME`: 2026-01-05T10:00:00Z, a date, or how long ago, such as 2h")
	cmd.Flags().String("ref", "", verb+" the snapshot of a `REF`: a branch or tag")
}

// defineMove is defineTarget for a command that moves a ref, in a table and in those that derive from it.
func defineMove(cmd *cobra.Command, verb string, required bool) *cobra.Command {
	defineTarget(cmd, verb)
	cmd.MarkFlagsMutuallyExclusive("snapshot-id", "as-of", "ref")
	if required {
		cmd.MarkFlagsOneRequired("snapshot-id", "as-of", "ref")
	}
	return defineAlone(inLakehouse(cmd))
}

func defineAlone(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("alone", false, "leave its child tables and rejected rows as they are")
	return cmd
}

func (s *session) target() spec.Target {
	target := spec.Target{SnapshotID: s.flag("snapshot-id"), Ref: s.flag("ref"), Alone: s.flag("alone") == "true"}
	if at, err := time.Parse(time.RFC3339, s.flag("as-of")); err == nil {
		target.AsOf = &at
	}
	return target
}

// timeline returns a table's refs and its newest snapshots.
func (s *session) timeline(table spec.Identifier, snapshots int) (reply spec.SnapshotsResponse, err error) {
	err = s.get(s.tableAdminPath(table)+"/snapshots", url.Values{"pageSize": {fmt.Sprint(snapshots)}}, &reply)
	return reply, err
}

func (l lookup) timelineOfFirst() (reply spec.SnapshotsResponse, err error) {
	if len(l.args) == 0 {
		return reply, nil
	}
	table, err := parseTable(l.args[0])
	if err != nil {
		return reply, err
	}
	return l.timeline(table, 100)
}

func (l lookup) refNames() ([]string, error) {
	reply, err := l.timelineOfFirst()
	return each(reply.Refs, func(ref spec.Ref) string { return ref.Name }), err
}

func (l lookup) snapshotIDs() ([]string, error) {
	reply, err := l.timelineOfFirst()
	return each(reply.Snapshots, func(snapshot spec.Snapshot) string { return snapshot.ID }), err
}

func snapshotsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "snapshots TABLE", Short: "List a table's snapshots, newest first",
		Example: "  tarn tables snapshots retail.orders\n  tarn tables snapshots retail.orders --ref main --limit 0 --json",
	}
	most := defineLimit(cmd, 30, "snapshots")
	cmd.Flags().String("ref", "", "only the ancestors of a `REF`")
	return remote(inLakehouse(cmd), onTable(func(s *session, table spec.Identifier, _ []string) error {
		snapshots, err := firstItems(s, s.tableAdminPath(table)+"/snapshots", s.query("ref"), *most, func(page spec.SnapshotsResponse) ([]spec.Snapshot, string) {
			return page.Snapshots, page.NextPageToken
		})
		if err != nil {
			return err
		}
		return showList(s, snapshots, "The table has no snapshots.", []string{"SNAPSHOT", "COMMITTED", "OPERATION", "ADDED", "REMOVED", "ROWS", "REFS"}, func(n spec.Snapshot) []string {
			return []string{n.ID, instant(n.CommittedAt), n.Operation, count(n.RowsAdded), count(n.RowsRemoved), count(n.Rows), cmp.Or(commas(n.Refs...), when(!n.OnMain, "(not on main)"))}
		})
	}))
}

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
	return remote(destructive(defineMove(cmd, "go back to", true)), onTable(func(s *session, table spec.Identifier, _ []string) error {
		now, err := s.timeline(table, 1000)
		if err != nil {
			return err
		}
		req := spec.RollbackRequest{Target: s.target(), RestoreSchema: *restoreSchema}
		if s.flag("yes") != "true" {
			req.ExpectedSnapshotID = orZero(now.CurrentSnapshotID)
		}
		to := cmp.Or(when(req.Ref != "", "the ref "+req.Ref), when(req.AsOf != nil, "its state at "+instant(orZero(req.AsOf))), describeSnapshot(now, req.SnapshotID))
		if err := s.confirm("Roll %s back from %s to %s?", tableName(table), describeSnapshot(now, orZero(now.CurrentSnapshotID)), to); err != nil {
			return err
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

func describeSnapshot(timeline spec.SnapshotsResponse, id string) string {
	for _, snapshot := range timeline.Snapshots {
		if snapshot.ID == id && snapshot.Rows != nil {
			return fmt.Sprintf("snapshot %s (%s, %s)", id, instant(snapshot.CommittedAt), counted(*snapshot.Rows, "row"))
		}
	}
	return "snapshot " + cmp.Or(id, "none")
}

// moveRef asks for a change of a ref, and shows how it moved.
func (s *session) moveRef(method, path string, body any) (change spec.RefChange, err error) {
	if err := s.do(method, path, body, &change); err != nil {
		return change, err
	}
	return change, s.show(change, func() {
		s.out.Table([]string{"TABLE", "REF", "WAS AT", "IS AT"}, each(change.Tables, func(move spec.RefMove) []string {
			return []string{tableName(move.Identifier), change.Ref, cmp.Or(orZero(move.From), unknown), cmp.Or(orZero(move.To), unknown)}
		}))
		s.warn(change.Warnings)
	})
}
