package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/wire"
	"github.com/logd/logd/log"
)

// There are two kinds of receipt. Both start their keys with a time, so that they
// expire by one range deletion.
//
// A request's receipt holds the whole answer to a command that carried a
// wire.Once, under its deadline. It holds refusals too: otherwise an attempt that
// was delayed could succeed after its retry had been told no.
//
// A key's receipt holds the positions of a commit with an idempotency key, in the
// bucket of its time.

const (
	bucketMillis = int64(api.IdempotencyWindow / time.Millisecond)
	expiryMillis = int64(time.Minute / time.Millisecond)
)

// requestHorizon is longer than any request's receipt is kept. For that long, a jump of
// the clock expires none, since the jump may yet be taken back.
const requestHorizon = 15 * time.Minute

// expireReceipts is called when the clock has moved, either way.
func (s *state) expireReceipts(before int64) {
	if s.Time < before {
		s.batch.DeleteRange(store.RequestReceipts.Key(uint64(s.Time+requestHorizon.Milliseconds())), store.PrefixEnd(store.RequestReceipts.Key()))
	} else if s.Time/expiryMillis != before/expiryMillis {
		s.batch.DeleteRange(store.RequestReceipts.Key(), store.RequestReceipts.Key(uint64(s.Cutoff(requestHorizon)+requestHorizon.Milliseconds())))
	}
	if s.Time/bucketMillis != before/bucketMillis {
		s.batch.DeleteRange(store.KeyReceipts.Key(), store.KeyReceipts.Key(uint64(s.Cutoff(api.IdempotencyWindow)/bucketMillis)))
	}
}

// once runs a command unless it has run before. Token is its deadline and its ID.
func (s *state) once(number byte, token []byte, run func() []byte) []byte {
	key := append(store.RequestReceipts.Key(), token...)
	if prior, ok := s.batch.Get(key); ok {
		if prior[0] != number {
			return refused(api.ErrInvalid.Errorf("the request's ID was used for another operation"))
		}
		return prior[1:]
	}
	if deadline := int64(binary.BigEndian.Uint64(token)); deadline < s.Time {
		err := api.ErrUnavailable.Errorf("the request arrived %v after its deadline, by the cluster's clock", time.Duration(s.Time-deadline)*time.Millisecond)
		err.Now = time.UnixMilli(s.Time).UTC()
		return refused(err)
	}
	s.repeatable = false
	result := run()
	if !s.repeatable {
		s.batch.Set(key, append([]byte{number}, result...))
	}
	return result
}

type keyReceipt struct {
	Time    int64        `json:"time"`
	Content []byte       `json:"content"`
	First   api.Position `json:"first"`
	Last    api.Position `json:"last"`
	// Topics has the origin of each topic that it wrote, by name.
	Topics map[string]log.TopicID `json:"topics,omitzero"`
}

// stands reports whether the receipt's records still have their topics.
func (r keyReceipt) stands(topics *log.Catalog) bool {
	for name, origin := range r.Topics {
		if t := topics.Named(name); t == nil || t.Origin != origin {
			return false
		}
	}
	return true
}

func (r keyReceipt) replayed() api.Committed {
	return api.Committed{First: r.First, Last: r.Last, Replayed: true}
}

func receiptKey(bucket int64, key []byte) []byte {
	sum := sha256.Sum256(key)
	return append(store.KeyReceipts.Key(uint64(bucket)), sum[:20]...)
}

func findReceipt(rows *store.Reader, now int64, key []byte) (keyReceipt, bool) {
	for _, bucket := range [...]int64{now / bucketMillis, now/bucketMillis - 1} {
		if value, ok := rows.Get(receiptKey(bucket, key)); ok {
			r := store.Decode[keyReceipt](value)
			return r, now-r.Time <= bucketMillis
		}
	}
	return keyReceipt{}, false
}

// Receipt returns the result that an idempotency key stands for.
func (v *View) Receipt(key string) (api.Committed, bool) {
	r, ok := findReceipt(v.Rows, v.Time+v.Age.Milliseconds(), []byte(key))
	return r.replayed(), ok && r.stands(v.Catalog)
}

// Answered reports whether a request that carried once has been applied.
func (v *View) Answered(once wire.Once) bool {
	_, ok := v.Rows.Get(appendOnce(store.RequestReceipts.Key(), once))
	return ok
}

func appendOnce(dst []byte, once wire.Once) []byte {
	return append(binary.BigEndian.AppendUint64(dst, uint64(max(once.Deadline.UnixMilli(), 0))), once.ID[:]...)
}

// idempotent runs a commit unless its key is remembered. A retry must not
// conflict with its own first attempt, so this comes before every check.
func (s *state) idempotent(c *wire.ParsedCommit, commit func() (api.Committed, *api.Error)) (api.Committed, *api.Error) {
	if len(c.IdempotencyKey) == 0 {
		return commit()
	}
	sum := sha256.Sum256(c.Content)
	content := sum[:20]
	if prior, ok := findReceipt(s.batch.Reader, s.Time, c.IdempotencyKey); ok {
		if !bytes.Equal(prior.Content, content) || !prior.stands(s.log.Catalog) {
			return api.Committed{}, api.ErrIdempotencyMismatch.Errorf(
				"idempotency key %q was used for other content, or on a topic that has been deleted since; use a new key for a new commit", c.IdempotencyKey)
		}
		return prior.replayed(), nil
	}
	done, err := commit()
	if err == nil {
		receipt := keyReceipt{s.Time, content, done.First, done.Last, map[string]log.TopicID{}}
		for i, r := range c.Records {
			if i == 0 || r.Topic != c.Records[i-1].Topic {
				receipt.Topics[r.Topic] = s.log.Named(r.Topic).Origin
			}
		}
		s.batch.Set(receiptKey(s.Time/bucketMillis, c.IdempotencyKey), store.Encode(receipt))
	}
	return done, err
}
