package store

import (
	"bytes"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
)

// Span is the first byte of a key. The values are part of the data format.
//
// Chunks, indexes and mutable state have separate ranges, so that Pebble's compactions of
// one seldom rewrite another. Numbers in keys are 8 bytes, big-endian.
type Span byte

// The key space. Each comment gives the parts of a key after its first byte and, after the
// arrow, the value. The logical hash covers the spans from Chunks upwards.
const (
	// Replication holds what is local to one replica: [Applied], the names of removed
	// members, and the purge marks.
	Replication Span = 0x01

	// CounterJournal: last position of a batch → counters that topics' own rows may lack.
	CounterJournal Span = 0x0f
	// IndexMarks: topic → how far its indexes are written and swept.
	IndexMarks Span = 0x10
	// Postings: topic, term hash, last position → positions.
	Postings Span = 0x11
	// Runs: topic, partition, last position → positions, ordinals, event times.
	Runs Span = 0x12
	// Buckets: topic, start of a term hash, end of an era → terms and positions.
	Buckets Span = 0x13
	// Types: topic, hash of a record type, last position → positions.
	Types Span = 0x14

	// Chunks: topic, last position, time → records of an events topic.
	Chunks Span = 0x20
	// States: topic, position → a chunk of one record of a read model.
	States Span = 0x21

	// Versions: topic, key, inverted position → whether it is a tombstone, size.
	Versions Span = 0x30
	// Superseded: topic, last superseding position → time, and a list of superseded records.
	Superseded Span = 0x31
	// Tombstones: topic, position → as in Superseded, for one tombstone.
	Tombstones Span = 0x32
	// ScheduleTimes: topic, due time, serial → a pending schedule's name and record.
	ScheduleTimes Span = 0x33
	// ScheduleNames: topic, name → the record's key, due time, serial.
	ScheduleNames Span = 0x34
	// ScheduleKeys: topic, the record's key, due time, serial → name.
	ScheduleKeys Span = 0x35
	// Erased: topic, kind of row, … → the record of each erasure, and what conditions and
	// backlogs need to know of the erased records.
	Erased Span = 0x37
	// KeySnapshots: topic, key, a fold's name and version → position and state.
	KeySnapshots Span = 0x36
	// DeadLetters: consumer, 0, position → attempts and error; consumer, 1,
	// position → record.
	DeadLetters Span = 0x38
	// Skipped: consumer, position → error, hash of the record's key.
	Skipped Span = 0x39
	// Unemitted: topic, projection's name, partition, then 0 and a type → a run of
	// positions, or 1 and a position → nothing.
	Unemitted Span = 0x3a
	// Retries: consumer, topic, list, kind of row, … → a queue's jobs that wait for a
	// retry, by position, by due time and by key.
	Retries Span = 0x3b
	// Cold: topic, kind of row, position, … → the catalogue of a topic's segments in the archive,
	// and the work that they wait for.
	Cold Span = 0x3c

	// Globals: a name → the clocks, counters and lineage.
	Globals Span = 0x40
	// Topics: 0, topic → settings and counters; 1, topic, page → partitions.
	Topics Span = 0x41
	// FormerTopics: the name of a deleted topic that had held records → nothing.
	FormerTopics Span = 0x42
	// Consumers: 0, consumer → settings and state; 1, consumer, list, page →
	// checkpoints, leases or instances.
	Consumers Span = 0x43
	// Jobs: consumer, block of positions → a queue's records in flight.
	Jobs Span = 0x44
	// Tokens: 0, name → a bearer token's hash; 1, hash → its name and rights.
	Tokens Span = 0x45
	// ScheduleTotals: topic → how many schedules it has had.
	ScheduleTotals Span = 0x47
	// Emitted: topic, name of a projection that has read it → how far it has read.
	Emitted Span = 0x48
	// Imports: a topic's origin, owner, name of an unfinished import → its progress.
	Imports Span = 0x49
	// Unarchived: entry, position of a tombstone → an erasure that the archive may lack.
	Unarchived Span = 0x4d
	// Erasing: position of a tombstone → an unfinished erasure.
	Erasing Span = 0x4e

	// KeyReceipts: time bucket, hash of an idempotency key → idempotency result. Only
	// format 1 writes it.
	KeyReceipts Span = 0x50
	// RequestReceipts: deadline, request ID → request result.
	RequestReceipts Span = 0x51
	// Recent: era, hash of an idempotency key and its owner, or of a CloudEvent and
	// its topic → time and positions.
	Recent Span = 0x52
)

// Key returns the span's byte followed by the numbers.
func (s Span) Key(numbers ...uint64) []byte {
	key := make([]byte, 1, 1+8*len(numbers)+8)
	key[0] = byte(s)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// LastNumber returns the number that ends key.
func LastNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

// PrefixEnd returns the first key after all those that start with prefix.
func PrefixEnd(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// comparer orders keys bytewise. Its Split leaves the position out of postings,
// buckets and versions, so that Bloom filters answer "is there any row for this term".
var comparer = func() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name = "logd.1"
	c.Split = split
	return &c
}()

func split(key []byte) int {
	const topicEnd = 1 + 8
	if len(key) <= topicEnd {
		return len(key)
	}
	switch Span(key[0]) {
	case Postings, Buckets:
		return min(len(key), topicEnd+8)
	case Versions: // The record's key holds no zero byte, and ends with one.
		if i := bytes.IndexByte(key[topicEnd:], 0); i >= 0 {
			return topicEnd + i + 1
		}
	}
	return len(key)
}
