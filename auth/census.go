package auth

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"strings"

	"tarn/storage/metastore"
)

// Census is a transaction in which to judge every principal on every table. It holds the grants,
// tags and policies in memory, so that this takes a few reads of the metastore and not millions.
type Census struct {
	metastore.Reader
	// Cohorts hold the enabled principals that any grant reaches. Those of one cohort have the same rights.
	Cohorts [][]*Principal

	held map[string][]metastore.Entry // by family
	// named has the subjects of each object's grants and policies, and "" if it has tags.
	named map[string]map[Subject]bool
}

// TakeCensus reads the principals and what bears on them. It leaves it to its caller to authorize that.
func TakeCensus(tx metastore.Reader) (*Census, error) {
	c := &Census{Reader: tx, held: map[string][]metastore.Entry{}, named: map[string]map[Subject]bool{}}
	for _, family := range []string{string(objectGrants), string(objectPolicies), string(subjectPolicies), string(taggings), string(governed)} {
		entries := []metastore.Entry{}
		for entry, err := range tx.Scan(family, "") {
			if err != nil {
				return nil, err
			}
			entries = append(entries, metastore.Entry{Key: entry.Key, Value: bytes.Clone(entry.Value)})
		}
		c.held[family] = entries
	}
	granted, grantsErr := objectGrants.All(c)
	ruled, policiesErr := objectPolicies.All(c)
	tagged, taggingsErr := taggings.Names(c)
	everyone, err := principals.All(tx)
	inUse := map[Subject]bool{rolePrefix + AdminRole: true}
	name := func(object string, subject Subject) {
		if c.named[object] == nil {
			c.named[object] = map[Subject]bool{}
		}
		c.named[object][subject], inUse[subject] = true, true
	}
	for _, g := range granted {
		name(g.Object, g.Subject)
	}
	for _, p := range ruled {
		name(p.Object, p.Subject)
	}
	for _, object := range tagged {
		name(object, "")
	}
	c.group(everyone, inUse)
	return c, errors.Join(err, grantsErr, policiesErr, taggingsErr)
}

func (c *Census) group(everyone []*Principal, inUse map[Subject]bool) {
	cohorts := map[string]int{}
	for _, p := range everyone {
		p.addClaimedRoles()
		subjects := slices.DeleteFunc(p.subjects(), func(s string) bool { return !inUse[Subject(s)] })
		if p.Disabled || len(subjects) == 0 {
			continue
		}
		key := strings.Join(subjects, "\x00")
		if _, known := cohorts[key]; !known {
			cohorts[key], c.Cohorts = len(c.Cohorts), append(c.Cohorts, nil)
		}
		c.Cohorts[cohorts[key]] = append(c.Cohorts[cohorts[key]], p)
	}
}

// SetsApart reports whether an object has tags, or a grant or policy of its own for a principal.
func (c *Census) SetsApart(object string, who *Principal) bool {
	named := c.named[object]
	return named != nil && (named[""] || slices.ContainsFunc(who.subjects(), func(s string) bool { return named[Subject(s)] }))
}

// from returns the entries in memory from a key on, and whether the key's family is there.
func (c *Census) from(key string) ([]metastore.Entry, bool) {
	family, _, _ := strings.Cut(key, "\x00")
	entries, held := c.held[family]
	i, _ := slices.BinarySearchFunc(entries, key, func(e metastore.Entry, key string) int { return strings.Compare(e.Key, key) })
	return entries[i:], held
}

// Get implements metastore.Reader.
func (c *Census) Get(key string) ([]byte, error) {
	switch entries, held := c.from(key); {
	case !held:
		return c.Reader.Get(key)
	case len(entries) > 0 && entries[0].Key == key:
		return entries[0].Value, nil
	}
	return nil, nil
}

// Scan implements metastore.Reader.
func (c *Census) Scan(prefix, from string) iter.Seq2[metastore.Entry, error] {
	entries, held := c.from(prefix + from)
	if !held {
		return c.Reader.Scan(prefix, from)
	}
	return func(yield func(metastore.Entry, error) bool) {
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Key, prefix) || !yield(entry, nil) {
				return
			}
		}
	}
}
