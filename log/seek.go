package log

import (
	"iter"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// Before returns the position just before the topic's first record whose time is at or after at.
// If there is no such record, it returns the head.
func (r *Reader) Before(t *Topic, at time.Time) api.Position {
	records := chunkReader{r: r, topic: t}
	defer records.close()
	lo := t.RemovedThrough + 1
	for hi := t.HighWaterMark; lo <= hi; {
		mid := lo + (hi-lo)/2
		if ms, last, ok := records.timeFrom(mid); ok && time.UnixMilli(ms).Before(at) {
			lo = last + 1
		} else {
			hi = mid - 1
		}
	}
	if first := records.atOrAfter(lo); first != nil {
		return first.Position - 1
	}
	return r.Head
}

// Seek returns, for each partition, the position of the first record whose time by the given
// clock is at or after at, or 0.
func (r *Reader) Seek(t *Topic, at time.Time, by api.Clock) []api.Position {
	found := make([]api.Position, len(t.Partitions))
	if by == api.ByEventTime {
		for p := range found {
			found[p] = r.seekEventTime(t, p, at)
		}
		return found
	}
	// The next few records usually cover every partition, and cost less than its index.
	after, missing, budget := r.Before(t, at), len(found), Budget(len(found)*LookupCost)
	for rec := range r.Each(Range{Topic: t, After: after, Through: End}) {
		if after = rec.Position; found[rec.Partition] == 0 {
			found[rec.Partition], missing = rec.Position, missing-1
		}
		if missing == 0 || !budget.Spend(rec) {
			break
		}
	}
	for p := range found {
		if found[p] == 0 {
			rec, _ := r.firstIn(t, p, after)
			found[p] = rec.Position
		}
	}
	return found
}

// SeekIn is [Reader.Seek] for one partition.
func (r *Reader) SeekIn(t *Topic, partition int, at time.Time, by api.Clock) api.Position {
	if by == api.ByEventTime {
		return r.seekEventTime(t, partition, at)
	}
	rec, _ := r.firstIn(t, partition, r.Before(t, at))
	return rec.Position
}

func (r *Reader) firstIn(t *Topic, partition int, after api.Position) (encoded.Record, bool) {
	if t.Partitions[partition].Last <= after {
		return encoded.Record{}, false
	}
	return r.First(Range{Topic: t, After: after, Through: End, Windows: t.Only(partition)})
}

// seekEventTime bisects the partition's index rows by their running maximum. The first row that
// reaches at holds the answer, unless that record has been removed. In that case the search
// continues through the later rows.
func (r *Reader) seekEventTime(t *Topic, partition int, at time.Time) api.Position {
	ms := at.UnixMilli()
	if t.Partitions[partition].Count == 0 || t.Partitions[partition].MaxEventTime < ms {
		return 0
	}
	prefix := t.runPrefix(partition)
	lo := t.RemovedThrough + 1
	for hi := t.tail.after; lo <= hi; {
		mid := lo + (hi-lo)/2
		if key, value, ok := r.Rows.First(appendPosition(prefix, mid), store.PrefixEnd(prefix)); ok && decodeRun(value).maxEventTime < ms {
			lo = lastPosition(key) + 1
		} else {
			hi = mid - 1
		}
	}
	var f encoded.Fields
	for run := range r.runs(t, partition, lo) {
		for i, p := range run.positions {
			if run.eventTimes[i] < ms {
				continue
			}
			rec, held := r.Get(t, p)
			if !held {
				continue
			}
			if parse(&rec, &f); f.EventTime.IsZero() {
				f.EventTime = time.UnixMilli(rec.Time)
			}
			if !f.EventTime.Before(at) { // The index knows only milliseconds.
				return p
			}
		}
	}
	return 0
}

// runs yields a partition's runs, starting with the one that would hold from.
func (r *Reader) runs(t *Topic, partition int, from api.Position) iter.Seq[run] {
	return func(yield func(run) bool) {
		if from <= t.tail.after {
			prefix := t.runPrefix(partition)
			for _, value := range r.Rows.Rows(appendPosition(prefix, from), store.PrefixEnd(prefix)) {
				if !yield(decodeRun(value)) {
					return
				}
			}
		}
		yield(t.tailRun(partition))
	}
}

// Backlog is what a partition holds after some position.
type Backlog struct {
	// Records counts from the first record held to the end, including any later ones that
	// compaction has removed, but none that were erased.
	Records int64
	// First and Time are the position and time of the first record, or 0.
	First api.Position
	Time  int64
}

// Backlog returns what a partition holds after a position.
func (r *Reader) Backlog(t *Topic, partition int, after api.Position) Backlog {
	rec, ok := r.firstIn(t, partition, after)
	if !ok {
		return Backlog{}
	}
	left := r.IndexedBacklog(t, partition, rec.Position-1)
	if left.First != rec.Position {
		store.Corrupt("record %d of topic %q is not in its partition's index", rec.Position, t.Name)
	}
	left.Time = rec.Time
	return left
}

// IndexedBacklog is a cheaper [Reader.Backlog] that reads one index row and no record. It leaves
// Time unset, and First may be a record that compaction has removed.
func (r *Reader) IndexedBacklog(t *Topic, partition int, after api.Position) Backlog {
	from := max(after, t.RemovedThrough) + 1
	for run := range r.runs(t, partition, from) {
		if i, _ := slices.BinarySearch(run.positions, from); i < len(run.positions) {
			return Backlog{Records: t.Partitions[partition].Count - run.ordinal(i) + 1 - r.erasedAfter(t, partition, run.ordinal(i)), First: run.positions[i]}
		}
	}
	return Backlog{}
}
