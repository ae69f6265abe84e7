package log

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// Where keys seldom repeat, a row for each term of each tail is a row for each
// record, and Pebble's cost is in rows, which it rewrites more often as there are
// more. So a tail's rare terms go to buckets, which they share with those that begin
// with the same bits. Their entries are appended to the bucket's row without reading
// it, and Pebble's compactions join the pieces. A level then has a bounded number
// of rows, however many postings it holds.
const (
	// bucketBits gives so many buckets that a Bloom filter still rules out most of the
	// newest files.
	bucketBits = 20
	// bucketRoom is how many entries one tail may add to a bucket. With eraPositions, it
	// bounds a row: to 16 KiB, if records are small and have one term.
	bucketRoom = 2
	// eraPositions is how many positions go by before each bucket starts a new row.
	eraPositions = 1 << 26
	// An entry is the term's low 32 bits, then the position's offset in its era.
	entryBytes = 8
)

func (t term) bucket() uint64 { return uint64(t) >> (64 - bucketBits) }

func (t *Topic) bucketPrefix(term term) []byte {
	return store.Buckets.Key(uint64(t.ID), term.bucket())
}

func eraEnd(p api.Position) api.Position { return p | (eraPositions - 1) }

// appendEntries appends a term's entries. The positions must be of one era.
func appendEntries(dst []byte, term term, positions []api.Position) []byte {
	for _, p := range positions {
		dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, uint32(term)), uint32(p%eraPositions))
	}
	return dst
}

// bucket is a row of span Buckets.
type bucket struct {
	eraStart api.Position
	entries  []byte
}

func readBucket(key, value []byte) bucket {
	if len(value)%entryBytes != 0 {
		store.Corrupt("a bucket of an index is malformed")
	}
	return bucket{lastPosition(key) &^ (eraPositions - 1), value}
}

func (b bucket) all() iter.Seq[[]byte] { return slices.Chunk(b.entries, entryBytes) }

func (b bucket) position(entry []byte) api.Position {
	return b.eraStart + api.Position(binary.BigEndian.Uint32(entry[4:]))
}

// appendPositions appends a term's positions to dst, which is empty, in order.
func (b bucket) appendPositions(dst []api.Position, term term) []api.Position {
	for entry := range b.all() {
		if binary.BigEndian.Uint32(entry) == uint32(term) {
			dst = append(dst, b.position(entry))
		}
	}
	slices.Sort(dst) // Two terms of one tail may have the same entries but for the positions.
	return dst
}
