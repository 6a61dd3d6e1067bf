package cli

import (
	"cmp"
	"net/url"

	"github.com/spf13/cobra"

	"tarn/spec"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show who did what, newest first",
		Long: `Show who did what, newest first.

An object is found by the name that it had at the time. --verbose shows all of each entry.`,
		Example: `  tarn audit --outcome denied --since 24h
  tarn audit --table retail.orders --outcome applied --verbose
  tarn audit --principal etl --since 2026-01-01 --json`,
	}
	flags := cmd.Flags()
	most := defineLimit(cmd, 30, "entries")
	flags.Var(&onceFlag{}, "principal", "only those of a `PRINCIPAL`")
	flags.Var(&onceFlag{}, "action", "only those of an `ACTION`, such as ingest or create-grant")
	flags.Var(&onceFlag{}, "outcome", "only those with an `OUTCOME`, or one of several with commas: applied (a change), answered (a read), denied or failed")
	flags.Var(&momentFlag{direction: -1}, "since", "from a `TIME`: 2026-01-05T10:00:00Z, a date, or how long ago, such as 24h")
	flags.Var(&momentFlag{direction: -1}, "until", "up to a `TIME`")
	verbose := flags.BoolP("verbose", "v", false, "also show each entry's address, key, request id and details")
	return remote(defineScope(cmd), onScope(func(s *session, on scope, _ []string) error {
		return s.showAudit(s.filter(on, "principal", "action", "outcome", "since", "until"), most(s), *verbose)
	}))
}

// showAudit prints entries as they arrive, since a log may not fit in memory.
func (s *session) showAudit(query url.Values, most limit, verbose bool) error {
	header := []string{"TIME", "PRINCIPAL", "ACTION", "OUTCOME", "ON", "DETAILS"}
	var rows [][]string
	shown := false
	split := func(page spec.AuditResponse) ([]spec.AuditEntry, string) { return page.Entries, page.NextPageToken }
	err := eachItem(s, adminAPI+"/audit", query, most, split, func(e spec.AuditEntry) {
		switch {
		case s.json:
			s.out.Item(e)
		case verbose:
			if shown {
				s.out.Line("")
			}
			s.out.Facts("Time", instant(e.Time), "Principal", e.Principal, "Through", e.Engine, "Key", e.Key, "Address", e.Address, "Request", e.Request,
				"Action", e.Action, "On", auditObjects(e), "Details", keyValues(e.Details), "Outcome", e.Outcome, "Error", e.Error)
		default:
			rows = s.out.Spill(header, append(rows, []string{instant(e.Time), cmp.Or(e.Principal, unknown), e.Action, e.Outcome, auditObjects(e), cmp.Or(e.Error, keyValues(e.Details))}))
		}
		shown = true
	})
	switch {
	case err != nil:
	case s.json:
		s.out.EndItems()
	case !shown:
		s.notes.Line("No entry matches.")
	case !verbose:
		s.out.Table(header, rows)
	}
	return err
}

func auditObjects(entry spec.AuditEntry) string {
	return commas(each(entry.Objects, func(o spec.AuditObject) string { return scope{o.Lakehouse, o.Namespace, o.Name}.String() })...)
}
