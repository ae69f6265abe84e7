package reads

import (
	"encoding/binary"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
)

// Cursor is a reader's position, with what is needed to detect that the reader has missed removed
// records. Users see only its text.
type Cursor struct {
	History string
	// Names is a hash of the names of the topics read, and Topics a hash of their IDs. Both are 0
	// in a read of all topics.
	Names, Topics uint32
	Position      api.Position
	// Began is set if the reader started with no state. It does not need the tombstones up to this
	// position, since it never saw what they delete.
	Began api.Position
	// Removals is the log's count of removals as of the last page. None of those removed anything
	// that the reader needs.
	Removals uint64
	// Since is a starting time that the log has not reached yet, in Unix milliseconds.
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
