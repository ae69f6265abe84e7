package log

import (
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// term is the hash of a key or a tag. Terms that collide share their postings,
// which costs a look at the record and nothing more.
type term uint64

func keyTerm(key []byte) term { return term(xxhash.Sum64(key)) }
func tagTerm(tag []byte) term { return ^term(xxhash.Sum64(tag)) }

// tail is the postings of a topic's records after a position. One writer adds to
// it while readers of earlier catalogs use it, so it may run ahead of their topic.
// Writing it out replaces it with a new one, and leaves it to those readers.
//
// Nothing is removed from the stretch that a tail covers, so a tail that is
// rebuilt from the chunks equals the one that was lost.
type tail struct {
	after api.Position
	// weight is the cost of holding and rebuilding it. Only the writer reads it.
	weight int

	mu sync.RWMutex
	// newest holds one more than the index of each term's newest link.
	newest map[term]int32
	links  []link
	runs   map[int]*run
}

// link is one posting, in a chain that runs from newest to oldest.
type link struct {
	position api.Position
	previous int32
}

// add needs mu to be held.
func (t *tail) add(r *wire.Record, f *wire.Fields, indexKey bool) {
	if t.runs == nil {
		t.newest, t.runs = map[term]int32{}, map[int]*run{}
	}
	if indexKey && len(f.Key) > 0 {
		t.post(keyTerm(f.Key), r.Position)
	}
	if f.HasTags() {
		for tag := range f.Tags() {
			t.post(tagTerm(tag), r.Position)
		}
	}
	own := t.runs[r.Partition]
	if own == nil {
		own = new(run)
		t.runs[r.Partition] = own
	}
	own.positions = append(own.positions, r.Position)
	own.eventTimes = append(own.eventTimes, eventTime(r, f))
	t.weight += 1 + len(r.Body)/weightBytes
}

// weightBytes is how many bytes of records take as long to scan at start-up as
// one posting takes to rebuild.
const weightBytes = 1024

func (t *tail) post(term term, p api.Position) {
	previous := t.newest[term]
	if previous != 0 && t.links[previous-1].position == p {
		return // The record repeats a tag.
	}
	t.links = append(t.links, link{p, previous})
	t.newest[term] = int32(len(t.links))
	t.weight++
}

// positions appends a term's positions above after, in order, to dst[:0].
func (t *tail) positions(dst []api.Position, term term, after api.Position) []api.Position {
	t.mu.RLock()
	defer t.mu.RUnlock()
	dst = dst[:0]
	for i := t.newest[term]; i != 0 && t.links[i-1].position > after; i = t.links[i-1].previous {
		dst = append(dst, t.links[i-1].position)
	}
	slices.Reverse(dst)
	return dst
}

// tailRun returns what the tail holds of a partition, as of this catalog.
func (t *Topic) tailRun(partition int) run {
	t.tail.mu.RLock()
	defer t.tail.mu.RUnlock()
	r := t.tail.runs[partition]
	if r == nil {
		return run{}
	}
	n, _ := slices.BinarySearch(r.positions, t.HighWaterMark+1)
	return run{
		positions: r.positions[:n:n], eventTimes: r.eventTimes[:n:n],
		firstOrdinal: t.Partitions[partition].Count - int64(n) + 1,
	}
}

// eventTime returns the time that a seek by event time goes by, rounded down to
// milliseconds.
func eventTime(r *wire.Record, f *wire.Fields) int64 {
	if f.EventTime.IsZero() {
		return r.Time
	}
	return f.EventTime.UnixMilli()
}

func (r *Reader) loadTail(t *Topic) {
	t.tail = &tail{after: r.marks(t).IndexedThrough}
	var f wire.Fields
	for rec := range r.Each(Range{Topic: t, After: t.tail.after, Through: t.HighWaterMark}) {
		parse(rec, &f)
		t.tail.add(rec, &f, !t.IsReadModel())
	}
}
