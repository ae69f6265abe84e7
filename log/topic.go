package log

import (
	"iter"
	"time"

	"github.com/tidwall/btree"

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
	TombstoneRetention time.Duration `json:"tombstone_retention,omitzero"`
	// Projection names the only consumer that may write the topic, if any.
	Projection string `json:"projection,omitzero"`
	// LastProjection names the projection that last had the topic as a table, if any.
	LastProjection string `json:"last_projection,omitzero"`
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
	// LastRemoval is the value of [Counters.Removals] when RemovedThrough or TombstonesThrough
	// last moved.
	LastRemoval uint64 `json:"last_removal,omitzero"`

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

// PartitionOf returns the partition of a key.
func (t *Topic) PartitionOf(key string) int { return partitions.Of([]byte(key), len(t.Partitions)) }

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

// Counters is what the log counts across its topics.
type Counters struct {
	Head api.Position `json:"head"`
	// Removals counts the steps that removed records which a reader may need.
	Removals uint64 `json:"removals,omitzero"`
	// Deletions lists the latest topic deletions, oldest first, so that a read of all topics can
	// tell that it missed records. The first entry also covers all earlier deletions.
	Deletions [8]Deletion `json:"deletions,omitzero"`
}

// Deletion is the removal of a topic whose last record was at Through.
type Deletion struct {
	Removal uint64       `json:"removal,omitzero"`
	Through api.Position `json:"through,omitzero"`
}

// Catalog is the head and the topics at one moment.
type Catalog struct {
	Counters

	topics *btree.Map[TopicID, *Topic]
	names  *btree.Map[string, TopicID]
	// lost and timeCaps are in position order.
	lost     []lostRange
	timeCaps []timeCap
	// tailWeight is the total weight of all tails.
	tailWeight   int
	versionCache *versionCache
}

var countersKey = append(store.Globals.Key(), "log"...)

func topicKey(id TopicID) []byte      { return store.Topics.Key(0, uint64(id)) }
func partitionsKey(id TopicID) []byte { return store.Topics.Key(1, uint64(id)) }

// Load reads the catalog, and rebuilds each topic's tail.
func Load(rows *store.Reader) *Catalog {
	c := &Catalog{topics: new(btree.Map[TopicID, *Topic]), names: new(btree.Map[string, TopicID]), versionCache: new(versionCache)}
	if value, ok := rows.Get(countersKey); ok {
		c.Counters = store.Decode[Counters](value)
	}
	if value, ok := rows.Get(lostKey); ok {
		c.lost = store.Decode[[]lostRange](value)
	}
	if value, ok := rows.Get(timeCapsKey); ok {
		c.timeCaps = store.Decode[[]timeCap](value)
	}
	r := c.Reader(rows)
	for _, value := range rows.Prefixed(store.Topics.Key(0)) {
		t := store.Decode[*Topic](value)
		if t.Partitions = store.LoadPages[Partition](rows, partitionsKey(t.ID)); len(t.Partitions) == 0 {
			store.Corrupt("topic %q has no partitions", t.Name)
		}
		r.loadTail(t)
		c.tailWeight += t.tail.weight
		c.topics.Set(t.ID, t)
		if !t.Hidden {
			c.names.Set(t.Name, t.ID)
		}
	}
	return c
}

// Topic returns the topic with this ID, hidden or not, or nil.
func (c *Catalog) Topic(id TopicID) *Topic {
	t, _ := c.topics.Get(id)
	return t
}

// Named returns the topic with this name, or nil.
func (c *Catalog) Named(name string) *Topic {
	id, _ := c.names.Get(name)
	return c.Topic(id)
}

// Find is like Named, but returns an error if there is no such topic.
func (c *Catalog) Find(name string) (*Topic, *api.Error) {
	if t := c.Named(name); t != nil {
		return t, nil
	}
	err := api.ErrTopicNotFound.Errorf("there is no topic %q; create it first", name)
	err.Topic = name
	return nil, err
}

// Count returns the number of topics that are not hidden.
func (c *Catalog) Count() int { return c.names.Len() }

// Visible yields the topics that are not hidden, by name.
func (c *Catalog) Visible() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		c.names.Scan(func(_ string, id TopicID) bool { return yield(c.Topic(id)) })
	}
}

// All returns every topic, hidden ones too, by ID.
func (c *Catalog) All() []*Topic { return c.topics.Values() }

// Reader reads the records of a catalog's topics.
type Reader struct {
	*Catalog
	Rows *store.Reader
	// open holds a writer's chunks that are not yet in its batch.
	open map[TopicID]*chunkBuilder
}

// Reader returns a reader. Rows must be a snapshot of the store that matches this catalog.
func (c *Catalog) Reader(rows *store.Reader) *Reader { return &Reader{Catalog: c, Rows: rows} }
