package reads

import (
	"encoding/binary"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
)

// Cursor is a reader's place, with what it takes to tell whether the reader has
// lost history. Users see only its text.
type Cursor struct {
	History string
	// Names hashes the names of the topics read, and Topics their IDs. Both are 0
	// in a read of all topics.
	Names, Topics uint32
	Position      api.Position
	// Began is set if the reader began with nothing. It has seen no state that the
	// tombstones up to there delete, so it does not need them.
	Began api.Position
	// Removals counts the log's removals as of the last page, none of which cost
	// the reader anything.
	Removals uint64
	// Since, in Unix milliseconds, is a starting time that the log has yet to reach.
	Since   int64
	Reverse bool
}

const cursorVersion = 1

func (c Cursor) String() string {
	b := encoded.AppendBytes(make([]byte, 0, 64), c.History)
	var reverse uint64
	if c.Reverse {
		reverse = 1
	}
	for _, n := range []uint64{uint64(c.Names), uint64(c.Topics), uint64(c.Position), uint64(c.Began), c.Removals, uint64(c.Since), reverse} {
		b = binary.AppendUvarint(b, n)
	}
	return encoded.SealToken(cursorVersion, b)
}

// ParseCursor reads a cursor's text.
func ParseCursor(text string) (Cursor, *api.Error) {
	d := encoded.OpenToken(cursorVersion, text)
	c := Cursor{
		History: string(d.Bytes()), Names: uint32(d.Uint()), Topics: uint32(d.Uint()),
		Position: api.Position(d.Uint()), Began: api.Position(d.Uint()),
		Removals: d.Uint(), Since: int64(d.Uint()), Reverse: d.Uint() != 0,
	}
	if !d.Done() {
		return Cursor{}, validate.Invalid("cursor", "%.80q is not a cursor; pass one from a page or an event, unchanged", text)
	}
	return c, nil
}
