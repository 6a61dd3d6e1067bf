package console

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"tarn/spec"
)

// A session is one of the API's tokens in a cookie, after the time at which to renew it. It is stored
// nowhere, so every replica knows it, and it ends with its key. The API itself never reads a cookie.
const (
	sessionCookie = "tarn-session"
	// Browsers drop a longer cookie without a word.
	maxSessionBytes = 4000
	maxFormBytes    = 64 << 10
)

// secure may believe any proxy, since a lie can only keep the liar's own cookie from being sent.
func (v *visit) secure() bool {
	return v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("X-Forwarded-Proto"), "https") || strings.HasPrefix(v.r.Header.Get("Origin"), "https://")
}

func (v *visit) setSession(value string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: sessionCookie, Value: value, Path: v.BasePath + "/console/", MaxAge: seconds,
		HttpOnly: true, Secure: v.secure(), SameSite: http.SameSiteLaxMode,
	})
}

// startSession trades a key or a token for a new token, as any client would.
func (v *visit) startSession(credential string) error {
	form := url.Values{"grant_type": {"client_credentials"}, "client_secret": {credential}}
	req, err := v.request(http.MethodPost, "/v1/oauth/tokens", strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	var token spec.TokenResponse
	if err := v.exchange(req, &token); err != nil {
		return err
	}
	if len(token.AccessToken) > maxSessionBytes {
		return refusal(http.StatusBadRequest, "the token is longer than the %d bytes that a cookie holds", maxSessionBytes)
	}
	renewAt := time.Now().Unix() + int64(token.ExpiresIn/4)
	v.setSession(strconv.FormatInt(renewAt, 10)+"~"+token.AccessToken, max(token.ExpiresIn, 1))
	return nil
}

func (v *visit) resumeSession() error {
	cookie, err := v.r.Cookie(sessionCookie)
	if err != nil {
		return refusal(http.StatusUnauthorized, "the session has ended")
	}
	renewAt, token, _ := strings.Cut(cookie.Value, "~")
	v.token = token
	if err := v.get("/console/caller", &v.Me); err != nil {
		if status := statusOf(err); status == http.StatusUnauthorized || status == http.StatusTooManyRequests {
			v.setSession("", -1)
		}
		return err
	}
	if at, _ := strconv.ParseInt(renewAt, 10, 64); time.Now().Unix() >= at {
		return v.startSession(token)
	}
	return nil
}

func (v *visit) signIn() error {
	v.Title = "Sign in"
	if isRead(v.r) {
		return v.render(http.StatusOK, "sign-in")
	}
	form, err := v.form()
	if key := strings.TrimSpace(form.Get("key")); err == nil && key == "" {
		err = refusal(http.StatusBadRequest, "paste a key")
	} else if err == nil {
		err = v.startSession(key)
	}
	if err != nil {
		v.Data = v.shown(err)
		return v.render(statusOf(err), "sign-in")
	}
	// Only one of the console's pages can follow, so that no link leads from here to another site.
	page, query, _ := strings.Cut(v.Query.Get("next"), "?")
	values, err := url.ParseQuery(query)
	if pages[page] == nil || err != nil {
		page, values = "", nil
	}
	v.redirect(address(page, values))
	return nil
}

func (v *visit) form() (url.Values, error) {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if v.r.ParseForm() != nil {
		// The parser's message could quote part of a key.
		return nil, refusal(http.StatusBadRequest, "the form must be URL-encoded, in %d bytes at most", maxFormBytes)
	}
	return v.r.PostForm, nil
}
