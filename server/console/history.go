package console

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"tarn/catalog/metadata"
	"tarn/spec"
)

// change is a snapshot, with the lengths of its two bars.
type change struct {
	spec.Snapshot
	Added, Removed string
}

type history struct {
	spec.SnapshotsResponse
	Changes []change
	// Rollback is the one that the visitor is about to confirm, if any.
	Rollback *rollback
}

func known(n *int64) int64 { return *cmp.Or(n, new(int64)) }

func loadHistory(v *visit) (any, error) {
	var h history
	if err := v.list(v.At.adminRoute()+"/snapshots", &h.SnapshotsResponse); err != nil {
		return nil, err
	}
	v.continueAt(h.NextPageToken)
	var most int64
	for _, s := range h.Snapshots {
		most = max(most, known(s.RowsAdded), known(s.RowsRemoved))
	}
	for _, s := range h.Snapshots {
		h.Changes = append(h.Changes, change{s, percent(known(s.RowsAdded), most), percent(known(s.RowsRemoved), most)})
	}
	id := v.Query.Get("back-to")
	if id == "" {
		return h, nil
	}
	var all spec.SnapshotsResponse
	err := v.get(v.At.adminRoute()+"/snapshots?pageSize="+strconv.Itoa(math.MaxInt32), &all)
	if err == nil {
		h.Rollback, err = planRollback(all.Snapshots, id)
	}
	return h, err
}

// kind names a snapshot by what it did. Iceberg's "replace" changes no row, and its "overwrite" may be anything.
func kind(s spec.Snapshot) string {
	// Ingest's first line there starts with a load's id, its five counts and its strategy.
	const strategy = 6
	switch load := strings.SplitN(s.Summary["tarn.loads"], " ", strategy+2); {
	case s.Operation == metadata.OpReplace && s.DataFiles.Added+s.DataFiles.Removed+s.DeleteFiles.Added+s.DeleteFiles.Removed == 0:
		return "Manifest rewrite"
	case s.Operation == metadata.OpReplace:
		return "Compaction"
	case len(load) > strategy && load[strategy] == "merge":
		return "Merge"
	case len(load) > strategy && s.Summary["tarn.replaced"] != "":
		return "Replace"
	}
	return capital(cmp.Or(s.Operation, "commit"))
}

// rollback is what going back to a snapshot would do.
type rollback struct {
	// From is nil if the table has no current snapshot.
	From, To *spec.Snapshot
	// Undone are main's commits that To lacks, and Restored those of To that main lacks.
	Undone, Restored commits
	// Gap says that the two have no ancestor left in common, so that there may be more of either.
	Gap bool
}

// commits are newest first.
type commits []spec.Snapshot

const maxListedCommits = 5

// Listed returns as many as a dialog has room for, and Unlisted counts the others.
func (c commits) Listed() commits { return c[:len(c)-c.Unlisted()] }
func (c commits) Unlisted() int   { return max(len(c)-maxListedCommits, 0) }

func planRollback(snapshots []spec.Snapshot, id string) (*rollback, error) {
	var r rollback
	byID := map[string]*spec.Snapshot{}
	for i, s := range snapshots {
		if byID[s.ID] = &snapshots[i]; s.Current {
			r.From = &snapshots[i]
		}
	}
	if r.To = byID[id]; r.To == nil {
		return nil, refusal(http.StatusNotFound, "the table has no snapshot %.30s; it may have expired", id)
	}
	line := func(s *spec.Snapshot) (line commits) {
		// The bound is for a registered file whose parents form a ring.
		for ; s != nil && len(line) < len(snapshots); s = byID[*cmp.Or(s.ParentID, new(string))] {
			line = append(line, *s)
		}
		return line
	}
	r.Undone, r.Restored = line(r.From), line(r.To)
	if fork := slices.IndexFunc(r.Restored, func(s spec.Snapshot) bool { return s.OnMain }); fork >= 0 {
		shared := slices.IndexFunc(r.Undone, func(s spec.Snapshot) bool { return s.ID == r.Restored[fork].ID })
		r.Undone, r.Restored = r.Undone[:max(shared, 0)], r.Restored[:fork]
	} else if r.Gap = r.From != nil; r.Gap {
		r.Restored = nil
	}
	return &r, nil
}

// rollBack expects the snapshot that the page showed as current, so that no commit is undone unseen.
func rollBack(v *visit, form url.Values) (outcome, error) {
	var change spec.RefChange
	err := v.post(v.At.adminRoute()+"/rollback", spec.RollbackRequest{
		Target:        spec.Target{SnapshotID: form.Get("snapshot"), Alone: form.Has("alone")},
		RestoreSchema: form.Has("restore-schema"), ExpectedSnapshotID: form.Get("expected"),
	}, &change)
	return outcome{Location: v.At.URL("tab", "history"), Notice: warned("Rolled back to snapshot "+form.Get("snapshot")+".", change.Warnings)}, err
}

func createRef(v *visit, form url.Values) (outcome, error) {
	ref := spec.CreateRefRequest{Name: form.Get("name"), Type: form.Get("type"), Target: spec.Target{SnapshotID: form.Get("snapshot")}}
	return outcome{Notice: "Created the " + ref.Type + " " + ref.Name + "."}, v.post(v.At.adminRoute()+"/refs", ref, nil)
}

func dropRef(v *visit, form url.Values) (outcome, error) {
	return outcome{Notice: "Dropped " + form.Get("name") + "."}, v.delete(v.At.adminRoute() + "/refs/" + url.QueryEscape(form.Get("name")))
}
