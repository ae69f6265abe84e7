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

// A handler asks for one key at a time, and a round trip for each would hold a
// projection to a few thousand records a second. So an instance remembers the rows
// that it has read and written, and on a miss also fetches the keys that the rest
// of the page is likely to want.
//
// Nothing keeps what it remembers fresh, and nothing needs to: each row that a
// handler reads becomes a condition on the position as of which it was known.

// maxCacheBytes bounds what an instance remembers of a projection's tables.
const maxCacheBytes = 64 << 20

// pageScope is what a transaction knows of the page that it commits.
type pageScope struct {
	tables []string
	lease  string
	cache  *rowCache
	// rest is the page from the record in hand on.
	rest []runner.Record
	// earlier are the conditions of the lane's previous page, or previous try.
	earlier []api.Condition
	// replaying says that the record in hand has had its records emitted.
	replaying bool
}

func (p *pageScope) owns(topic string) bool  { return slices.Contains(p.tables, topic) }
func (p *pageScope) drops(topic string) bool { return p.replaying && !p.owns(topic) }

// likelyKeys names the keys to fetch along with one that was missed.
func (p *pageScope) likelyKeys(missed cellKey, likely func(key string)) {
	// The table seems to be keyed like the records, perhaps with text around the key.
	var f encoded.Fields
	if len(p.rest) > 0 && p.rest[0].Body.Parse(&f) && len(f.Key) > 0 {
		before, after, alike := bytes.Cut([]byte(missed.key), f.Key)
		for i := 1; alike && i < len(p.rest); i++ {
			if p.rest[i].Body.Parse(&f) && len(f.Key) > 0 {
				if key := slices.Concat(before, f.Key, after); validate.Text("key", key, api.MaxKeyBytes) == nil {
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
	rows map[cellKey]row
	// shared holds the keys that have caused conflicts. They are read afresh.
	shared map[cellKey]bool
	bytes  int
}

func (c *rowCache) get(key cellKey) (row, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.rows[key]
	return r, ok
}

// makeRoom accounts for an entry. The caller holds c.mu.
func (c *rowCache) makeRoom(bytes int) {
	const overhead = 100
	if c.bytes += bytes + overhead; c.bytes > maxCacheBytes || c.rows == nil {
		c.rows, c.shared, c.bytes = map[cellKey]row{}, map[cellKey]bool{}, bytes+overhead
	}
}

// learn takes in the outcome of a page's commit.
func (c *rowCache) learn(tx *Tx, result api.Committed, err error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.ErrConflict && refusal.Key != "" {
		c.makeRoom(len(refusal.Key))
		c.shared[cellKey{refusal.Topic, refusal.Key}] = true
	}
	for key, cell := range tx.cells {
		r := cell.row
		switch {
		case err != nil:
			delete(c.rows, key)
			continue
		case !tx.page.owns(key.topic) || c.shared[key]:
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
			c.makeRoom(len(key.key) + len(r.value))
		}
		c.rows[key] = r
	}
}
