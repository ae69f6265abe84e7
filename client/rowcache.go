package client

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
)

// A handler reads one key at a time, and a round trip for each would limit a projection
// to a few thousand records a second. So an instance caches the rows that it has read and
// written. On a miss, it also fetches the keys that the rest of the page is likely to need.
//
// The cache is never invalidated by other writers, and need not be. Each row that a handler
// reads becomes a condition at the position at which it was cached, so a stale row causes
// a conflict.

// maxCacheBytes bounds an instance's cache of one projection's tables.
const maxCacheBytes = 64 << 20

// pageScope is what a transaction knows of the page that it commits.
type pageScope struct {
	tables []string
	lease  string
	cache  *rowCache
	// rest is the page from the current record on.
	rest []runner.Record
	// earlier are the conditions of the lane's previous page, or of the previous attempt
	// at this one.
	earlier []api.Condition
	// replaying is true if the current record has been handled before, so its output has
	// been emitted.
	replaying bool
}

func (p *pageScope) owns(topic string) bool  { return slices.Contains(p.tables, topic) }
func (p *pageScope) drops(topic string) bool { return p.replaying && !p.owns(topic) }

// likelyKeys calls likely with each key that is worth fetching along with one that missed
// the cache.
func (p *pageScope) likelyKeys(missed topicKey, likely func(key string)) {
	// If the missed key contains the current record's key, assume that the table is keyed
	// like the records, perhaps with a prefix or a suffix.
	var f encoded.Fields
	if len(p.rest) > 0 && p.rest[0].Body.Parse(&f) && len(f.Key) > 0 {
		before, after, alike := bytes.Cut([]byte(missed.key), f.Key)
		for i := 1; alike && i < len(p.rest); i++ {
			if p.rest[i].Body.Parse(&f) && len(f.Key) > 0 {
				if key := slices.Concat(before, f.Key, after); validate.Key("key", key) == nil {
					likely(string(key))
				}
			}
		}
	}
	for _, c := range p.earlier {
		if c.Topic == missed.topic && c.Key != "" && p.owns(c.Topic) {
			likely(c.Key)
		}
	}
}

// rowCache holds rows of one generation of a projection's tables.
type rowCache struct {
	history    string
	generation uint64

	mu   sync.Mutex
	rows map[topicKey]row
	// contended holds the keys that have caused conflicts. They are not cached.
	contended map[topicKey]bool
	bytes     int
}

func (c *rowCache) get(key topicKey) (row, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.rows[key]
	return r, ok
}

// reserve counts a new entry, and empties the cache if it is full. The caller holds c.mu.
func (c *rowCache) reserve(bytes int) {
	const overhead = 100
	if c.bytes += bytes + overhead; c.bytes > maxCacheBytes || c.rows == nil {
		c.rows, c.contended, c.bytes = map[topicKey]row{}, map[topicKey]bool{}, bytes+overhead
	}
}

// update caches the rows of a page that was committed, or drops those of one that failed.
func (c *rowCache) update(tx *Tx, result api.Committed, err error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.ErrConflict && refusal.Key != "" {
		c.reserve(len(refusal.Key))
		c.contended[topicKey{refusal.Topic, refusal.Key}] = true
	}
	for key, cell := range tx.cells {
		r := cell.row
		switch {
		case err != nil:
			delete(c.rows, key)
			continue
		case !tx.page.owns(key.topic) || c.contended[key]:
			continue
		case cell.write > 0:
			r = row{tx.writes[cell.write-1].stored, result.Last}
		case cell.read:
			r.asOf = max(r.asOf, result.Last)
		case !cell.loaded:
			continue
		}
		old, had := c.rows[key]
		if had && old.asOf > r.asOf {
			continue
		}
		if had {
			c.bytes += len(r.value) - len(old.value)
		}
		if !had || c.bytes > maxCacheBytes {
			c.reserve(len(key.key) + len(r.value))
		}
		c.rows[key] = r
	}
}
