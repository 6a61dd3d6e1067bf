package console

import (
	"net/url"
	"strconv"

	"tarn/spec"
)

// maxNeighbours is how many names the navigation shows beside the page's own.
const maxNeighbours = 20

func (v *visit) names(query url.Values, skip, limit int) (found []place, more bool, err error) {
	err = v.get(address("/console/names", query, "skip", strconv.Itoa(skip), "limit", strconv.Itoa(limit+1)), &found)
	return found[:min(len(found), limit)], len(found) > limit, err
}

func (v *visit) pageOfNames(query url.Values) ([]place, error) {
	skip, _ := strconv.ParseUint(v.Query.Get("page"), 10, 30)
	found, more, err := v.names(query, int(skip), pageSize)
	if more {
		v.continueAt(strconv.Itoa(int(skip) + pageSize))
	}
	return found, err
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
	names, more, err := v.names(open.Query(), 0, maxNeighbours)
	v.Tree = &branch{place: open, Current: v.At.Name == "", More: more}
	for _, name := range names {
		v.Tree.Inside = append(v.Tree.Inside, &branch{place: name, Current: name.Name != "" && name.Name == v.At.Name})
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
