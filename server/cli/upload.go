package cli

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"tarn/server/cli/internal/screen"
)

const firstPause, longestPause = 250 * time.Millisecond, 15 * time.Second

// uploader posts bodies until the server has answered. Their idempotency keys make that safe.
type uploader struct {
	key      string
	retries  int
	progress bool

	session *session
	cmd     *cobra.Command
	// sent counts the bodies that have been answered.
	sent int
}

func newUploader(cmd *cobra.Command) *uploader {
	u := &uploader{cmd: cmd}
	defineJSON(cmd)
	flags := cmd.Flags()
	flags.StringVar(&u.key, "idempotency-key", "", "a name for this load, under which a repeat within 24 hours writes nothing twice (default: a random one)")
	flags.IntVar(&u.retries, "retries", 8, "how often to send again after no answer, or a fault of the server")
	flags.BoolVar(&u.progress, "progress", isTerminal(os.Stderr), "show a progress bar, as is done on a terminal")
	return u
}

// upload is one request. Its body is the content between a head and a tail.
type upload struct {
	path, contentType string
	head, tail        string
	content           *input
}

// connect comes before the first send.
func (u *uploader) connect() (err error) {
	u.session, err = newSession(u.cmd)
	return err
}

// send posts a request and prints its reply.
func (u *uploader) send(ctx context.Context, up upload) (err error) {
	if u.key == "" {
		u.key = rand.Text()
	}
	// doubt means that something may have been written, so that only the same key is safe to use again.
	doubt := u.sent > 0
	for try, pause := 0, firstPause; ; try, pause = try+1, min(2*pause, longestPause) {
		var reply json.RawMessage
		if reply, err = u.try(ctx, up); err == nil {
			u.sent++
			return u.session.showReport(up.content.name, reply)
		}
		// A server that was never reached is more likely misnamed than restarting.
		if isFinal(err) || !doubt && neverReached(err) {
			break
		}
		if doubt = true; try >= u.retries || ctx.Err() != nil {
			break
		}
		u.session.notes.Line("%s: %v; trying again in %s", up.content.name, err, pause)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return u.explain(fmt.Errorf("%s: %w", up.content.name, err), doubt)
}

// explain adds to an error how to go on, if something may have been written.
func (u *uploader) explain(err error, doubt bool) error {
	if !doubt {
		return err
	}
	return fmt.Errorf("%w\nSome rows may be loaded. To finish without loading any twice, run the same command with --idempotency-key %s", err, u.key)
}

func (u *uploader) try(ctx context.Context, up upload) (reply json.RawMessage, err error) {
	size := up.content.Size()
	var content io.Reader = io.NewSectionReader(up.content, 0, size)
	if u.progress && size > 0 {
		bar := progressbar.NewOptions64(size, progressbar.OptionSetWriter(u.cmd.ErrOrStderr()), progressbar.OptionSetDescription(screen.Clean(up.content.name)),
			progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionOnCompletion(func() { u.cmd.PrintErrln() }))
		defer func() {
			if !bar.IsFinished() {
				_ = bar.Exit() // the load does not depend on its bar
			}
		}()
		content = io.TeeReader(content, bar)
	}
	req, err := u.session.request(ctx, http.MethodPost, up.path, io.MultiReader(strings.NewReader(up.head), content, strings.NewReader(up.tail)))
	if err != nil {
		return nil, err
	}
	req.ContentLength = int64(len(up.head)+len(up.tail)) + size
	req.Header.Set("Content-Type", up.contentType)
	// A refusal then comes before the body has gone out.
	req.Header.Set("Expect", "100-continue")
	key := u.key
	if u.sent > 0 {
		key = fmt.Sprintf("%s/%d", u.key, u.sent+1)
	}
	req.Header.Set("Idempotency-Key", key)
	err = u.session.exchange(req, &reply)
	return reply, err
}

// isFinal reports whether a request was refused for good, with nothing written.
func isFinal(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status < http.StatusInternalServerError && r.status != http.StatusRequestTimeout && r.status != http.StatusTooManyRequests
}

func neverReached(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	failed, ok := errors.AsType[*net.OpError](err)
	return untrusted || ok && failed.Op == "dial"
}
