package fsm

import (
	"crypto/sha256"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Idempotency keys and CloudEvents are remembered for api.IdempotencyWindow, as rows in
// the key span store.Recent. None is held in memory.
//
// Rows are grouped into periods. A row is written in the current period, and looked up in
// that and the previous one. A period lasts at least the window, so any older period holds
// only expired rows, and is dropped with one range deletion. Periods are counted, not
// derived from the clock, so a jump of the clock hides no row.

// period is the period in which rows are being written. Number is 0 until the first row.
type period struct {
	Number uint64 `json:"number"`
	Began  int64  `json:"began"`
}

// dedupID is the hash that identifies an idempotency key or an event.
type dedupID [20]byte

// newDedupID hashes a kind ('k' for a key, 'e' for an event, 'p' for a producer), an owner and
// the data. No owner contains a zero byte, so that separates the last two.
func newDedupID(kind byte, owner string, data []byte) dedupID {
	h := sha256.New()
	h.Write(append(append([]byte{kind}, owner...), 0))
	h.Write(data)
	return dedupID(h.Sum(nil))
}

func dedupKey(period uint64, id dedupID) []byte { return append(store.Recent.Key(period), id[:]...) }

// dedupRow is the remembered result of a commit, or of one event in it.
type dedupRow struct {
	Time int64 `json:"time"`
	// Content is a hash of the commit.
	Content []byte       `json:"content,omitzero"`
	First   api.Position `json:"first"`
	Last    api.Position `json:"last"`
	// Topics has the origin of each topic that the commit wrote, by name.
	Topics map[string]log.TopicID `json:"topics,omitzero"`
	// Offsets is set if the commit asked for them.
	Offsets   []encoded.BaseOffset    `json:"offsets,omitzero"`
	Cancelled int                     `json:"cancelled,omitzero"`
	Schedules encoded.ScheduleOutcome `json:"schedules,omitzero"`
}

// recall returns a row, and whether it was written at or after since.
func (p period) recall(rows *store.Reader, id dedupID, since int64) (dedupRow, bool) {
	r, ok := lookUpRecent[dedupRow](rows, p, id)
	return r, ok && r.Time >= since
}

// lookUpRecent returns the latest row of an ID, whatever its age.
func lookUpRecent[Row any](rows *store.Reader, p period, id dedupID) (r Row, ok bool) {
	for n := p.Number; !ok && n > 0 && n+1 >= p.Number; n-- {
		r, ok = store.Lookup[Row](rows, dedupKey(n, id))
	}
	return r, ok
}

func (s *state) recall(id dedupID) (dedupRow, bool) {
	return s.Period.recall(s.batch.Reader, id, s.Cutoff(api.IdempotencyWindow))
}

func (s *state) remember(id dedupID, r any) {
	if s.Period.Number == 0 {
		s.Period = period{1, s.Time}
	}
	s.batch.Set(dedupKey(s.Period.Number, id), store.Encode(r))
}

// expireDedupRows starts a new period once the current one is older than the window.
func (s *state) expireDedupRows() {
	if s.Period.Number == 0 {
		return
	}
	s.Period.Began = min(s.Period.Began, s.Time) // The clock may have been corrected.
	if s.Period.Began < s.Cutoff(api.IdempotencyWindow) {
		s.batch.DeletePrefix(store.Recent.Key(s.Period.Number - 1))
		s.Period = period{s.Period.Number + 1, s.Time}
	}
}
