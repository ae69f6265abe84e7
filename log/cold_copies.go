package log

import (
	"encoding/binary"
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// A dead letter has a copy of its record, which outlives retention. A command can copy only the stub
// of a cold record, so the leader supplies the body afterwards. Until then the topic lists the copy,
// and retention stops before its record.

// StubCopy is a queue's copy of a stub.
type StubCopy struct {
	Position api.Position
	Consumer uint64
}

// StubCopyKey returns the key of the empty row that lists a copy.
func (t *Topic) StubCopyKey(c StubCopy) []byte {
	return binary.BigEndian.AppendUint64(t.coldKey(copyRows, c.Position), c.Consumer)
}

// StubCopies yields the copies that wait for a body, by position. Some may have been deleted since.
func (r *Reader) StubCopies(t *Topic) iter.Seq[StubCopy] {
	return func(yield func(StubCopy) bool) {
		if t.Cold.Through <= t.RemovedThrough {
			return
		}
		for key := range r.Rows.Rows(t.coldKey(copyRows, t.RemovedThrough+1), t.coldKey(copyRows, End)) {
			if !yield(StubCopy{lastPosition(key[:len(key)-8]), store.LastNumber(key)}) {
				return
			}
		}
	}
}

// RemovableThrough returns the last position that retention may remove for now.
func (r *Reader) RemovableThrough(t *Topic) api.Position {
	for c := range r.StubCopies(t) {
		return c.Position - 1
	}
	return End
}
