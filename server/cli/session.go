package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"tarn/catalog"
	"tarn/server/cli/internal/screen"
)

const adminAPI = "/admin/v1"

// session is one run of a command that is a client of the server.
type session struct {
	*client
	ctx       context.Context
	cmd       *cobra.Command
	lakehouse string
	json      bool
	// out takes what was asked for, and notes what is said about it.
	out, notes *screen.Screen
	// cut is the limit at which a listing was ended early.
	cut limit
}

func newSession(cmd *cobra.Command) (s *session, err error) {
	width, _ := terminalWidth(cmd.OutOrStdout())
	s = &session{ctx: cmd.Context(), cmd: cmd, lakehouse: defaultLakehouse(), out: screen.New(cmd.OutOrStdout(), width), notes: screen.New(cmd.ErrOrStderr(), 0)}
	s.json = s.flag("json") == "true"
	if cmd.Flags().Changed("lakehouse") {
		if s.lakehouse = s.flag("lakehouse"); s.lakehouse == "" {
			return nil, usageErrorf("--lakehouse is empty: give it a value, or leave it out")
		}
	}
	s.client, err = connect()
	return s, err
}

// remote makes a command a client of the server, with the flag --json.
func remote(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	defineJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkNoEmptyFlag(cmd); err != nil {
			return err
		}
		s, err := newSession(cmd)
		if err != nil {
			return err
		}
		if err = run(s, args); exitCode(err) == exitNotFound {
			err = fmt.Errorf("%w%s", err, didYouMean(s.suggest(args)))
		}
		if err == nil && s.cut > 0 {
			s.notes.Line("There are more than these %d; --limit 0 shows all.", s.cut)
		}
		return cmp.Or(err, s.out.Err())
	}
	return cmd
}

func defineJSON(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON, for scripts")
}

// inLakehouse gives a command the flag --lakehouse.
func inLakehouse(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringP("lakehouse", "L", "", "the `LAKEHOUSE` to work in (default: TARN_LAKEHOUSE, else \"default\")")
	return cmd
}

func defaultLakehouse() string { return cmp.Or(os.Getenv("TARN_LAKEHOUSE"), catalog.DefaultLakehouse) }

// flag returns the value that a flag was given, or "".
func (s *session) flag(name string) string {
	if !s.cmd.Flags().Changed(name) {
		return ""
	}
	return s.cmd.Flags().Lookup(name).Value.String()
}

// query returns those of the flags that were given, as parameters of the same names.
func (s *session) query(flags ...string) url.Values {
	query := url.Values{}
	for _, name := range flags {
		if value := s.flag(name); value != "" {
			query.Set(name, value)
		}
	}
	return query
}

func (s *session) do(method, path string, body, reply any) error {
	return s.call(s.ctx, method, path, body, reply)
}

func (s *session) get(path string, query url.Values, reply any) error {
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	return s.do(http.MethodGet, path, nil, reply)
}

// show prints a value under --json, and otherwise has it drawn.
func (s *session) show(value any, draw func()) error {
	if s.json {
		return printJSON(s.cmd.OutOrStdout(), value)
	}
	draw()
	return nil
}

// done reports a change: its result under --json, and otherwise a sentence.
func (s *session) done(result any, format string, args ...any) error {
	return s.show(result, func() { s.out.Line(format, args...) })
}

func (s *session) warn(warnings []string) {
	for _, warning := range warnings {
		s.notes.Line("Warning: %s", warning)
	}
}

// showList prints an array under --json, and otherwise a table, or a note if there is nothing to list.
func showList[T any](s *session, items []T, none string, header []string, row func(T) []string) error {
	return s.show(append([]T{}, items...), func() {
		if len(items) == 0 {
			s.notes.Line("%s", none)
		} else {
			s.out.Table(header, each(items, row))
		}
	})
}

// eachPage calls take with each page of a listing, until it returns no token.
func eachPage[Page any](s *session, path string, query url.Values, take func(Page) (next string)) error {
	paged := url.Values{"pageToken": {""}}
	maps.Copy(paged, query)
	for {
		var page Page
		if err := s.get(path, paged, &page); err != nil {
			return err
		}
		next := take(page)
		if next == "" {
			return nil
		}
		paged.Set("pageToken", next)
	}
}

// limit is the flag --limit: how many items to show, or 0 for all.
type limit uint32

func defineLimit(cmd *cobra.Command, usual uint32, what string) *limit {
	return (*limit)(cmd.Flags().Uint32P("limit", "n", usual, "the most "+what+" to show, or 0 for all"))
}

// firstItems returns the first items of a listing, and says so if there are more.
func firstItems[Page, T any](s *session, path string, query url.Values, most limit, split func(Page) ([]T, string)) (items []T, err error) {
	if most > 0 {
		query.Set("pageSize", strconv.Itoa(int(min(most, 1000))))
	}
	err = eachPage(s, path, query, func(page Page) string {
		more, next := split(page)
		if items = append(items, more...); most == 0 || limit(len(items)) < most {
			return next
		}
		if next != "" || limit(len(items)) > most {
			items, s.cut = items[:most], most
		}
		return ""
	})
	return items, err
}
