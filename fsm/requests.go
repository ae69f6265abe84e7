package fsm

import (
	"encoding/binary"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// The whole result of a command that carries a request ID is stored, and returned to every
// retry. Refusals are stored too: otherwise a delayed attempt could succeed after its
// retry had been refused. The key starts with the deadline, so one range deletion expires
// many results.

// expiryMillis is how often expired results are deleted.
const expiryMillis = int64(time.Minute / time.Millisecond)

// maxRequestLifetime is how far ahead a request's deadline may be. Clients ask for two
// minutes, and the rest allows for a clock that is fast.
const maxRequestLifetime = 10 * time.Minute

// requestHorizon is longer than any request result is kept. For that long after a jump of
// the clock, no result expires, because the jump may still be corrected.
const requestHorizon = 15 * time.Minute

// expireResults deletes expired request results and idempotency results. It is called when
// the clock has moved in either direction.
func (s *state) expireResults(before int64) {
	if s.Time < before {
		s.batch.DeleteRange(store.RequestReceipts.Key(uint64(s.Time+requestHorizon.Milliseconds())), store.PrefixEnd(store.RequestReceipts.Key()))
	} else if s.Time/expiryMillis != before/expiryMillis {
		s.batch.DeleteRange(store.RequestReceipts.Key(), store.RequestReceipts.Key(uint64(s.Cutoff(requestHorizon)+requestHorizon.Milliseconds())))
	}
	s.expireSharedKeys(before)
	s.expireDedupRows()
}

// runOnce runs a command unless its result is stored. The ID is encoded, deadline first.
func (s *state) runOnce(number byte, id []byte, run func() []byte) []byte {
	key := append(store.RequestReceipts.Key(), id...)
	if prior, ok := s.batch.Get(key); ok {
		if prior[0] != number {
			return refused(api.ErrInvalid.Errorf("the request's ID was used for another operation"))
		}
		return prior[1:]
	}
	if err := s.checkDeadline(int64(binary.BigEndian.Uint64(id))); err != nil {
		err.Now = time.UnixMilli(s.Time).UTC() // The client sets its next deadline by this.
		return refused(err)
	}
	s.repeatable = false
	result := run()
	if !s.repeatable {
		s.batch.Set(key, append([]byte{number}, result...))
	}
	return result
}

func (s *state) checkDeadline(deadline int64) *api.Error {
	switch {
	case deadline < s.Time:
		return api.ErrUnavailable.Errorf("the request arrived %v after its deadline, by the cluster's clock", time.Duration(s.Time-deadline)*time.Millisecond)
	case s.Uses(2) && deadline > s.Time+maxRequestLifetime.Milliseconds():
		return api.ErrUnavailable.Errorf("the request's deadline is more than %v ahead of the cluster's clock; send it with an earlier one", maxRequestLifetime)
	}
	return nil
}

// HasResult reports whether a request with this ID has been applied.
func (v *View) HasResult(id command.RequestID) bool {
	_, ok := v.Rows.Get(appendRequestID(store.RequestReceipts.Key(), id))
	return ok
}

func appendRequestID(dst []byte, id command.RequestID) []byte {
	return append(binary.BigEndian.AppendUint64(dst, uint64(max(id.Deadline.UnixMilli(), 0))), id.ID[:]...)
}
