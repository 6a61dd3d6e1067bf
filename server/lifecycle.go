package server

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/labstack/echo/v4"
)

// serve takes a request through every step, and answers for whichever fails.
func (s *Server) serve(rt route, c echo.Context) {
	start := time.Now()
	r := &request{Context: c, server: s, route: rt, id: newRequestID()}
	c.Response().Header().Set(echo.HeaderXRequestID, r.id)
	c.Response().Header().Set(echo.HeaderXContentTypeOptions, "nosniff")
	defer r.uncork()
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

// newRequestID returns 80 random bits. They need to be unique, not secret.
func newRequestID() string {
	const alphabet = "abcdefghijklmnopqrstuvwxyz234567"
	var id [16]byte
	var bits uint64
	for i := range id {
		if i%8 == 0 {
			bits = rand.Uint64()
		}
		id[i], bits = alphabet[bits%32], bits/32
	}
	return string(id[:])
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
