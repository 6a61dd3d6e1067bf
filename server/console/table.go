package console

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"tarn/catalog/metadata"
	"tarn/spec"
)

// column is a line of a schema. A nested field follows its parent, with the way there in Prefix.
type column struct {
	Prefix, Name, Type, Doc string
	Required, Key           bool
	Tags                    map[string]string
}

func columnsOf(fields []iceberg.NestedField, prefix string, keys []int) (columns []column) {
	for _, f := range fields {
		c := column{prefix, f.Name, f.Type.String(), f.Doc, f.Required, slices.Contains(keys, f.ID), nil}
		var inner []column
		if nested, ok := f.Type.(iceberg.NestedType); ok {
			c.Type, inner = nested.Type(), columnsOf(nested.Fields(), prefix+f.Name+".", keys)
		}
		columns = append(append(columns, c), inner...)
	}
	return columns
}

func listedColumns(listed []spec.InventoryColumn, prefix string) (columns []column) {
	for _, c := range listed {
		line := column{Prefix: prefix, Name: c.Name, Type: c.Type, Required: c.Required}
		if c.Description != nil {
			line.Doc = *c.Description
		}
		columns = append(append(columns, line), listedColumns(c.Children, prefix+c.Name+".")...)
	}
	return columns
}

type loadReply struct {
	spec.LoadResult
	Metadata json.RawMessage `json:"metadata"`
}

type overview struct {
	Columns    []column
	Partitions []spec.InventoryPartition
	// Withheld says why there is no more than that.
	Withheld *problem

	*metadata.Table
	MetadataLocation string
	Figures          *Figures
}

func loadOverview(v *visit) (any, error) {
	table, err := v.overview()
	if err == nil {
		err = v.tagColumns(table.Columns)
	}
	return table, err
}

func (v *visit) overview() (overview, error) {
	var reply loadReply
	err := v.get(v.At.icebergRoute()+"?snapshots=refs", &reply)
	if statusOf(err) == http.StatusForbidden {
		return withheldOverview(v, err)
	} else if err != nil {
		return overview{}, err
	}
	t, err := metadata.ParseTable(reply.Metadata)
	if err != nil {
		return overview{}, err
	}
	schema := t.Schema()
	o := overview{Table: t, MetadataLocation: reply.MetadataLocation, Figures: FiguresOf(t), Columns: columnsOf(schema.Fields(), "", schema.IdentifierFieldIDs)}
	partitioning := t.Spec()
	for _, field := range partitioning.Fields() {
		// Format v1 keeps a dropped partition field, as void.
		if _, dropped := field.Transform.(iceberg.VoidTransform); !dropped {
			source, _ := schema.FindColumnName(field.SourceID())
			o.Partitions = append(o.Partitions, spec.InventoryPartition{Name: field.Name, Column: source, Transform: field.Transform.String()})
		}
	}
	return o, nil
}

// withheldOverview shows what the inventory tells a caller who may not load the table.
func withheldOverview(v *visit, refused error) (overview, error) {
	exactly := func(name string) string { return "(?-i)" + regexp.QuoteMeta(name) + "$" }
	var inventory spec.Inventory
	err := v.get(address("/nilus/v1/"+v.At.Lakehouse+"/inventory", nil, "schema-include", exactly(v.At.Namespace.String()), "table-include", exactly(v.At.Name)), &inventory)
	if err != nil || len(inventory.Namespaces) != 1 || len(inventory.Namespaces[0].Tables) != 1 {
		return overview{}, refused
	}
	listed := inventory.Namespaces[0].Tables[0]
	return overview{Withheld: v.shown(refused), Columns: listedColumns(listed.Columns, ""), Partitions: listed.Partitions}, nil
}

type viewVersion struct {
	ID              int   `json:"version-id"`
	TimestampMS     int64 `json:"timestamp-ms"`
	Representations []struct{ Dialect, SQL string }
}

// CreatedAt is when the version was made.
func (version viewVersion) CreatedAt() time.Time { return time.UnixMilli(version.TimestampMS) }

func loadDefinition(v *visit) (any, error) {
	var reply loadReply
	if err := v.get(v.At.icebergRoute(), &reply); err != nil {
		return nil, err
	}
	view, err := metadata.ParseView(reply.Metadata)
	if err != nil {
		return nil, err
	}
	var history struct{ Versions []viewVersion }
	err = json.Unmarshal(reply.Metadata, &history)
	slices.Reverse(history.Versions)
	return struct {
		*metadata.View
		Columns  []column
		Versions []viewVersion
	}{view, columnsOf(view.Schema().Fields(), "", nil), history.Versions}, err
}
