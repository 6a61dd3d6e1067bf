package cli

import (
	"fmt"
	"maps"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"
)

// showList prints an array under --json, and otherwise a table, or a note if there is nothing to list.
func showList[T any](s *session, items []T, none string, header []string, row func(T) []string) error {
	return s.show(append([]T{}, items...), func() {
		if len(items) == 0 {
			s.notes.Line("%s", none)
		} else {
			s.out.Table(header, each(items, row))
		}
	})
}

// eachPage calls take with each page of a listing, until it returns no token.
func eachPage[Page any](s *session, path string, query url.Values, take func(Page) (next string)) error {
	paged := url.Values{"pageToken": {""}}
	maps.Copy(paged, query)
	for {
		var page Page
		if err := s.get(path, paged, &page); err != nil {
			return err
		}
		next := take(page)
		if next == "" {
			return nil
		}
		paged.Set("pageToken", next)
	}
}

// limit is the flag --limit: how many items to show, or 0 for all.
type limit uint32

// defineLimit returns a reader of the flag. Without the flag, only a person at a terminal gets a part: a
// program would take it for the whole.
func defineLimit(cmd *cobra.Command, onTerminal limit, what string) func(*session) limit {
	most := cmd.Flags().Uint32P("limit", "n", 0, fmt.Sprintf("the `NUMBER` of %s to show, or 0 for all (default: %d in a table on a terminal, else all)", what, onTerminal))
	return func(s *session) limit {
		if s.flag("limit") == "" && !s.json && s.flag("format") == "" && isTerminal(cmd.OutOrStdout()) {
			return onTerminal
		}
		return limit(*most)
	}
}

// eachItem calls take with the first items of a listing as they arrive, and has it said if there are more.
func eachItem[Page, T any](s *session, path string, query url.Values, most limit, split func(Page) ([]T, string), take func(T)) error {
	if most > 0 {
		query.Set("pageSize", strconv.Itoa(int(min(most, 999)+1)))
	}
	var taken limit
	return eachPage(s, path, query, func(page Page) string {
		items, next := split(page)
		for _, item := range items {
			if taken++; most > 0 && taken > most {
				s.cut = most
				return ""
			}
			take(item)
		}
		return when(s.out.Err() == nil, next)
	})
}

// firstItems collects what eachItem gives.
func firstItems[Page, T any](s *session, path string, query url.Values, most limit, split func(Page) ([]T, string)) (items []T, err error) {
	err = eachItem(s, path, query, most, split, func(item T) { items = append(items, item) })
	return items, err
}
