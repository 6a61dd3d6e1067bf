package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"tarn/catalog/maintenance"
	"tarn/catalog/metadata"
	"tarn/spec"
)

func (s *session) showProperties(properties map[string]string) {
	s.out.Section([]string{"PROPERTY", "VALUE"}, sortedPairs(properties))
}

// parsePairs reads arguments of the form KEY=VALUE.
func parsePairs(args []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, arg := range args {
		key, value, ok := strings.Cut(arg, "=")
		if _, twice := pairs[key]; !ok || key == "" {
			return nil, usageErrorf("%q must have the form KEY=VALUE", arg)
		} else if twice {
			return nil, usageErrorf("%q is given twice", key)
		}
		pairs[key] = value
	}
	return pairs, nil
}

// setCommand changes the properties of what its first argument names.
func setCommand(cmd *cobra.Command, apply func(s *session, name string, change spec.UpdateNamespaceRequest) error) *cobra.Command {
	unset := cmd.Flags().StringArray("unset", []string{}, "a `KEY` to remove; repeatable")
	return remote(cmd, func(s *session, args []string) error {
		updates, err := parseProperties(args[1:])
		if err != nil {
			return err
		}
		if len(updates)+len(*unset) == 0 {
			return usageErrorf("give KEY=VALUE or --unset KEY")
		}
		for _, key := range *unset {
			if _, both := updates[key]; both {
				return usageErrorf("%q is both set and unset", key)
			}
		}
		change := spec.UpdateNamespaceRequest{Updates: updates, Removals: *unset}
		if err := apply(s, args[0], change); err != nil {
			return err
		}
		return s.done(change, "Changed the properties of %s: %s.", args[0], commas(keyValues(updates), when(len(*unset) > 0, "removed "+commas(*unset...))))
	})
}

// parseProperties checks the settings of maintenance. Iceberg's routes store any value, and a bad one would stop it.
func parseProperties(args []string) (map[string]string, error) {
	pairs, err := parsePairs(args)
	return pairs, cmp.Or(err, maintenance.CheckProperties(pairs))
}

func setTableCommand() *cobra.Command {
	return setCommand(destructive(inLakehouse(&cobra.Command{
		Use:   "set TABLE [KEY=VALUE...]",
		Short: "Set or remove a table's or view's properties",
		Long: `Set or remove a table's or view's properties.

As in Spark, format-version upgrades a table. That cannot be undone, so it asks first.`,
		Example: "  tarn tables set retail.orders comment='Web orders' owner=etl\n  tarn tables set retail.orders --unset tarn.maintenance.enabled",
	})), setTableProperties)
}

func setTableProperties(s *session, text string, change spec.UpdateNamespaceRequest) error {
	name, err := parseTable(text)
	if err != nil {
		return err
	}
	kind, err := s.kindOf(name)
	if err != nil {
		return err
	}
	stored := maps.Clone(change.Updates)
	updates := []map[string]any{{"action": "set-properties", "updates": stored}, {"action": "remove-properties", "removals": change.Removals}}
	wanted, upgrade := stored["format-version"]
	if upgrade = upgrade && kind == "table"; upgrade {
		delete(stored, "format-version")
	}
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		if metadata.IsReserved(key) {
			return fmt.Errorf("%s cannot be set: engines take it from the %s's metadata", key, kind)
		}
	}
	if upgrade {
		if versions := optionChoices["format-version"]; !slices.Contains(versions, wanted) {
			return fmt.Errorf("format-version must be one of %s, not %q", commas(versions...), wanted)
		}
		if err := s.confirm("An engine that lacks a format cannot read its tables, and there is no way back. Upgrade %s to Iceberg v%s?", tableName(name), wanted); err != nil {
			return err
		}
		version, _ := strconv.Atoi(wanted)
		updates = append(updates, map[string]any{"action": "upgrade-format-version", "format-version": version})
	}
	return s.do(http.MethodPost, s.icebergPath()+objectPath(kind, name), map[string]any{"requirements": []any{}, "updates": updates}, nil)
}
