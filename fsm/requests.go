package fsm

import (
	"encoding/binary"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// A request's receipt holds the whole answer to a command that carried a command.RequestID.
// It holds refusals too: otherwise an attempt that was delayed could succeed after its
// retry had been told no. Its key starts with its deadline, so that receipts expire by
// one range deletion.

const expiryMillis = int64(time.Minute / time.Millisecond)

// maxOnceLifetime is how far ahead a request's deadline may be. Clients ask for two
// minutes, and the rest is for a clock that is fast.
const maxOnceLifetime = 10 * time.Minute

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
	s.expireSharedKeys(before)
	s.expireRecent()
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
	if err := s.checkDeadline(int64(binary.BigEndian.Uint64(token))); err != nil {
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
	case s.Uses(2) && deadline > s.Time+maxOnceLifetime.Milliseconds():
		return api.ErrUnavailable.Errorf("the request's deadline is more than %v ahead of the cluster's clock; send it with an earlier one", maxOnceLifetime)
	}
	return nil
}

// Answered reports whether a request that carried once has been applied.
func (v *View) Answered(once command.RequestID) bool {
	_, ok := v.Rows.Get(appendOnce(store.RequestReceipts.Key(), once))
	return ok
}

func appendOnce(dst []byte, once command.RequestID) []byte {
	return append(binary.BigEndian.AppendUint64(dst, uint64(max(once.Deadline.UnixMilli(), 0))), once.ID[:]...)
}
