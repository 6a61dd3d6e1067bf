package console

import (
	"net/url"
	"strconv"

	"tarn/spec"
)

// maxNeighbours is how many names the navigation shows beside the page's own.
const maxNeighbours = 20

// entry is a line of a listing.
type entry struct {
	place
	Figures *Figures
}

func (v *visit) names(query url.Values, skip, limit int) (found []entry, err error) {
	err = v.get(address("/console/names", query, "skip", strconv.Itoa(skip), "limit", strconv.Itoa(limit)), &found)
	return found, err
}

func (v *visit) pageOfNames(query url.Values) ([]entry, error) {
	query.Set("figures", "true")
	found, err := v.names(query, v.skipped(), pageSize+1)
	return pageOf(v, found), err
}

// showNames is the first page, with every table and view, and the search.
func showNames(v *visit) error {
	found, err := v.pageOfNames(url.Values{"q": v.Query["q"]})
	if err != nil {
		return err
	}
	if v.Query.Get("q") != "" {
		return v.show("Search", "names", found)
	}
	return v.show("Tables and views", "names", found)
}

func loadContents(v *visit) (any, error) { return v.pageOfNames(v.At.Query()) }

// branch is the part of the tree that the navigation shows: the way down to a place, and its neighbours.
type branch struct {
	place
	Inside  []*branch
	Current bool
	More    bool
}

func (v *visit) loadTree() error {
	open := v.At
	if open.Name != "" {
		open = open.Parent()
	}
	names, err := v.names(open.Query(), 0, maxNeighbours+1)
	v.Tree = &branch{place: open, Current: v.At.Name == "", More: len(names) > maxNeighbours}
	for _, name := range names[:min(len(names), maxNeighbours)] {
		v.Tree.Inside = append(v.Tree.Inside, &branch{place: name.place, Current: name.Name != "" && name.Name == v.At.Name})
	}
	for v.Tree.Kind() != "lakehouse" {
		v.Tree = &branch{place: v.Tree.Parent(), Inside: []*branch{v.Tree}}
	}
	return err
}

func loadProperties(v *visit) (any, error) {
	route := v.At.icebergRoute()
	if v.At.Kind() == "lakehouse" {
		route = v.At.adminRoute() + "/properties"
	}
	var reply spec.LakehouseProperties
	err := v.get(route, &reply)
	return reply.Properties, err
}

func loadMaintained(v *visit) (any, error) {
	var reply spec.MaintainedTablesResponse
	err := v.list(v.At.adminRoute()+"/maintenance", &reply)
	v.continueAt(reply.NextPageToken)
	return reply, err
}

func loadDropped(v *visit) (any, error) {
	var reply spec.DroppedTablesResponse
	err := v.list(v.At.adminRoute()+"/dropped-tables", &reply)
	v.continueAt(reply.NextPageToken)
	return reply.Tables, err
}
