package log

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/partitions"
)

// TopicID names a topic. It is never reused, though names are.
type TopicID uint64

// Settings is what can be set on a topic.
type Settings struct {
	Kind               api.TopicKind `json:"kind"`
	MaxAge             time.Duration `json:"max_age,omitzero"`
	MaxBytes           int64         `json:"max_bytes,omitzero"`
	UntilConsumed      bool          `json:"until_consumed,omitzero"`
	LocalMaxAge        time.Duration `json:"local_max_age,omitzero"`
	LocalMaxBytes      int64         `json:"local_max_bytes,omitzero"`
	TombstoneRetention time.Duration `json:"tombstone_retention,omitzero"`
	// Owner is the only consumer that may write the topic, if any.
	Owner Owner `json:"projection,omitzero"`
	// LastOwner is the consumer that last had the topic as a table, if any.
	LastOwner Owner `json:"last_projection,omitzero"`
	// Automatic marks a topic that was created because a Kafka client asked about it, and that nobody
	// has declared since. Until its first record, it can still become a table.
	Automatic bool `json:"automatic,omitzero"`
}

// Topic is a topic's settings and counters. Only a [Writer] changes one.
type Topic struct {
	ID   TopicID `json:"id"`
	Name string  `json:"name"`
	Settings
	// Origin is the ID that the topic was first created with. A rebuilt table gets a new ID but
	// keeps its origin.
	Origin TopicID `json:"origin"`
	// Hidden marks a table that is being rebuilt. Its name still refers to the old table.
	Hidden bool `json:"hidden,omitzero"`
	// Replaced is the position at which this topic took its name from a deleted or rebuilt one.
	Replaced api.Position `json:"replaced,omitzero"`
	// Switched is the position at which a hidden table became visible.
	Switched api.Position `json:"switched,omitzero"`

	HighWaterMark api.Position `json:"high_water_mark,omitzero"`
	Records       int64        `json:"records,omitzero"`
	Bytes         int64        `json:"bytes,omitzero"`
	Keys          int64        `json:"keys,omitzero"`
	// NextPartition is where the next record without a key goes.
	NextPartition int `json:"spread,omitzero"`
	// ScatteredFrom is the position of the first record whose writer put it in a partition other
	// than its key's, or 0.
	ScatteredFrom api.Position `json:"scattered_from,omitzero"`

	// RemovedThrough and RemovedTime are the position and time of the last record that retention
	// removed. Its chunk may still be stored.
	RemovedThrough api.Position `json:"removed_through,omitzero"`
	RemovedTime    int64        `json:"removed_time,omitzero"`
	// CompactedThrough is the highest position that compaction has removed as superseded.
	// CompactedBy is the highest position of a record whose predecessor it has removed.
	CompactedThrough api.Position `json:"compacted_through,omitzero"`
	CompactedBy      api.Position `json:"compacted_by,omitzero"`
	// TombstonesThrough is the highest position of a tombstone that was removed while it was its
	// key's latest record.
	TombstonesThrough api.Position `json:"tombstones_through,omitzero"`
	// ErasedThrough is the position of the latest erasure's tombstone. Every erased record is before it.
	ErasedThrough api.Position `json:"erased_through,omitzero"`
	// LastRemoval is the value of [Counters.Removals] when RemovedThrough or TombstonesThrough
	// last moved.
	LastRemoval uint64 `json:"last_removal,omitzero"`
	// TypesAfter is the last position that the type index does not cover yet, or 0.
	TypesAfter api.Position `json:"types_after,omitzero"`
	Cold       Cold         `json:"cold,omitzero"`

	Partitions []Partition `json:"-"`
	tail       *tail
}

// Partition is a partition's counters.
type Partition struct {
	// Last is the position of the last record appended. Count includes removed records.
	Last  api.Position `json:"last,omitzero"`
	Count int64        `json:"count,omitzero"`
	// MaxEventTime is the latest event time among them, in Unix milliseconds.
	MaxEventTime int64 `json:"max_event_time,omitzero"`
	// RemovedThrough is the position of the last removed record that a reader may have needed:
	// one removed by retention or, in a read model, a tombstone.
	RemovedThrough api.Position `json:"removed_through,omitzero"`
	// Erased counts the records that erasures have removed. LastErased is their highest ordinal.
	Erased     int64 `json:"erased,omitzero"`
	LastErased int64 `json:"last_erased,omitzero"`
}

// IsReadModel reports whether the topic keeps the latest record of each key.
func (t *Topic) IsReadModel() bool { return t.Kind == api.ReadModel }

// Appended returns how many records have ever been appended to the topic.
func (t *Topic) Appended() (n int64) {
	for _, p := range t.Partitions {
		n += p.Count
	}
	return n
}

// RemovedSince reports whether retention removed a record whose time is at or after at.
func (t *Topic) RemovedSince(at time.Time) bool {
	return t.RemovedThrough != 0 && !time.UnixMilli(t.RemovedTime).Before(at)
}

// Scattered reports whether any key may be in any partition.
func (t *Topic) Scattered() bool { return t.ScatteredFrom != 0 }

// PartitionOf returns the partition that a key picks. See [Topic.Scattered].
func (t *Topic) PartitionOf(key string) int { return partitions.Of([]byte(key), len(t.Partitions)) }

// boundsOfKey returns Last and RemovedThrough for the partitions that may hold a key.
func (t *Topic) boundsOfKey(key string) Partition {
	if t.Scattered() {
		return Partition{Last: t.HighWaterMark, RemovedThrough: max(t.RemovedThrough, t.TombstonesThrough)}
	}
	return t.Partitions[t.PartitionOf(key)]
}

// chunkSpan returns the span that holds the topic's chunks. A read model's records are removed
// one by one, so they are kept apart from events, whose files are written once.
func (t *Topic) chunkSpan() store.Span {
	if t.IsReadModel() {
		return store.States
	}
	return store.Chunks
}

// key returns the topic's key in a span, followed by the positions.
func (t *Topic) key(span store.Span, positions ...api.Position) []byte {
	key := span.Key(uint64(t.ID))
	for _, p := range positions {
		key = appendPosition(key, p)
	}
	return key
}

func (t *Topic) end(span store.Span) []byte { return span.Key(uint64(t.ID) + 1) }
