package console

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"tarn/spec"
)

const levelSeparator = "\x1f"

// place is a lakehouse, a namespace, or a table or view.
type place struct {
	Lakehouse string
	Namespace spec.Namespace
	Name      string
	View      bool
}

// named returns what a grant, a policy or an audit entry names. They do not tell a view from a table.
func named(lakehouse string, namespace spec.Namespace, table string) place {
	return place{Lakehouse: lakehouse, Namespace: namespace, Name: table}
}

func placeIn(query url.Values) place {
	return place{query.Get("lakehouse"), query["namespace"], cmp.Or(query.Get("view"), query.Get("table")), query.Get("view") != ""}
}

// Kind is also the name of the place's page.
func (p place) Kind() string {
	switch {
	case p.View:
		return "view"
	case p.Name != "":
		return "table"
	case len(p.Namespace) > 0:
		return "namespace"
	}
	return "lakehouse"
}

// Query names the place in one of the console's addresses.
func (p place) Query() url.Values {
	query := url.Values{"lakehouse": {p.Lakehouse}, "namespace": p.Namespace}
	if p.Name != "" {
		query.Set(p.Kind(), p.Name)
	}
	return query
}

// Link returns the address of a page or an action for the place.
func (p place) Link(page string, pairs ...string) string { return address(page, p.Query(), pairs...) }

// URL returns the address of the place's own page.
func (p place) URL(pairs ...string) string { return p.Link(p.Kind(), pairs...) }

// Label is the place's own name, and String its whole name within its lakehouse.
func (p place) Label() string {
	if p.Kind() == "namespace" {
		return p.Namespace[len(p.Namespace)-1]
	}
	return cmp.Or(p.Name, p.Lakehouse)
}

func (p place) String() string {
	if p.Name != "" {
		return p.identifier().String()
	}
	return cmp.Or(p.Namespace.String(), p.Lakehouse)
}

// Parent returns what holds the place. A lakehouse is its own.
func (p place) Parent() place {
	if p.Name == "" && len(p.Namespace) > 0 {
		p.Namespace = p.Namespace[:len(p.Namespace)-1]
	}
	return place{Lakehouse: p.Lakehouse, Namespace: p.Namespace}
}

// Path returns the places that lead to this one.
func (p place) Path() []place {
	if p.Kind() == "lakehouse" {
		return nil
	}
	return append(p.Parent().Path(), p.Parent())
}

func (p place) child(name string) place {
	return place{Lakehouse: p.Lakehouse, Namespace: append(slices.Clip(p.Namespace), name)}
}

// holds reports whether another place is this one, or inside it.
func (p place) holds(other place) bool {
	if p.Name != "" {
		return p.Lakehouse == other.Lakehouse && p.Name == other.Name && slices.Equal(p.Namespace, other.Namespace)
	}
	return p.Lakehouse == other.Lakehouse && len(other.Namespace) >= len(p.Namespace) && slices.Equal(p.Namespace, other.Namespace[:len(p.Namespace)])
}

func (p place) identifier() spec.Identifier {
	return spec.Identifier{Namespace: p.Namespace, Name: p.Name}
}

func (p place) levels() string { return strings.Join(p.Namespace, levelSeparator) }

func (p place) route(prefix string) string {
	route := prefix + url.QueryEscape(p.Lakehouse)
	if p.Kind() != "lakehouse" {
		route += "/namespaces/" + url.QueryEscape(p.levels())
	}
	if p.Name != "" {
		route += "/" + p.Kind() + "s/" + url.QueryEscape(p.Name)
	}
	return route
}

func (p place) icebergRoute() string { return p.route("/v1/") }
func (p place) adminRoute() string   { return p.route(adminPath + "/lakehouses/") }

// segment names a table level by level, so that a dot in a name cannot make it another table.
func (p place) segment() string { return url.QueryEscape(p.levels() + levelSeparator + p.Name) }

func (p place) nilusRoute(verb string) string {
	return "/nilus/v1/" + url.QueryEscape(p.Lakehouse) + "/" + verb + "/" + p.segment()
}

// filter names the place in the query of a route of the admin API.
func (p place) filter(route string, pairs ...string) string {
	return address(adminPath+route, nil, append(pairs, "lakehouse", p.Lakehouse, "namespace", p.levels(), "table", p.Name)...)
}
