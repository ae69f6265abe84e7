package log

import (
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// term is the hash of a key, tag or type. Colliding terms share their postings, which only costs
// reading an extra record.
type term uint64

func keyTerm(key []byte) term { return term(xxhash.Sum64(key)) }
func tagTerm(tag []byte) term { return ^term(xxhash.Sum64(tag)) }

// inPartition returns the term of a key's records in one partition of a scattered topic.
func (t term) inPartition(partition int) term { return t ^ term(partition+1)*0x9e3779b97f4a7c15 }

// tail is the unflushed postings of a topic: those of the records after a position. One writer
// adds to it while readers of earlier catalogs use it, so it may hold positions beyond a
// reader's high-water mark. A flush gives the topic a new tail, and those readers keep the old
// one.
//
// Records that a tail covers are never removed, so a tail that is rebuilt from the chunks after
// a restart equals the one that was lost.
type tail struct {
	after api.Position
	// weight measures the cost of holding and rebuilding the tail. Only the writer reads it.
	weight int

	// previous is the postings of the tail before this one, or nil after a restart. It never
	// changes. Conditions read it, to avoid look-ups in the store.
	previous      *termTable
	previousAfter api.Position

	mu    sync.RWMutex
	terms termTable
	types typeLists
	runs  []*run // by partition
}

// successor returns an empty tail with capacity for as much as t holds.
func (t *tail) successor(after api.Position) *tail {
	next := &tail{after: after, previous: new(t.terms), previousAfter: t.after, runs: make([]*run, len(t.runs))}
	next.terms.reserve(len(t.terms.links))
	for partition, r := range t.runs {
		if r != nil && len(r.positions) > 0 {
			room := len(r.positions) + len(r.positions)/8
			next.runs[partition] = &run{positions: make([]api.Position, 0, room), eventTimes: make([]int64, 0, room)}
		}
	}
	return next
}

// add indexes a record. The caller must hold mu.
func (t *tail) add(topic *Topic, r *encoded.Record, f *encoded.Fields) {
	if !topic.IsReadModel() && len(f.Key) > 0 {
		key := keyTerm(f.Key)
		if t.post(key, r.Position); topic.Scattered() && r.Position >= topic.ScatteredFrom {
			t.post(key.inPartition(r.Partition), r.Position)
		}
	}
	if f.HasTags() {
		for tag := range f.Tags() {
			t.post(tagTerm(tag), r.Position)
		}
	}
	if isNew := t.types.add(f.Type, r.Position); isNew {
		t.weight++
	}
	if missing := r.Partition + 1 - len(t.runs); missing > 0 {
		t.runs = append(t.runs, make([]*run, missing)...)
	}
	own := t.runs[r.Partition]
	if own == nil {
		own = new(run)
		t.runs[r.Partition] = own
	}
	own.positions = append(own.positions, r.Position)
	own.eventTimes = append(own.eventTimes, eventTime(r, f))
	t.weight += 1 + r.Size()/weightBytes
}

// weightBytes is the size of record data that takes as long to scan at start-up as one posting
// takes to rebuild.
const weightBytes = 1024

func (t *tail) post(term term, p api.Position) {
	if t.terms.add(term, p) {
		t.weight++
	}
}

// positions returns a term's positions above after, in order.
func (t *tail) positions(term term, after api.Position) []api.Position {
	t.mu.RLock()
	defer t.mu.RUnlock()
	found := slices.Collect(t.terms.above(term, after))
	slices.Reverse(found)
	return found
}

// noneAfter reports whether memory alone shows that a term has no position above
// after. Anyone but the writer must hold mu.
func (t *tail) noneAfter(term term, after api.Position) bool {
	return !t.terms.anyAbove(term, after) &&
		(after >= t.after || t.previous != nil && after >= t.previousAfter && !t.previous.anyAbove(term, after))
}

// tailRun returns what the tail holds of a partition, as of this catalog.
func (t *Topic) tailRun(partition int) run {
	t.tail.mu.RLock()
	defer t.tail.mu.RUnlock()
	if partition >= len(t.tail.runs) || t.tail.runs[partition] == nil {
		return run{}
	}
	r := t.tail.runs[partition]
	n, _ := slices.BinarySearch(r.positions, t.HighWaterMark+1)
	return run{
		positions: r.positions[:n:n], eventTimes: r.eventTimes[:n:n],
		firstOrdinal: t.Partitions[partition].Count - int64(n) + 1,
	}
}

// eventTime returns a record's event time, or else its append time, in Unix milliseconds.
func eventTime(r *encoded.Record, f *encoded.Fields) int64 {
	if f.EventTime.IsZero() {
		return r.Time
	}
	return f.EventTime.UnixMilli()
}

func (r *Reader) loadTail(t *Topic) {
	t.tail = &tail{after: r.indexProgress(t).IndexedThrough}
	var f encoded.Fields
	for rec := range r.Each(Range{Topic: t, After: t.tail.after, Through: t.HighWaterMark}) {
		parse(rec, &f)
		t.tail.add(t, rec, &f)
	}
}
