package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"tarn/server/cli/internal/screen"
	"tarn/spec"
)

// refusal is an error that the server sent.
type refusal struct {
	status  int
	kind    spec.Kind
	message string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("%s (HTTP %d)", screen.Clean(reworded(r.message)), r.status)
}

// refusalOf returns the zero refusal for any other error.
func refusalOf(err error) refusal {
	r, _ := errors.AsType[*refusal](err)
	return orZero(r)
}

var (
	noRoute      = regexp.MustCompile(`^there is no route .* are under (\S*)/v1/`)
	adviceOnCurl = regexp.MustCompile(`; [^;]*\bcurl -[^;]*$`)
	memberAsFlag = regexp.MustCompile(`"(alone|restore-schema)":true`)
)

// reworded fits what the server tells the writer of a request to someone who typed a command.
func reworded(message string) string {
	return memberAsFlag.ReplaceAllString(adviceOnCurl.ReplaceAllString(message, ""), "--$1")
}

// refusalIn reads a failed response. A script must not take the 404 of a wrong address to mean that a table is missing.
func (c *client) refusalIn(response *http.Response) error {
	r := &refusal{status: response.StatusCode}
	var envelope spec.ErrorResponse
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&envelope) != nil || envelope.Error.Message == "" {
		r.message = fmt.Sprintf("%s answered %s, but not as Tarn does; check TARN_URL", c.base, http.StatusText(r.status))
		return exitError{r, exitUnavailable}
	}
	match := noRoute.FindStringSubmatch(envelope.Error.Message)
	if match == nil {
		r.kind, r.message = spec.Kind(envelope.Error.Type), envelope.Error.Message
		return r
	}
	asked := response.Request.URL
	if base := asked.Scheme + "://" + asked.Host + match[1]; !strings.EqualFold(base, c.base) {
		r.message = fmt.Sprintf("Tarn's routes are not under %s; try TARN_URL=%s", c.base, base)
	} else {
		r.message = fmt.Sprintf("%s has no route %s; `tarn version --server` shows whether it is older than this program", c.base, asked.Path)
	}
	return exitError{r, exitUnavailable}
}
