package console

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"tarn/catalog/metadata"
	"tarn/catalog/tabledata"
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
	MetadataLocation, Comment string
	Rows, Files, Bytes        *int64
	UpdatedAt                 time.Time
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
	schema, head := t.Schema(), t.CurrentSnapshot()
	total := func(name string) *int64 {
		if head == nil {
			return new(int64)
		} else if n, known := head.SummaryInt(name); known {
			return &n
		}
		return nil
	}
	o := overview{
		Table: t, MetadataLocation: reply.MetadataLocation, Comment: cmp.Or(t.Properties["comment"], t.Properties["description"]),
		Columns: columnsOf(schema.Fields(), "", schema.IdentifierFieldIDs), UpdatedAt: time.UnixMilli(t.LastUpdatedMS),
		Rows: tabledata.LiveRows(head), Files: total("total-data-files"), Bytes: total("total-files-size"),
	}
	partitioning := t.Spec()
	for _, field := range partitioning.Fields() {
		source, _ := schema.FindColumnName(field.SourceID())
		o.Partitions = append(o.Partitions, spec.InventoryPartition{Name: field.Name, Column: source, Transform: field.Transform.String()})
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

// change is a snapshot, with the lengths of its two bars.
type change struct {
	spec.Snapshot
	Added, Removed string
}

func loadHistory(v *visit) (any, error) {
	var reply spec.SnapshotsResponse
	err := v.list(v.At.adminRoute()+"/snapshots", &reply)
	v.continueAt(reply.NextPageToken)
	known := func(n *int64) int64 { return *cmp.Or(n, new(int64)) }
	var most int64
	for _, s := range reply.Snapshots {
		most = max(most, known(s.RowsAdded), known(s.RowsRemoved))
	}
	var changes []change
	for _, s := range reply.Snapshots {
		changes = append(changes, change{s, percent(known(s.RowsAdded), most), percent(known(s.RowsRemoved), most)})
	}
	return struct {
		spec.SnapshotsResponse
		Changes []change
	}{reply, changes}, err
}

// bar is a range of file sizes.
type bar struct {
	spec.SizeBucket
	Label, Length string
}

func loadHealth(v *visit) (any, error) {
	var reply spec.TableMaintenance
	err := v.get(v.At.adminRoute()+"/maintenance", &reply)
	most := 0
	for _, bucket := range reply.Health.FileSizes {
		most = max(most, bucket.Files)
	}
	var bars []bar
	from := "0"
	for _, bucket := range reply.Health.FileSizes {
		label := from + " or more"
		if bucket.UnderBytes != nil {
			to := size(*bucket.UnderBytes)
			label, from = from+" to "+to, to
		}
		bars = append(bars, bar{bucket, label, percent(int64(bucket.Files), int64(most))})
	}
	return struct {
		spec.TableMaintenance
		Bars []bar
	}{reply, bars}, err
}
