package cli

import (
	"cmp"
	"fmt"
	"net/url"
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

func (s *session) snapshots(table spec.Identifier, query url.Values, most limit) ([]spec.Snapshot, error) {
	return firstItems(s, s.tableAdminPath(table)+"/snapshots", query, most, func(page spec.SnapshotsResponse) ([]spec.Snapshot, string) {
		return page.Snapshots, page.NextPageToken
	})
}

func snapshotsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "snapshots TABLE", Short: "List a table's snapshots, newest first",
		Example: "  tarn tables snapshots retail.orders\n  tarn tables snapshots retail.orders --ref main --json",
	}
	most := defineLimit(cmd, 30, "snapshots")
	cmd.Flags().String("ref", "", "only the ancestors of a `REF`")
	return remote(inLakehouse(cmd), onTable(func(s *session, table spec.Identifier, _ []string) error {
		snapshots, err := s.snapshots(table, s.query("ref"), most(s))
		if err != nil {
			return err
		}
		return showList(s, snapshots, "The table has no snapshots.", []string{"SNAPSHOT", "COMMITTED", "OPERATION", "ADDED", "REMOVED", "ROWS", "REFS"}, func(n spec.Snapshot) []string {
			return []string{n.ID, instant(n.CommittedAt), operation(n), count(n.RowsAdded), count(n.RowsRemoved), count(n.Rows), cmp.Or(commas(n.Refs...), when(!n.OnMain, "(not on main)"))}
		})
	}))
}

// operation words Iceberg's replace, which changes no row, so that it is not taken for a load that replaces them all.
func operation(n spec.Snapshot) string {
	switch {
	case n.Operation == "replace" && n.DataFiles.Removed+n.DeleteFiles.Removed > 0:
		return "compaction"
	case n.Operation == "replace":
		return "manifest rewrite"
	}
	return n.Operation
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
