package server

import (
	"errors"
	"strings"

	"github.com/labstack/echo/v4"

	"tarn/spec"
)

// credential returns the key or token that came with the request, if any.
func (r *request) credential() string {
	if key := r.Request().Header.Get("apikey"); key != "" {
		return key
	}
	if scheme, token, _ := strings.Cut(r.Request().Header.Get(echo.HeaderAuthorization), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func (r *request) authenticate() error {
	credential := r.credential()
	if credential != "" {
		return r.signIn(credential)
	}
	fault := "the request has no credential"
	if r.Request().Header.Get(echo.HeaderAuthorization) != "" {
		fault = "the Authorization header holds no Bearer credential"
	}
	return spec.ErrNotAuthorized.Errorf(`%s: send the header "apikey: KEY" or "Authorization: Bearer KEY"`, fault)
}

func (r *request) signIn(credential string) error {
	who, err := r.server.directory.Authenticate(r.ctx(), credential)
	if err == nil {
		r.caller.Principal = who
		who.Follow(r.trail)
	}
	return r.concealUnchecked(err)
}

// concealUnchecked keeps a failure to check a credential to the log. It may name the metastore, and nobody has signed in.
func (r *request) concealUnchecked(err error) error {
	if err == nil || errors.Is(err, spec.ErrNotAuthorized) {
		return err
	}
	r.server.log.Error("a credential could not be checked", "request", r.id, "error", err)
	return spec.ErrUnavailable.Errorf("the credential could not be checked; the server's log has the cause under %s", r.id)
}
