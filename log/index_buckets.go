package log

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// Pebble's write cost grows with the number of rows. When keys seldom repeat, one row per term
// per tail would mean one row per record. So a tail's rare terms go into buckets, each shared by
// the terms that start with the same bits. Entries are appended to a bucket's row without
// reading it, and Pebble's compactions join the pieces. This bounds the number of rows in a
// level, however many postings it holds.
const (
	// bucketBits gives enough buckets for a Bloom filter to rule out most of the newest files.
	bucketBits = 20
	// maxBucketEntries is how many entries one tail may add to a bucket. With eraPositions, it
	// bounds a row to 16 KiB if records are small and have one term.
	maxBucketEntries = 2
	// eraPositions is the length of an era. Each bucket starts a new row in each era.
	eraPositions = 1 << 26
	// An entry is the term's low 32 bits, then the position's offset in its era.
	entryBytes = 8
)

func (t term) bucket() uint64 { return uint64(t) >> (64 - bucketBits) }

func (t *Topic) bucketPrefix(term term) []byte {
	return store.Buckets.Key(uint64(t.ID), term.bucket())
}

func eraEnd(p api.Position) api.Position { return p | (eraPositions - 1) }

// appendEntries appends a term's entries to dst. The positions must all be in one era.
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
	slices.Sort(dst) // Two terms of one tail can share their low bits, and then their entries are out of order.
	return dst
}
