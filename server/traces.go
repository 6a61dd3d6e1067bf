package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"tarn/server/internal/telemetry"
	"tarn/server/internal/version"
)

func (s *Server) openTraces(ctx context.Context) (err error) {
	if !s.settings.Traces {
		return nil
	}
	if s.traces, err = telemetry.OpenTraces(ctx, version.String(), s.log); err == nil {
		s.closers = append(s.closers, s.traces)
	}
	return err
}

// beginSpan returns nil unless the request is to be traced. The request's context then carries the span to the stores.
func (r *request) beginSpan() trace.Span {
	if r.server.traces == nil || r.route.isProbe() {
		return nil
	}
	traced, span := r.server.traces.Begin(r.Request(), strings.TrimSpace(cmp.Or(r.route.method, "HTTP")+" "+r.route.path))
	r.SetRequest(traced)
	return span
}

// endSpan uses the names of OpenTelemetry's conventions for HTTP servers, by which a 4xx is no error.
func (r *request) endSpan(span trace.Span, err error) {
	if span == nil {
		return
	}
	defer span.End()
	if !span.IsRecording() {
		return
	}
	sent := r.Request()
	span.SetAttributes(
		telemetry.Text("http.request.method", sent.Method), attribute.String("http.route", r.route.path),
		telemetry.Text("url.path", sent.URL.Path), attribute.Int("http.response.status_code", r.Response().Status),
		telemetry.Text("client.address", r.RealIP()), telemetry.Text("user_agent.original", sent.UserAgent()),
		telemetry.Text("user.name", r.principalName()), attribute.String("tarn.request", r.id),
	)
	if err == nil || errors.Is(err, context.Canceled) {
		return
	}
	if model := describe(err); model.Code >= http.StatusInternalServerError {
		span.SetAttributes(attribute.String("error.type", model.Type))
		telemetry.Fail(span, model.Message)
	}
}
