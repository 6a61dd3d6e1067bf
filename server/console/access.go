package console

import (
	"cmp"
	"net/url"
	"slices"

	"tarn/spec"
)

func principalRoute(name string) string { return adminPath + "/principals/" + url.QueryEscape(name) }

func showPrincipals(v *visit) error {
	var data struct {
		spec.PrincipalsResponse
		spec.RolesResponse
	}
	if err := v.list(adminPath+"/principals", &data.PrincipalsResponse); err != nil {
		return err
	}
	if err := v.get(adminPath+"/roles", &data.RolesResponse); err != nil {
		return err
	}
	v.continueAt(data.NextPageToken)
	return v.show("Principals", "principals", data)
}

func showPrincipal(v *visit) error {
	var data struct {
		spec.Principal
		spec.KeysResponse
		spec.GrantsResponse
	}
	name := v.Query.Get("name")
	if err := v.get(principalRoute(name), &data.Principal); err != nil {
		return err
	}
	if err := v.get(principalRoute(name)+"/keys", &data.KeysResponse); err != nil {
		return err
	}
	if err := v.list(address(adminPath+"/grants", nil, "principal", name), &data.GrantsResponse); err != nil {
		return err
	}
	v.continueAt(data.NextPageToken)
	return v.show(name, "principal", data)
}

func showGrants(v *visit) error {
	var reply spec.GrantsResponse
	if err := v.list(v.At.filter("/grants", v.pass("principal", "role", "privilege")...), &reply); err != nil {
		return err
	}
	v.continueAt(reply.NextPageToken)
	return v.show("Grants", "grants", reply.Grants)
}

// pass returns some of the page's parameters, as names and values.
func (v *visit) pass(names ...string) (pairs []string) {
	for _, name := range names {
		pairs = append(pairs, name, v.Query.Get(name))
	}
	return pairs
}

type access struct {
	// Grants are those that reach the place, as far as the visitor may see them.
	Grants []spec.Grant
	// Why answers the page's question, unless WhyNot does.
	Why    *spec.Explanation
	WhyNot *problem
}

func loadAccess(v *visit) (any, error) {
	var reply spec.GrantsResponse
	if err := v.get(place{Lakehouse: v.At.Lakehouse}.filter("/grants"), &reply); err != nil {
		return nil, err
	}
	data := access{Grants: slices.DeleteFunc(reply.Grants, func(g spec.Grant) bool {
		return g.Dropped || !named(g.Lakehouse, g.Namespace, g.Table).holds(v.At)
	})}
	question := v.At.filter("/explain", "principal", v.Query.Get("principal"), "privilege", cmp.Or(v.Query.Get("privilege"), "read"))
	if err := v.get(question, &data.Why); err != nil {
		data.WhyNot = v.shown(err)
	}
	return data, nil
}

func showAudit(v *visit) error {
	var reply spec.AuditResponse
	var data struct {
		Entries []spec.AuditEntry
		Problem *problem
	}
	// A filter that is refused stays in its form, to be mended.
	if err := v.list(v.At.filter("/audit", v.pass("principal", "action", "outcome", "since", "until")...), &reply); err != nil && v.IsAdmin() {
		data.Problem = v.shown(err)
	} else if err != nil {
		return err
	}
	data.Entries = reply.Entries
	v.continueAt(reply.NextPageToken)
	return v.show("Audit log", "audit", data)
}
