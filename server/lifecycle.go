package server

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
)

// serve takes a request through every step, and answers for whichever fails.
func (s *Server) serve(rt route, c echo.Context) {
	start := time.Now()
	r := &request{Context: c, server: s, route: rt, id: strings.ToLower(rand.Text()[:16])}
	c.Response().Header().Set(echo.HeaderXRequestID, r.id)
	c.Response().Header().Set(echo.HeaderXContentTypeOptions, "nosniff")
	s.metrics.underWay.Inc()
	defer s.metrics.underWay.Dec()
	span := r.beginSpan()
	r.beginTrail()
	err := r.run()
	cutOff := err != nil && c.Response().Committed
	if err != nil {
		r.fail(err)
	}
	r.endTrail(err)
	took := time.Since(start)
	s.metrics.observe(rt, c.Response().Status, took)
	r.logAccess(start.Add(took), took, span, cmp.Or(err, r.refusal))
	r.endSpan(span, err)
	if cutOff {
		s.metrics.cutOff.Inc()
		// The status has gone out. Only a broken connection can say that the body is not whole.
		panic(http.ErrAbortHandler)
	}
}

func (r *request) run() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.server.log.Error("panic", "request", r.id, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("a bug in Tarn stopped the request; the server's log has the details under %s", r.id)
		}
	}()
	if !r.route.open {
		if err := r.throttle(r.authenticate()); err != nil {
			return err
		}
	}
	if err := r.readPath(); err != nil {
		return err
	}
	if r.route.replay != nil {
		return r.withIdempotency()
	}
	return r.route.handle(r)
}
