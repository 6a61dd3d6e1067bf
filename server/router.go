package server

import (
	"errors"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
	"github.com/labstack/echo/v4"

	"tarn/spec"
)

var echoSyntax = strings.NewReplacer("{", ":", "}", "")

func (s *Server) handler() http.Handler {
	compressed, _ := gzhttp.NewWrapper( // The options are constant, and valid.
		gzhttp.CompressionLevel(gzip.BestSpeed), gzhttp.EnableZstd(false),
		gzhttp.ContentTypes([]string{echo.MIMEApplicationJSON, mimeJSONLines, "text/csv", echo.MIMETextHTML, "text/css", "text/javascript"}),
	)
	return compressed(s.withConsole(s.router(routes())))
}

func (s *Server) router(routes []route) http.Handler {
	e := echo.New()
	e.HTTPErrorHandler, e.IPExtractor = s.noRoute, clientAddress(s.settings.TrustedProxies)
	for _, rt := range routes {
		serve := func(c echo.Context) error {
			s.serve(rt, c)
			return nil
		}
		e.Add(rt.method, s.settings.BasePath+echoSyntax.Replace(rt.path), serve)
		if rest, ok := strings.CutPrefix(rt.path, icebergPath); ok {
			e.Add(rt.method, s.settings.BasePath+"/v1"+echoSyntax.Replace(rest), serve)
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Names may hold "/" and "%". Route on the path as it was sent, and decode each part once.
		r.URL.RawPath = rawPath(r)
		e.ServeHTTP(w, r)
	})
}

func rawPath(r *http.Request) string {
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	return r.URL.EscapedPath()
}

// noRoute answers a request that the router could not place.
func (s *Server) noRoute(err error, c echo.Context) {
	s.serve(route{open: true, handle: func(r *request) error {
		if errors.Is(err, echo.ErrMethodNotAllowed) {
			return errMethod.Errorf("%.200s does not take %s, only %s", r.Request().URL.Path, r.Request().Method, c.Response().Header().Get(echo.HeaderAllow))
		}
		return r.errNoRoute()
	}}, c)
}

func (r *request) errNoRoute() error {
	base := r.server.settings.BasePath
	return spec.ErrNotFound.Errorf("there is no route %s %.200s: Iceberg's are under %[3]s/v1/, ingest and inventory under %[3]s/nilus/v1/{lakehouse}/",
		r.Request().Method, r.Request().URL.Path, base)
}
