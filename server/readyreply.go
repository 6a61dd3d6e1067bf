package server

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"tarn/catalog/cache"
	"tarn/catalog/metadata"
)

// readyReplies holds the bodies of table loads as they go over the wire. A table is loaded far more
// often than it changes, and an entity tag covers the whole reply, so none can be stale.
type readyReplies = cache.Cache[replyKey, []byte]

type replyKey struct {
	tag  string
	gzip bool
}

// sendReady answers with the JSON that an entity tag stands for, and builds it only if it is not at hand.
func (r *request) sendReady(tag string, build func() ([][]byte, error)) error {
	accepted := r.Request().Header.Get(echo.HeaderAcceptEncoding)
	// A header with weights is left to the middleware.
	key := replyKey{tag, strings.Contains(accepted, "gzip") && !strings.Contains(accepted, ";")}
	body, ready := r.server.replies.Get(key)
	if !ready {
		parts, err := build()
		if err != nil {
			return err
		}
		if body = bytes.Join(parts, nil); key.gzip {
			body = metadata.Gzip(body)
		}
		r.server.replies.Add(key, body, cap(body))
	}
	if key.gzip {
		r.Response().Header().Set(echo.HeaderContentEncoding, "gzip")
	}
	r.sendJSONParts(body)
	return nil
}

func (r *request) sendJSONParts(parts ...[]byte) {
	w, size := r.Response(), 0
	for _, part := range parts {
		size += len(part)
	}
	w.Header().Set(echo.HeaderContentType, echo.MIMEApplicationJSON)
	w.Header().Set(echo.HeaderContentLength, strconv.Itoa(size))
	r.inOnePiece(func() {
		for _, part := range parts {
			if _, err := w.Write(part); err != nil {
				return // The client has gone.
			}
		}
	})
}
