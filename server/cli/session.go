package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"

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

// offline returns a session that can print and ask, but has no server.
func offline(cmd *cobra.Command) *session {
	width, _ := terminalWidth(cmd.OutOrStdout())
	s := &session{ctx: cmd.Context(), cmd: cmd, out: screen.New(cmd.OutOrStdout(), width), notes: screen.New(cmd.ErrOrStderr(), 0)}
	s.json, s.lakehouse = s.flag("json") == "true", cmp.Or(s.flag("lakehouse"), defaultLakehouse())
	return s
}

func newSession(cmd *cobra.Command) (s *session, err error) {
	s = offline(cmd)
	s.client, err = connect()
	return s, err
}

// remote makes a command a client of the server, with the flag --json.
func remote(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	defineJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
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

// flag returns the value that a flag was given, or "", as for one that the command lacks.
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
		s.notes.Line("Warning: %s", reworded(warning))
	}
}
