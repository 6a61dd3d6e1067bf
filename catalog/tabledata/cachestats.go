package tabledata

import (
	"tarn/catalog/cache"
)

// CacheStats returns the figures of the process's caches of manifests, by name.
func CacheStats() map[string]cache.Stats {
	return map[string]cache.Stats{"manifest-lists": listCache.Stats(), "manifests": manifestCache.Stats()}
}
