package local

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"strings"
	"time"
)

// sweepPause at each folder keeps a sweep from competing with requests.
const sweepPause = 2 * time.Millisecond

// Sweep removes the temporary files that were last written before a time. It goes on past what it
// cannot read or remove, and returns the first such error.
func (s *Store) Sweep(ctx context.Context, before time.Time) (first error) {
	stopped := fs.WalkDir(s.root.FS(), ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), tempPrefix) {
			var info fs.FileInfo
			if info, err = s.root.Lstat(key); err == nil && info.ModTime().Before(before) {
				err = s.root.Remove(key)
				s.prune(path.Dir(key))
			}
		}
		if err == nil && entry.IsDir() {
			time.Sleep(sweepPause)
		}
		if first == nil && err != nil && !missing(err) {
			first = s.wrap("sweep", key, err)
		}
		return ctx.Err()
	})
	return cmp.Or(stopped, first)
}
