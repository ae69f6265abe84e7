package archive

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/protocol/encoded"
)

// A log object is its entries and nothing else, so objects merge by concatenation. Each is its
// term as a varint, and its data with a length in front.

// Entry is a committed Raft entry.
type Entry struct {
	Index, Term uint64
	// Data is for entrycodec.Decoder. It is empty for Raft's own entries, which change no state.
	Data []byte
}

func appendEntry(body []byte, e Entry) []byte {
	return encoded.AppendBytes(binary.AppendUvarint(body, e.Term), e.Data)
}

// next returns the link after l's next entry.
func (l Link) next(e Entry) Link {
	var fields [32]byte
	for i, n := range [...]uint64{l.Sum, e.Index, e.Term, xxhash.Sum64(e.Data)} {
		binary.BigEndian.PutUint64(fields[8*i:], n)
	}
	return Link{e.Index, xxhash.Sum64(fields[:])}
}

// ReadEntries returns a log object's entries, once all of them have been checked against its name.
func ReadEntries(ctx context.Context, b bucket.Bucket, o Object) (entries []Entry, _ error) {
	body, err := bucket.ReadAll(ctx, b, o.Key, MaxObjectBytes)
	if err != nil {
		return nil, err
	}
	at, in := o.After, encoded.Decoder{Rest: body}
	for len(in.Rest) > 0 && !in.Bad && at.Index < o.Index {
		e := Entry{Index: at.Index + 1, Term: in.Uint(), Data: in.Bytes()}
		entries, at = append(entries, e), at.next(e)
	}
	if in.Bad || len(in.Rest) > 0 || at != o.Link {
		return nil, fmt.Errorf("read %s: %w", o.Key, bucket.ErrDamaged)
	}
	return entries, nil
}
