package console

import (
	"strconv"
	"strings"

	"tarn/spec"
)

// showNames is the first page, with every table and view, and the search.
func showNames(v *visit) error {
	skip, _ := strconv.Atoi(v.Query.Get("page"))
	var found []place
	route := address("/console/names", nil, "q", v.Query.Get("q"), "skip", strconv.Itoa(skip), "limit", strconv.Itoa(pageSize+1))
	if err := v.get(route, &found); err != nil {
		return err
	}
	if len(found) > pageSize {
		found = found[:pageSize]
		v.continueAt(strconv.Itoa(skip + pageSize))
	}
	if v.Query.Get("q") != "" {
		return v.show("Search", "names", found)
	}
	return v.show("Tables and views", "names", found)
}

// loadContents fills a page from three listings in turn. Its token says which, and where in that.
func loadContents(v *visit) (any, error) {
	routes := []string{address(place{Lakehouse: v.At.Lakehouse}.icebergRoute()+"/namespaces", nil, "parent", v.At.levels())}
	if v.At.Kind() == "namespace" {
		routes = append(routes, v.At.icebergRoute()+"/tables", v.At.icebergRoute()+"/views")
	}
	which, token, _ := strings.Cut(v.Query.Get("page"), ".")
	first, _ := strconv.Atoi(which)
	var found []place
	for i := max(first, 0); i < len(routes) && v.Next == ""; i, token = i+1, "" {
		var listing struct {
			spec.ListNamespacesResponse
			Identifiers []spec.Identifier
		}
		if err := v.get(paged(routes[i], token, max(pageSize-len(found), 1)), &listing); err != nil {
			return nil, err
		}
		for _, namespace := range listing.Namespaces {
			found = append(found, place{Lakehouse: v.At.Lakehouse, Namespace: namespace})
		}
		for _, name := range listing.Identifiers {
			found = append(found, place{v.At.Lakehouse, name.Namespace, name.Name, strings.HasSuffix(routes[i], "/views")})
		}
		if listing.NextPageToken != "" {
			v.continueAt(strconv.Itoa(i) + "." + listing.NextPageToken)
		}
	}
	return found, nil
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
