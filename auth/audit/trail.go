package audit

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"tarn/spec"
	"tarn/storage/metastore"
)

// Trail gathers the entry of one request as it passes through the layers. It is safe for
// concurrent use, and a nil Trail records nothing.
type Trail struct {
	mu    sync.Mutex
	entry spec.AuditEntry
	// at finds an object in the entry by its key.
	at map[string]int
	// hidden says that the caller was told that something is missing which it only may not list.
	hidden bool
	// staged is the entry that the current transaction holds, and applied those whose transactions committed.
	staged  spec.AuditEntry
	applied []spec.AuditEntry
	// copied counts the applied entries that are on their way to the log's file.
	copied int
}

// NewTrail starts an entry.
func NewTrail(start spec.AuditEntry) *Trail { return &Trail{entry: start} }

// Fork starts another entry of the same request, with no objects yet. It is for a request that makes many changes.
func (t *Trail) Fork() (fork *Trail) {
	t.with(func() {
		fork = NewTrail(t.entry)
		fork.entry.Objects, fork.entry.Details = nil, maps.Clone(t.entry.Details)
	})
	return fork
}

func (t *Trail) with(change func()) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		change()
	}
}

// SignIn says who is calling.
func (t *Trail) SignIn(principal, engine, key string) {
	t.with(func() { t.entry.Principal, t.entry.Engine, t.entry.Key = principal, engine, key })
}

// Note adds a detail, which must be no secret.
func (t *Trail) Note(key, value string) {
	t.with(func() {
		if t.entry.Details == nil {
			t.entry.Details = map[string]string{}
		}
		t.entry.Details[key] = clip(value)
	})
}

// Touch adds an object that the request names, or its new metadata file.
func (t *Trail) Touch(object spec.AuditObject) {
	t.with(func() {
		key := objectKey(object)
		if i, known := t.at[key]; !known {
			if t.at == nil {
				t.at = map[string]int{}
			}
			t.at[key], t.entry.Objects = len(t.entry.Objects), append(t.entry.Objects, object)
		} else if object.Metadata != "" {
			t.entry.Objects[i] = object
		}
	})
}

// Hide notes that a 404 would be a denial.
func (t *Trail) Hide() { t.with(func() { t.hidden = true }) }

// Stage writes the entries of a change into the change's transaction. Once that has committed, call Applied on each trail.
func Stage(tx metastore.Tx, trails ...*Trail) error {
	var entries []spec.AuditEntry
	for _, t := range trails {
		t.with(func() {
			t.staged = t.snapshot(spec.OutcomeApplied)
			entries = append(entries, t.staged)
		})
	}
	if len(entries) == 0 {
		return nil
	}
	return putBatch(tx, newBatch(entries))
}

// Applied notes that the staged entry is stored.
func (t *Trail) Applied() { t.with(func() { t.applied = append(t.applied, t.staged) }) }

func (t *Trail) snapshot(outcome string) spec.AuditEntry {
	entry := t.entry
	entry.Time, entry.Outcome = time.Now().UTC(), outcome
	entry.Objects, entry.Details = slices.Clone(entry.Objects), maps.Clone(entry.Details)
	return entry
}

// finish returns the entry that closes the request, or nil if those of its changes say it all.
func (t *Trail) finish(status int, failure *spec.ErrorModel) *spec.AuditEntry {
	entry := t.snapshot(spec.OutcomeAnswered)
	entry.Status = status
	for i := range entry.Objects {
		entry.Objects[i].Metadata = ""
	}
	if failure == nil {
		if len(t.applied) > 0 && maps.Equal(entry.Details, t.staged.Details) {
			return nil
		}
		return &entry
	}
	entry.Outcome, entry.Error = spec.OutcomeFailed, clip(failure.Message)
	kind := spec.Kind(failure.Type)
	if kind == spec.ErrNotAuthorized || kind == spec.ErrForbidden || t.hidden && (kind == spec.ErrNotFound || strings.HasPrefix(failure.Type, "NoSuch")) {
		entry.Outcome = spec.OutcomeDenied
	}
	return &entry
}

func clip(text string) string {
	const limit = 1200
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
