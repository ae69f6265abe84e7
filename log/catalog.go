package log

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// Counters is what the log counts across its topics.
type Counters struct {
	Head api.Position `json:"head"`
	// Removals counts the steps that removed records which a reader may need.
	Removals uint64 `json:"removals,omitzero"`
	// Deletions lists the latest topic deletions, oldest first, so that a read of all topics can
	// tell that it missed records. The first entry also covers all earlier deletions.
	Deletions [8]Deletion `json:"deletions,omitzero"`
	// TypesIndexed says that [Writer.StartTypeIndex] has been called.
	TypesIndexed bool `json:"types_indexed,omitzero"`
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
	journal      *counterJournal
	removed      removedSet
}

var countersKey = append(store.Globals.Key(), "log"...)

func topicKey(id TopicID) []byte { return store.Topics.Key(0, uint64(id)) }

func partitionsKey(id TopicID) []byte { return store.Topics.Key(1, uint64(id)) }

// Load reads the catalog, and rebuilds each topic's tail.
func Load(rows *store.Reader) *Catalog {
	c := &Catalog{topics: new(btree.Map[TopicID, *Topic]), names: new(btree.Map[string, TopicID]), versionCache: new(versionCache), removed: removedSet{}}
	c.Counters, _ = store.Lookup[Counters](rows, countersKey)
	c.lost, _ = store.Lookup[[]lostRange](rows, lostKey)
	c.timeCaps, _ = store.Lookup[[]timeCap](rows, timeCapsKey)
	r := c.Reader(rows)
	for _, value := range rows.Prefixed(store.Topics.Key(0)) {
		t := store.Decode[*Topic](value)
		if t.Partitions = store.LoadPages[Partition](rows, partitionsKey(t.ID)); len(t.Partitions) == 0 {
			store.Corrupt("topic %q has no partitions", t.Name)
		}
		c.topics.Set(t.ID, t)
		if !t.Hidden {
			c.names.Set(t.Name, t.ID)
		}
	}
	r.loadJournal()
	for _, t := range c.All() {
		r.loadTail(t)
		c.tailWeight += t.tail.weight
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
	// open holds a writer's chunks that are not yet in its batch. It is nil outside a writer.
	open map[TopicID]*chunkBuilder
	cold *ColdRead
}

// Reader returns a reader. Rows must be a snapshot of the store that matches this catalog.
func (c *Catalog) Reader(rows *store.Reader) *Reader { return &Reader{Catalog: c, Rows: rows} }
