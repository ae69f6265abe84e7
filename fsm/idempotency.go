package fsm

import (
	"bytes"
	"crypto/sha256"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

func keyID(owner string, key []byte) dedupID { return newDedupID('k', owner, key) }

// hasTopics reports whether every topic that the commit wrote still exists, and has not
// been created again.
func (r dedupRow) hasTopics(topics *log.Catalog) bool {
	for name, origin := range r.Topics {
		if t := topics.Named(name); t == nil || t.Origin != origin {
			return false
		}
	}
	return true
}

func (r dedupRow) replayed() api.Committed {
	return api.Committed{First: r.First, Last: r.Last, Replayed: true, Cancelled: r.Cancelled}
}

// IdempotencyResult returns the result of the commit that an owner made with a key.
func (v *View) IdempotencyResult(owner, key string) (api.Committed, bool) {
	age := v.Age.Milliseconds()
	r, ok := v.period.recall(v.Rows, keyID(owner, []byte(key)), v.Cutoff(api.IdempotencyWindow)+age)
	if !ok {
		r, ok = findSharedKey(v.Rows, v.Time+age, []byte(key))
	}
	return r.replayed(), ok && r.hasTopics(v.Catalog)
}

// checkKeyOwner refuses idempotency keys that were proposed under format 1 but arrive
// under format 2. They have no owner, so a retry, which names one, would not find them.
func (s *state) checkKeyOwner(req *command.Commit) *api.Error {
	if !s.Uses(2) || req.Extras.KeyOwner != nil || !req.HasKeys() {
		return nil
	}
	s.repeatable = true
	return api.ErrUnavailable.Errorf("the cluster took up format 2 while the request was on its way; send it again")
}

// idempotent runs a commit unless its key is remembered. This comes before every check, so
// that a retry does not conflict with its own first attempt. Owner is nil in format 1.
func (s *state) idempotent(owner *string, c *encoded.ParsedCommit, commit func() (api.Committed, *api.Error)) (api.Committed, *api.Error) {
	key := c.IdempotencyKey
	if len(key) == 0 {
		return commit()
	}
	compared := c.Content
	if s.Uses(2) { // A retry has another span.
		compared = c.UntracedContent()
	}
	content := hashContent(compared)
	if prior, ok := s.findKey(owner, key); ok {
		// A key from format 1 has the hash of the whole content.
		same := bytes.Equal(prior.Content, content) || bytes.Equal(prior.Content, hashContent(c.Content))
		if !same || !prior.hasTopics(s.log.Catalog) {
			return api.Committed{}, api.ErrIdempotencyMismatch.Errorf(
				"idempotency key %q was used for other content, or on a topic that has been deleted since; use a new key for a new commit", key)
		}
		if s.offsets.wanted {
			s.offsets.list = prior.Offsets
		}
		s.scheduled = prior.Schedules
		return prior.replayed(), nil
	}
	done, err := commit()
	if err != nil {
		return done, err
	}
	r := dedupRow{s.Time, content, done.First, done.Last, map[string]log.TopicID{}, s.offsets.list, done.Cancelled, s.scheduled}
	for i, d := range c.Records {
		if i == 0 || d.Topic != c.Records[i-1].Topic {
			r.Topics[d.Topic] = s.log.Named(d.Topic).Origin
		}
	}
	for i := range c.Schedules {
		r.Topics[c.Schedules[i].Topic] = s.log.Named(c.Schedules[i].Topic).Origin
	}
	if owner == nil {
		s.batch.Set(sharedKey(s.Time/sharedKeyMillis, key), store.Encode(r))
	} else {
		s.remember(keyID(*owner, key), r)
	}
	return done, nil
}

func hashContent(content []byte) []byte {
	sum := sha256.Sum256(content)
	return sum[:20]
}

func (s *state) findKey(owner *string, key []byte) (dedupRow, bool) {
	if owner != nil {
		if r, ok := s.recall(keyID(*owner, key)); ok {
			return r, true
		}
	}
	return findSharedKey(s.batch.Reader, s.Time, key)
}

// In format 1 all callers share one set of keys, stored in buckets by time. Format 2
// writes no such keys, but honours the remaining ones until they expire.
const (
	sharedKeyWindow = 10 * time.Minute
	sharedKeyMillis = int64(sharedKeyWindow / time.Millisecond)
)

func sharedKey(bucket int64, key []byte) []byte {
	sum := sha256.Sum256(key)
	return append(store.KeyReceipts.Key(uint64(bucket)), sum[:20]...)
}

func findSharedKey(rows *store.Reader, now int64, key []byte) (dedupRow, bool) {
	for _, bucket := range [...]int64{now / sharedKeyMillis, now/sharedKeyMillis - 1} {
		if r, ok := store.Lookup[dedupRow](rows, sharedKey(bucket, key)); ok {
			return r, now-r.Time <= sharedKeyMillis
		}
	}
	return dedupRow{}, false
}

func (s *state) expireSharedKeys(before int64) {
	if s.Time/sharedKeyMillis != before/sharedKeyMillis {
		s.batch.DeleteRange(store.KeyReceipts.Key(), store.KeyReceipts.Key(uint64(s.Cutoff(sharedKeyWindow)/sharedKeyMillis)))
	}
}
