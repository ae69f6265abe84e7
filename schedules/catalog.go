package schedules

import (
	"iter"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Totals is what is stored about all of a topic's schedules.
type Totals struct {
	Pending int64 `json:"pending,omitzero"`
	Fired   int64 `json:"fired,omitzero"`
	// Serial counts the schedules that have ever been set.
	Serial uint64 `json:"serial"`
}

// topicState is what memory holds about a topic that has ever had a schedule.
type topicState struct {
	Totals
	// front lists, in order, every pending place below frontEnd. Between batches it is empty only
	// if nothing is pending. It differs between replicas, and affects no answer.
	//
	// Searching the timeline for its first row would step over the deletions that fired and
	// cancelled schedules leave in Pebble. With front, a search starts at frontEnd, and short timers
	// that come and go ahead of the others need none.
	front    []Place
	frontEnd Place
}

// maxFront bounds topicState.front.
const maxFront = 64

// first returns a place that no pending schedule is before.
func (t *topicState) first() Place {
	if len(t.front) > 0 {
		return t.front[0]
	}
	return t.frontEnd
}

func (t *topicState) add(p Place) {
	if t.Pending++; t.Pending == 1 {
		t.frontEnd = p.next()
	}
	if p.compare(t.frontEnd) < 0 {
		i, _ := slices.BinarySearchFunc(t.front, p, Place.compare)
		if t.front = slices.Insert(t.front, i, p); len(t.front) > maxFront {
			t.front, t.frontEnd = t.front[:maxFront], t.front[maxFront]
		}
	}
}

func (t *topicState) remove(p Place) {
	t.Pending--
	if i, found := slices.BinarySearchFunc(t.front, p, Place.compare); found {
		t.front = slices.Delete(t.front, i, i+1)
	}
}

// refill finds the first pending place, if front has run out.
func (t *topicState) refill(rows *store.Reader, topic log.TopicID) {
	if t.Pending == 0 || len(t.front) > 0 {
		return
	}
	it := rows.Iterate(timeline(topic), timeline(topic+1))
	defer it.Close()
	key, found := it.KeyGE(t.frontEnd.Append(timeline(topic)))
	if !found {
		store.Corrupt("topic %d lacks the rows of its %d schedules", topic, t.Pending)
	}
	t.front, t.frontEnd = append(t.front, ReadPlace(key)), ReadPlace(key).next()
}

// Catalog is the schedules at one moment. The rows that its methods are given must be those of
// the same moment.
type Catalog struct {
	topics *btree.Map[log.TopicID, *topicState]
}

// Load reads the catalog.
func Load(rows *store.Reader) *Catalog {
	c := &Catalog{new(btree.Map[log.TopicID, *topicState])}
	for key, value := range rows.Prefixed(store.ScheduleTotals.Key()) {
		topic, t := log.TopicID(store.LastNumber(key)), &topicState{Totals: store.Decode[Totals](value), frontEnd: Start}
		t.refill(rows, topic)
		c.topics.Set(topic, t)
	}
	return c
}

// Totals returns a topic's totals.
func (c *Catalog) Totals(topic log.TopicID) Totals {
	if t, ok := c.topics.Get(topic); ok {
		return t.Totals
	}
	return Totals{}
}

// Describe returns a topic's totals for a report.
func (c *Catalog) Describe(topic log.TopicID) (out api.ScheduleTotals) {
	if t, ok := c.topics.Get(topic); ok {
		if out.Pending, out.Fired = t.Pending, t.Fired; t.Pending > 0 {
			out.Next = time.UnixMilli(t.first().Due).UTC()
		}
	}
	return out
}

// NextDue returns when the earliest schedule of any topic is due, or false if none is pending.
func (c *Catalog) NextDue() (due int64, pending bool) {
	c.topics.Scan(func(_ log.TopicID, t *topicState) bool {
		if t.Pending > 0 && (!pending || t.first().Due < due) {
			due, pending = t.first().Due, true
		}
		return true
	})
	return due, pending
}

// Get returns the pending schedule of a name.
func (c *Catalog) Get(rows *store.Reader, topic log.TopicID, name string) (Pending, bool) {
	place, _, found := lookUpName(rows, topic, name)
	if !found {
		return Pending{}, false
	}
	return pendingAt(rows, topic, place), true
}

func pendingAt(rows *store.Reader, topic log.TopicID, place Place) Pending {
	value, _ := rows.Get(place.Append(timeline(topic)))
	return decodePending(place, value)
}

// List yields a topic's pending schedules from a place on, in the order in which they fire. If key
// is not empty, it yields only those whose record has it. A body is valid for one iteration.
func (c *Catalog) List(rows *store.Reader, topic log.TopicID, key string, from Place) iter.Seq[Pending] {
	return func(yield func(Pending) bool) {
		t, ok := c.topics.Get(topic)
		if !ok || t.Pending == 0 {
			return
		}
		if from.compare(t.first()) < 0 {
			from = t.first()
		}
		prefix := timeline(topic)
		if key != "" {
			prefix = keyRows(topic, []byte(key))
		}
		for row, value := range rows.Rows(from.Append(prefix), store.PrefixEnd(prefix)) {
			if key == "" && !yield(decodePending(ReadPlace(row), value)) || key != "" && !yield(pendingAt(rows, topic, ReadPlace(row))) {
				return
			}
		}
	}
}

// CountKey counts the pending schedules whose record has a key. It reads only their index rows.
func (c *Catalog) CountKey(rows *store.Reader, topic log.TopicID, key string) (n int64) {
	for range rows.Prefixed(keyRows(topic, []byte(key))) {
		n++
	}
	return n
}
