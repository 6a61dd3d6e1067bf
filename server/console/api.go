package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"tarn/spec"
)

const (
	adminPath = "/admin/v1"
	// pageSize is the length of every listing.
	pageSize = 100
)

// problem is an error as the API reports it. Its message is fit to show.
type problem spec.ErrorModel

func (p *problem) Error() string { return p.Message }

func refusal(status int, format string, args ...any) error {
	return &problem{Code: status, Message: fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if p, ok := errors.AsType[*problem](err); ok {
		return p.Code
	}
	return http.StatusInternalServerError
}

// request makes a call to the API that comes from where the visit does, and has none of its other headers.
func (v *visit) request(method, route string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(v.r.Context(), method, v.BasePath+route, body)
	if err != nil {
		return nil, err
	}
	if req.Body == nil {
		req.Body = http.NoBody
	}
	req.Host, req.TLS, req.RemoteAddr, req.RequestURI = v.r.Host, v.r.TLS, v.r.RemoteAddr, v.BasePath+route
	req.Header["X-Forwarded-For"] = v.r.Header["X-Forwarded-For"]
	req.Header.Set("Authorization", "Bearer "+v.token)
	return req, nil
}

// call sends a body as JSON, and decodes the reply. Either may be nil.
func (v *visit) call(method, route string, body, into any) error {
	var data []byte
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	req, err := v.request(method, route, bytes.NewReader(data))
	if err != nil {
		return err
	}
	return v.exchange(req, into)
}

func (v *visit) get(route string, into any) error { return v.call(http.MethodGet, route, nil, into) }

func (v *visit) post(route string, body, into any) error {
	return v.call(http.MethodPost, route, body, into)
}

func (v *visit) delete(route string) error { return v.call(http.MethodDelete, route, nil, nil) }

func (v *visit) exchange(req *http.Request, into any) error {
	var r reply
	if err := r.receive(v.API, req); err != nil || into == nil {
		return err
	}
	return json.Unmarshal(r.body.Bytes(), into)
}

// reply keeps what the API answers.
type reply struct {
	header http.Header
	status int
	body   bytes.Buffer
	// limit, if set, is how much of the body is wanted, and cut says that there was more.
	limit int
	cut   bool
}

func (r *reply) Header() http.Header    { return r.header }
func (r *reply) WriteHeader(status int) { r.status = status }
func (r *reply) Flush()                 {}

func (r *reply) Write(data []byte) (int, error) {
	if room := r.limit - r.body.Len(); r.limit > 0 && len(data) > room {
		r.body.Write(data[:room])
		r.cut = true
		return room, context.Canceled // To the route, this is a client that has gone.
	}
	return r.body.Write(data)
}

func (r *reply) receive(api http.Handler, req *http.Request) (err error) {
	defer func() {
		switch cause := recover(); {
		case cause != nil && cause != any(http.ErrAbortHandler):
			panic(cause)
		case cause != nil && !r.cut:
			err = refusal(http.StatusInternalServerError, "the reply broke off; the audit log has the cause under %s", r.header.Get("X-Request-Id"))
		}
	}()
	r.header = http.Header{}
	if api.ServeHTTP(r, req); r.status < http.StatusBadRequest {
		return nil
	}
	return r.failure()
}

// failure returns the error that the body holds.
func (r *reply) failure() error {
	var envelope spec.ErrorResponse
	if err := json.Unmarshal(r.body.Bytes(), &envelope); err != nil {
		return err
	}
	return (*problem)(&envelope.Error)
}

// address adds names and values to a path or page, and leaves out those whose value is empty.
func address(path string, query url.Values, pairs ...string) string {
	if query == nil {
		query = url.Values{}
	}
	for i := 0; i+1 < len(pairs); i += 2 {
		if query.Del(pairs[i]); pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// list gets the page of a listing that the visitor asked for. An empty token must be sent, or some give everything.
func (v *visit) list(route string, into any) error {
	joint := "?"
	if strings.Contains(route, "?") {
		joint = "&"
	}
	return v.get(route+joint+"pageSize="+strconv.Itoa(pageSize)+"&pageToken="+url.QueryEscape(v.Query.Get("page")), into)
}

// continueAt links to the next page, if there is a token for one.
func (v *visit) continueAt(token string) {
	if token != "" {
		v.Next = v.With("page", token)
	}
}

// skipped is how many lines come before the page, in a listing that the console itself cuts into pages.
func (v *visit) skipped() int {
	skip, _ := strconv.ParseUint(v.Query.Get("page"), 10, 30)
	return int(skip)
}

// pageOf returns the visitor's page of such a listing, given all from that page on.
func pageOf[T any](v *visit, rest []T) []T {
	if len(rest) > pageSize {
		v.continueAt(strconv.Itoa(v.skipped() + pageSize))
	}
	return rest[:min(len(rest), pageSize)]
}

// With returns this page's address, with some parameters changed.
func (v *visit) With(pairs ...string) string { return address("./"+v.Page, v.r.URL.Query(), pairs...) }
