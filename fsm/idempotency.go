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

func keyID(owner string, key []byte) recentID { return recentIDOf('k', owner, key) }

// stands reports whether the receipt's records still have their topics.
func (r receipt) stands(topics *log.Catalog) bool {
	for name, origin := range r.Topics {
		if t := topics.Named(name); t == nil || t.Origin != origin {
			return false
		}
	}
	return true
}

func (r receipt) replayed() api.Committed {
	return api.Committed{First: r.First, Last: r.Last, Replayed: true}
}

// Receipt returns the result that an owner's idempotency key stands for.
func (v *View) Receipt(owner, key string) (api.Committed, bool) {
	age := v.Age.Milliseconds()
	r, ok := v.era.recall(v.Rows, keyID(owner, []byte(key)), v.Cutoff(api.IdempotencyWindow)+age)
	if !ok {
		r, ok = findSharedKey(v.Rows, v.Time+age, []byte(key))
	}
	return r.replayed(), ok && r.stands(v.Catalog)
}

// checkOwner refuses keys that were proposed under format 1, and arrive under format 2.
// Their retries name an owner, and would not find them.
func (s *state) checkOwner(req *command.Commit) *api.Error {
	if !s.Uses(2) || req.Extras.KeyOwner != nil || !req.HasKeys() {
		return nil
	}
	s.repeatable = true
	return api.ErrUnavailable.Errorf("the cluster took up format 2 while the request was on its way; send it again")
}

// idempotent runs a commit unless its key is remembered. A retry must not conflict
// with its own first attempt, so this comes before every check. Owner is nil in format 1.
func (s *state) idempotent(owner *string, c *encoded.ParsedCommit, commit func() (api.Committed, *api.Error)) (api.Committed, *api.Error) {
	key := c.IdempotencyKey
	if len(key) == 0 {
		return commit()
	}
	sum := sha256.Sum256(c.Content)
	content := sum[:20]
	if prior, ok := s.findKey(owner, key); ok {
		if !bytes.Equal(prior.Content, content) || !prior.stands(s.log.Catalog) {
			return api.Committed{}, api.ErrIdempotencyMismatch.Errorf(
				"idempotency key %q was used for other content, or on a topic that has been deleted since; use a new key for a new commit", key)
		}
		return prior.replayed(), nil
	}
	done, err := commit()
	if err != nil {
		return done, err
	}
	r := receipt{s.Time, content, done.First, done.Last, map[string]log.TopicID{}}
	for i, d := range c.Records {
		if i == 0 || d.Topic != c.Records[i-1].Topic {
			r.Topics[d.Topic] = s.log.Named(d.Topic).Origin
		}
	}
	if owner == nil {
		s.batch.Set(sharedKey(s.Time/sharedKeyMillis, key), store.Encode(r))
	} else {
		s.remember(keyID(*owner, key), r)
	}
	return done, nil
}

func (s *state) findKey(owner *string, key []byte) (receipt, bool) {
	if owner != nil {
		if r, ok := s.recall(keyID(*owner, key)); ok {
			return r, true
		}
	}
	return findSharedKey(s.batch.Reader, s.Time, key)
}

// In format 1 all callers share their keys, which lie in buckets by time. Format 2 adds
// none, and honours the last of them until they expire.
const (
	sharedKeyWindow = 10 * time.Minute
	sharedKeyMillis = int64(sharedKeyWindow / time.Millisecond)
)

func sharedKey(bucket int64, key []byte) []byte {
	sum := sha256.Sum256(key)
	return append(store.KeyReceipts.Key(uint64(bucket)), sum[:20]...)
}

func findSharedKey(rows *store.Reader, now int64, key []byte) (receipt, bool) {
	for _, bucket := range [...]int64{now / sharedKeyMillis, now/sharedKeyMillis - 1} {
		if value, ok := rows.Get(sharedKey(bucket, key)); ok {
			r := store.Decode[receipt](value)
			return r, now-r.Time <= sharedKeyMillis
		}
	}
	return receipt{}, false
}

func (s *state) expireSharedKeys(before int64) {
	if s.Time/sharedKeyMillis != before/sharedKeyMillis {
		s.batch.DeleteRange(store.KeyReceipts.Key(), store.KeyReceipts.Key(uint64(s.Cutoff(sharedKeyWindow)/sharedKeyMillis)))
	}
}
