package cli

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	engines "tarn/server/internal/connect"
	"tarn/spec"
)

// levelSeparator stands between a namespace's levels in a path or query.
const levelSeparator = "\x1f"

// level matches the first part of a dotted name. One that holds a dot stands in double quotes, as in SQL.
var level = regexp.MustCompile(`^(?:"((?:[^"]|"")+)"|([^."][^.]*))(\.|$)`)

func parseNamespace(text string) (levels spec.Namespace, err error) {
	for rest := text; ; {
		match := level.FindStringSubmatch(rest)
		if match == nil {
			return nil, usageErrorf(`%q is not a name such as retail.orders; a part that holds a dot goes in double quotes, as in 'retail."v1.2"'`, text)
		}
		name := strings.ReplaceAll(match[1], `""`, `"`) + match[2]
		if err := spec.CheckName("given", name); err != nil {
			return nil, exitError{err, exitUsage}
		}
		if levels, rest = append(levels, name), rest[len(match[0]):]; match[3] == "" {
			return levels, nil
		}
	}
}

func parseTable(text string) (spec.Identifier, error) {
	levels, err := parseNamespace(text)
	if err != nil {
		return spec.Identifier{}, err
	}
	last := len(levels) - 1
	if last == 0 {
		return spec.Identifier{}, usageErrorf("%q lacks its namespace: write NAMESPACE.TABLE, as `tarn tables list` shows it", text)
	}
	return spec.Identifier{Namespace: levels[:last], Name: levels[last]}, nil
}

// dotted spells levels so that parseNamespace gives them back.
func dotted(levels ...string) string {
	return strings.Join(each(levels, func(name string) string {
		if strings.Contains(name, ".") || strings.HasPrefix(name, `"`) {
			return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
		return name
	}), ".")
}

func tableName(name spec.Identifier) string {
	return dotted(append(slices.Clip(name.Namespace), name.Name)...)
}

// onTable is remote for a command whose first argument is a table of the lakehouse.
func onTable(run func(s *session, table spec.Identifier, args []string) error) func(*session, []string) error {
	return func(s *session, args []string) error {
		table, err := parseTable(args[0])
		if err != nil {
			return err
		}
		err = run(s, table, args[1:])
		if refusalOf(err).kind == spec.ErrNoSuchTable && s.do(http.MethodHead, s.icebergPath()+objectPath("view", table), nil, nil) == nil {
			return fmt.Errorf("%s is a view, and `%s` takes a table; to see its SQL: %s", tableName(table), s.cmd.CommandPath(), s.again("tables", "describe", tableName(table)))
		}
		return err
	}
}

func (s *session) icebergPath() string { return "/v1/" + segment(s.lakehouse) }
func (s *session) nilusPath() string   { return "/nilus/v1/" + segment(s.lakehouse) }
func (s *session) adminPath() string   { return adminAPI + "/lakehouses/" + segment(s.lakehouse) }

func namespacePath(namespace spec.Namespace) string {
	return "/namespaces/" + segment(strings.Join(namespace, levelSeparator))
}

// objectPath takes "table" or "view".
func objectPath(kind string, name spec.Identifier) string {
	return namespacePath(name.Namespace) + "/" + kind + "s/" + segment(name.Name)
}

func (s *session) tableAdminPath(name spec.Identifier) string {
	return s.adminPath() + objectPath("table", name)
}

// again spells a command for the user to paste, in the lakehouse of this one.
func (s *session) again(words ...string) string {
	if s.flag("lakehouse") != "" {
		words = append(words, "--lakehouse", s.lakehouse)
	}
	return "tarn " + strings.Join(each(words, engines.ShellWord), " ")
}
