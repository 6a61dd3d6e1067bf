// Package version tells which build of Tarn this is.
package version

import (
	"cmp"
	"runtime/debug"
)

// release is set by a release build: -ldflags "-X tarn/server/internal/version.release=v1.2.3".
var release string

// String returns the release, else the version that Go stamped into the binary, else "devel".
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return cmp.Or(release, info.Main.Version, "devel")
	}
	return cmp.Or(release, "devel")
}

// Commit returns the commit that the binary was built from, or "" if Go did not record it.
func Commit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value
			}
		}
	}
	return ""
}
