package catalog

import (
	"tarn/catalog/cache"
)

// CacheStats returns the figures of the catalog's caches, by name.
func (c *Catalog) CacheStats() map[string]cache.Stats {
	return map[string]cache.Stats{"metadata": c.documents.cache.Stats(), "credentials": c.vending.issued.Stats()}
}
