package server

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"tarn/catalog"
	"tarn/server/console"
	"tarn/spec"
)

// withConsole puts the console before the API. The console is a client of a router of its own,
// which has two more routes than the network can reach.
func (s *Server) withConsole(api http.Handler) http.Handler {
	config := console.Config{BasePath: s.settings.BasePath, Log: s.log, API: s.router(append(routes(),
		route{method: get, path: "/console/caller", action: "whoami", handle: consoleCaller},
		route{method: get, path: "/console/names", action: "list-tables", handle: consoleNames},
	))}
	for _, lakehouse := range s.catalog.Lakehouses() {
		config.Lakehouses = append(config.Lakehouses, lakehouse.Name)
	}
	return console.New(config, api)
}

// consoleCaller checks a session. Every page does, so only a failure is worth an audit entry.
func consoleCaller(r *request) error {
	r.trail = nil
	return r.ok(r.caller.Principal.Principal)
}

// consoleNames answers with a page of the names that hold every word of q, in all lakehouses.
// A search is one entry in the audit log, and not three for each namespace.
func consoleNames(r *request) error {
	var query struct {
		Text  string `query:"q"`
		Skip  int    `query:"skip"`
		Limit int    `query:"limit"`
	}
	if err := r.Bind(&query); err != nil {
		return spec.ErrBadRequest.Errorf("skip and limit must be whole numbers")
	}
	s := nameSearch{request: r, words: strings.Fields(strings.ToLower(query.Text)), skip: query.Skip, limit: query.Limit}
	s.quiet.Principal = new(*r.caller.Principal)
	s.quiet.Trail = nil
	for _, lakehouse := range r.server.catalog.Lakehouses() {
		r.trail.Touch(spec.AuditObject{Lakehouse: lakehouse.Name})
		s.offer(foundName{Lakehouse: lakehouse.Name})
		if err := s.walk(lakehouse, nil); err != nil {
			return err
		}
	}
	return r.ok(s.found)
}

type foundName struct {
	Lakehouse string
	Namespace spec.Namespace
	Name      string
	View      bool
}

type nameSearch struct {
	request     *request
	quiet       catalog.Caller
	words       []string
	skip, limit int
	found       []foundName
}

// lacks reports whether a word is missing from the name. The lakehouse's name counts only where the
// word starts with it, or "a" would find all of "default".
func (n foundName) lacks(word string) bool {
	parts := slices.Clip(n.Namespace)
	if n.Name != "" {
		parts = append(parts, n.Name)
	}
	if parts == nil || strings.HasPrefix(word, strings.ToLower(n.Lakehouse)+".") {
		parts = append([]string{n.Lakehouse}, parts...)
	}
	return !strings.Contains(strings.ToLower(strings.Join(parts, ".")), word)
}

// offer takes a name that matches. Without words, that is every table and view.
func (s *nameSearch) offer(name foundName) {
	switch {
	case len(s.found) >= s.limit, len(s.words) == 0 && name.Name == "", slices.ContainsFunc(s.words, name.lacks):
	case s.skip > 0:
		s.skip--
	default:
		s.found = append(s.found, name)
	}
}

func (s *nameSearch) walk(lakehouse *catalog.Lakehouse, namespace spec.Namespace) error {
	for _, kind := range []catalog.Kind{catalog.KindTable, catalog.KindView, catalog.KindNamespace} {
		if len(s.found) >= s.limit || namespace == nil && kind != catalog.KindNamespace {
			continue
		}
		names, _, err := lakehouse.List(s.request.ctx(), s.quiet, kind, namespace, catalog.Page{})
		if errors.Is(err, spec.ErrNoSuchNamespace) {
			return nil // It was dropped after it was listed.
		}
		for i := 0; i < len(names) && err == nil; i++ {
			if kind != catalog.KindNamespace {
				s.offer(foundName{lakehouse.Name, namespace, names[i], kind == catalog.KindView})
				continue
			}
			inner := append(slices.Clip(namespace), names[i])
			s.offer(foundName{Lakehouse: lakehouse.Name, Namespace: inner})
			err = s.walk(lakehouse, inner)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
