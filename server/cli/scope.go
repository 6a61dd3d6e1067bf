package cli

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"tarn/spec"
)

// scope is a lakehouse, a namespace or a table: what a grant, a policy or a tag is on. Flags name
// it, since retail.europe could be either of the last two.
type scope struct {
	lakehouse string
	namespace spec.Namespace
	table     string
}

const scopeHelp = `

Say what it is on with --table, --namespace, or --lakehouse alone for a whole lakehouse.`

func defineScope(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Var(&onceFlag{}, "table", "a `TABLE` or view, with its namespace")
	cmd.Flags().Var(&onceFlag{}, "namespace", "a `NAMESPACE`, and all in it")
	cmd.MarkFlagsMutuallyExclusive("table", "namespace")
	return inLakehouse(cmd)
}

// requireScope keeps a forgotten flag from meaning the whole lakehouse.
func requireScope(cmd *cobra.Command) *cobra.Command {
	defineScope(cmd).MarkFlagsOneRequired("table", "namespace", "lakehouse")
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + scopeHelp
	return cmd
}

func defineSubject(cmd *cobra.Command, required bool) *cobra.Command {
	cmd.Flags().Var(&onceFlag{}, "principal", "a `PRINCIPAL`")
	cmd.Flags().Var(&onceFlag{}, "role", "a `ROLE`")
	if cmd.MarkFlagsMutuallyExclusive("principal", "role"); required {
		cmd.MarkFlagsOneRequired("principal", "role")
	}
	return cmd
}

func subject(principal, role string) string { return cmp.Or(principal, "role "+role) }

// onScope is onTable for a command with the flags of defineScope.
func onScope(run func(s *session, on scope, args []string) error) func(*session, []string) error {
	return func(s *session, args []string) (err error) {
		on := scope{lakehouse: s.lakehouse}
		if text := s.flag("table"); text != "" {
			var name spec.Identifier
			name, err = parseTable(text)
			on.namespace, on.table = name.Namespace, name.Name
		} else if text := s.flag("namespace"); text != "" {
			on.namespace, err = parseNamespace(text)
		}
		if err != nil {
			return err
		}
		return run(s, on, args)
	}
}

// addTo names the scope in a query.
func (on scope) addTo(query url.Values) url.Values {
	for name, value := range map[string]string{"lakehouse": on.lakehouse, "namespace": strings.Join(on.namespace, levelSeparator), "table": on.table} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

// filter is the query of a listing, which spans all lakehouses unless a flag narrows it.
func (s *session) filter(on scope, flags ...string) url.Values {
	if on.namespace == nil {
		on.lakehouse = s.flag("lakehouse")
	}
	return on.addTo(s.query(flags...))
}

func (on scope) String() string {
	in := when(on.lakehouse != defaultLakehouse(), " in "+on.lakehouse)
	switch {
	case on.table != "":
		return "table " + tableName(spec.Identifier{Namespace: on.namespace, Name: on.table}) + in
	case len(on.namespace) > 0:
		return "namespace " + dotted(on.namespace...) + in
	}
	return "lakehouse " + on.lakehouse
}
