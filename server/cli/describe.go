package cli

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"tarn/spec"
)

// description is a table's entry in the inventory, with what only its metadata file has.
type description struct {
	Namespace spec.Namespace `json:"namespace"`
	spec.InventoryTable
	MetadataLocation string            `json:"metadata-location,omitempty"`
	SnapshotID       string            `json:"snapshot-id,omitempty"`
	Properties       map[string]string `json:"properties"`
	// Queries are a view's, by dialect.
	Queries map[string]string `json:"queries,omitempty"`
}

func describeTable(s *session, name spec.Identifier, _ []string) error {
	kind, err := s.kindOf(name)
	if err != nil {
		return err
	}
	exactly := func(text string) []string { return []string{"(?-i:" + regexp.QuoteMeta(text) + ")$"} }
	inventory, err := s.inventory(url.Values{"schema-include": exactly(name.Namespace.String()), "table-include": exactly(name.Name)})
	if err != nil {
		return err
	}
	found := slices.DeleteFunc(listed(inventory), func(t listedTable) bool { return t.fullName() != tableName(name) })
	switch {
	case len(inventory.Skipped) > 0:
		return &refusal{status: inventory.Skipped[0].Code, message: inventory.Skipped[0].Reason}
	case len(found) != 1:
		return fmt.Errorf("the inventory has %s named %s, not one", counted(len(found), "table"), name)
	}
	d := description{Namespace: name.Namespace, InventoryTable: found[0].InventoryTable}
	// A caller that a policy restricts gets the inventory's entry, but not the metadata file.
	if !d.Restricted {
		if err := s.addMetadata(&d, kind, name); err != nil {
			return err
		}
	}
	return s.show(d, func() {
		s.out.Facts(strings.ToUpper(kind[:1])+kind[1:], tableName(name), "Description", orZero(d.Description), "Owner", orZero(d.Owner).Name, "Tags", keyValues(d.Tags),
			"Restricted", when(d.Restricted, "policies limit what you see; ask "+s.again("grants", "explain", "read", "--table", tableName(name))))
		s.out.Line("")
		isTable := kind == "table"
		s.out.Facts("Rows", when(isTable, count(d.Rows)), "Data files", when(isTable, count(d.Files)), "Size", when(isTable, size(d.Bytes)), "Partitions", partitions(d.Partitions),
			"Updated", instant(d.UpdatedAt), "Snapshot", d.SnapshotID, "Format", when(isTable, fmt.Sprint("Iceberg v", d.FormatVersion)), "Location", d.Location)
		s.out.Section(columnHeader, columnRows("", d.Columns))
		s.showProperties(d.Properties)
		for _, query := range sortedPairs(d.Queries) {
			s.out.Line("")
			s.out.Line("SQL for %s:", query[0])
			s.out.Text(strings.NewReplacer("\t", "    ", "\r\n", "\n").Replace(query[1]))
		}
	})
}

func (s *session) addMetadata(d *description, kind string, name spec.Identifier) error {
	var loaded struct {
		MetadataLocation string `json:"metadata-location"`
		Metadata         struct {
			Properties map[string]string
			Refs       map[string]struct {
				SnapshotID json.Number `json:"snapshot-id"`
			}
			CurrentVersion int `json:"current-version-id"`
			Versions       []struct {
				ID              int `json:"version-id"`
				Representations []struct{ Dialect, SQL string }
			}
		}
	}
	if err := s.get(s.icebergPath()+objectPath(kind, name)+when(kind == "table", "?snapshots=refs"), nil, &loaded); err != nil {
		return err
	}
	m := loaded.Metadata
	d.MetadataLocation, d.Properties, d.SnapshotID, d.Queries = loaded.MetadataLocation, m.Properties, m.Refs["main"].SnapshotID.String(), map[string]string{}
	for _, version := range m.Versions {
		for _, query := range version.Representations {
			if version.ID == m.CurrentVersion {
				d.Queries[query.Dialect] = query.SQL
			}
		}
	}
	return nil
}
