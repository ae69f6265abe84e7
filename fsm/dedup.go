package fsm

import (
	"crypto/sha256"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Idempotency keys and CloudEvents are remembered for api.IdempotencyWindow, as rows in
// the span Recent. None is held in memory.
//
// A row is written in the current era, and looked for in that and the one before. An era
// lasts at least the window, so the one before that has only expired rows, and goes in
// one range deletion. Eras are counted, and not taken from the clock, so that a clock
// that jumps hides no row.

// era is the one in which rows are written.
type era struct {
	Number uint64 `json:"number"`
	Began  int64  `json:"began"`
}

// recentID names what is remembered.
type recentID [20]byte

// recentIDOf hashes a kind of thing, whose it is, and the thing. No owner has a zero byte.
func recentIDOf(kind byte, owner string, thing []byte) recentID {
	h := sha256.New()
	h.Write(append(append([]byte{kind}, owner...), 0))
	h.Write(thing)
	return recentID(h.Sum(nil))
}

func recentKey(era uint64, id recentID) []byte { return append(store.Recent.Key(era), id[:]...) }

// receipt is what is remembered of a commit, or of one event in it.
type receipt struct {
	Time int64 `json:"time"`
	// Content is a hash of the commit.
	Content []byte       `json:"content,omitzero"`
	First   api.Position `json:"first"`
	Last    api.Position `json:"last"`
	// Topics has the origin of each topic that the commit wrote, by name.
	Topics map[string]log.TopicID `json:"topics,omitzero"`
}

// recall returns a receipt that was written at or after since.
func (e era) recall(rows *store.Reader, id recentID, since int64) (receipt, bool) {
	for n := e.Number; n > 0 && n+1 >= e.Number; n-- {
		if value, ok := rows.Get(recentKey(n, id)); ok {
			r := store.Decode[receipt](value)
			return r, r.Time >= since
		}
	}
	return receipt{}, false
}

func (s *state) recall(id recentID) (receipt, bool) {
	return s.Era.recall(s.batch.Reader, id, s.Cutoff(api.IdempotencyWindow))
}

func (s *state) remember(id recentID, r receipt) {
	if s.Era.Number == 0 {
		s.Era = era{1, s.Time}
	}
	s.batch.Set(recentKey(s.Era.Number, id), store.Encode(r))
}

func (s *state) expireRecent() {
	if s.Era.Number == 0 {
		return
	}
	s.Era.Began = min(s.Era.Began, s.Time) // The clock may have been corrected.
	if s.Era.Began < s.Cutoff(api.IdempotencyWindow) {
		s.batch.DeletePrefix(store.Recent.Key(s.Era.Number - 1))
		s.Era = era{s.Era.Number + 1, s.Time}
	}
}
