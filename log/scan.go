package log

import (
	"container/heap"
	"iter"
	"math"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// End is a position beyond every record.
const End = api.Position(math.MaxInt64)

// Range selects the records of one topic in (After, Through] that pass the filters.
type Range struct {
	Topic          *Topic
	After, Through api.Position

	// Windows, if not nil, narrows the range further for each partition.
	Windows []Window
	Key     string
	// A record must have all of Tags and, if there are any, one of Types.
	Tags, Types []string
	// VisitAll makes [Reader.Scan] yield every record of other types, and not just some.
	VisitAll bool
}

// Window is the positions in (After, Through]. The zero Window is empty.
type Window struct{ After, Through api.Position }

// Only returns the windows that select whole partitions of t.
func (t *Topic) Only(partitions ...int) []Window {
	windows := make([]Window, len(t.Partitions))
	for _, p := range partitions {
		if p < len(windows) {
			windows[p].Through = End
		}
	}
	return windows
}

// scanner walks one [Range].
type scanner struct {
	Range
	reverse bool
	chunks  chunkReader
	// terms is the postings of the key or the tags, if the range has any.
	terms postings
	// types is the postings of the range's types. They are opened on first use.
	types postings
	// lists holds each window's partition index. They are opened on first use.
	lists       []*postingList
	openWindows int

	next    api.Position // the first position not yet looked at
	at      api.Position // the current record's position
	matched bool
	record  *encoded.Record // nil if its chunk was released
}

// newScanner returns nil if the counters alone show that the range is empty.
func (r *Reader) newScanner(in Range, reverse bool) *scanner {
	t := in.Topic
	in.After, in.Through = max(in.After, t.RemovedThrough), min(in.Through, t.HighWaterMark)
	if in.Key != "" {
		in.Through = min(in.Through, t.boundsOfKey(in.Key).Last)
	}
	open, partition := 0, 0 // the number of open windows, and the last of them
	if in.Windows != nil {
		hull := Window{After: End}
		for p, w := range in.Windows {
			if w.Through = min(w.Through, t.Partitions[p].Last); max(w.After, in.After) < w.Through {
				hull = Window{min(hull.After, w.After), max(hull.Through, w.Through)}
				open, partition = open+1, p
			}
		}
		in.After, in.Through = max(in.After, hull.After), min(in.Through, hull.Through)
	}
	if in.After >= in.Through {
		return nil
	}

	s := &scanner{Range: in, reverse: reverse, chunks: chunkReader{r: r, topic: t}, openWindows: open, next: in.After + 1}
	if reverse {
		s.next = in.Through
	}
	switch {
	case in.Key != "" && t.IsReadModel():
		s.terms = keyVersions{r.Rows, t.versionPrefix(in.Key)}
	case in.Key != "" && open == 1 && t.Scattered():
		s.terms = r.chainPostings(t, in.Key, partition, in.After)
	case in.Key != "":
		s.terms = r.termPostings(t, keyTerm([]byte(in.Key)), in.After)
	case len(in.Tags) > 0:
		var lists intersection
		for _, tag := range in.Tags {
			lists = append(lists, r.termPostings(t, tagTerm([]byte(tag)), in.After))
		}
		s.terms = lists
	}
	return s
}

func (s *scanner) inRange(p api.Position) bool { return s.After < p && p <= s.Through }

// advance moves to the next record that is in its window and has the key and tags, of any type.
// After a record of another type, it starts from the next record that has one of the types.
//
// The records that it reads on the way depend on the state of the indexes, which differs between
// replicas, so they must not affect any result or budget.
func (s *scanner) advance() bool {
	if s.at != 0 && !s.matched && !s.VisitAll && s.chunks.r.TypesIndexed {
		s.skipOtherTypes()
	}
	for misses := 0; s.inRange(s.next); misses++ {
		if s.terms != nil {
			s.next = s.terms.seek(s.next, s.reverse)
		} else if s.Windows != nil && misses > s.openWindows {
			// Reading the next record is cheaper than a seek in every window's index, so seek
			// only after as many misses as there are windows.
			s.next, misses = s.seekWindows(), 0
		}
		if !s.inRange(s.next) {
			break
		}
		if s.record = s.nearestRecord(); s.record == nil || !s.inRange(s.record.Position) {
			break
		}
		s.at = s.record.Position
		if s.next = s.at + 1; s.reverse {
			s.next = s.at - 1
		}

		if s.Windows != nil {
			if w := s.Windows[s.record.Partition]; s.at <= w.After || s.at > w.Through {
				continue
			}
		}
		if s.terms == nil && len(s.Types) == 0 {
			s.matched = true
			return true
		}
		var f encoded.Fields
		parse(s.record, &f)
		if (s.Key == "" || s.Key == string(f.Key)) && hasTags(&f, s.Tags) {
			s.matched = HasType(&f, s.Types)
			return true
		}
	}
	s.chunks.close()
	return false
}

// nearestRecord returns the first record that the scan meets from s.next on, or nil.
func (s *scanner) nearestRecord() *encoded.Record {
	if s.reverse {
		return s.chunks.atOrBefore(s.next)
	}
	return s.chunks.atOrAfter(s.next)
}

func (s *scanner) seekWindows() (best api.Position) {
	if s.lists == nil {
		s.lists = make([]*postingList, len(s.Windows))
	}
	for p, w := range s.Windows {
		w.Through = min(w.Through, s.Topic.Partitions[p].Last)
		from := max(s.next, w.After+1)
		if s.reverse {
			from = min(s.next, w.Through)
		}
		if from <= w.After || from > w.Through {
			continue
		}
		if s.lists[p] == nil {
			s.lists[p] = s.chunks.r.partitionList(s.Topic, p)
		}
		if found := s.lists[p].seek(from, s.reverse); w.After < found && found <= w.Through {
			best = nearer(best, found, s.reverse)
		}
	}
	return best
}

func hasTags(f *encoded.Fields, tags []string) bool {
next:
	for _, want := range tags {
		for tag := range f.Tags() {
			if string(tag) == want {
				continue next
			}
		}
		return false
	}
	return true
}

// HasType reports whether a record passes a filter of types.
func HasType(f *encoded.Fields, types []string) bool {
	return len(types) == 0 || slices.ContainsFunc(types, func(t string) bool { return t == string(f.Type) })
}

// scannerHeap orders scanners by the position of their current record.
type scannerHeap []*scanner

func (m scannerHeap) Len() int           { return len(m) }
func (m scannerHeap) Less(i, j int) bool { return m[i].at < m[j].at != m[i].reverse }
func (m scannerHeap) Swap(i, j int)      { m[i], m[j] = m[j], m[i] }
func (m *scannerHeap) Push(x any)        { *m = append(*m, x.(*scanner)) }
func (m *scannerHeap) Pop() any          { *m = (*m)[:len(*m)-1]; return nil }

// maxOpenScanners bounds how many chunks a scan over many topics pins when it starts.
const maxOpenScanners = 32

// Scan yields the records of the ranges in position order, and whether each has one of the
// range's types. A record is valid until the next iteration. Some records of other types are
// yielded, so that the caller can bound its work and still say how far it got. They include a
// range's first record, and are the same on every replica. The type index skips the rest.
func (r *Reader) Scan(reverse bool, ranges ...Range) iter.Seq2[*encoded.Record, bool] {
	return func(yield func(*encoded.Record, bool) bool) {
		var m scannerHeap
		defer func() {
			for _, s := range m {
				s.chunks.close()
			}
		}()
		for _, in := range ranges {
			if s := r.newScanner(in, reverse); s != nil && s.advance() {
				if m = append(m, s); len(m) > maxOpenScanners {
					s.chunks.close()
					s.record = nil
				}
			}
		}
		heap.Init(&m)
		for len(m) > 0 {
			s := m[0]
			if s.record == nil {
				s.record = s.chunks.atOrAfter(s.at)
			}
			if !yield(s.record, s.matched) {
				return
			}
			if !s.advance() {
				heap.Pop(&m)
			} else if len(m) > 1 {
				heap.Fix(&m, 0)
			}
		}
	}
}

// Each is a forward [Reader.Scan] that leaves out records of other types.
func (r *Reader) Each(in Range) iter.Seq[*encoded.Record] {
	return func(yield func(*encoded.Record) bool) {
		for rec, matched := range r.Scan(false, in) {
			if matched && !yield(rec) {
				return
			}
		}
	}
}

// First returns a copy of the first record of a range.
func (r *Reader) First(in Range) (encoded.Record, bool) { return r.one(in, false) }

// Last returns a copy of the last record of a range.
func (r *Reader) Last(in Range) (encoded.Record, bool) { return r.one(in, true) }

func (r *Reader) one(in Range, reverse bool) (encoded.Record, bool) {
	for rec, matched := range r.Scan(reverse, in) {
		if matched {
			out := *rec
			out.Body = slices.Clone(rec.Body)
			return out, true
		}
	}
	return encoded.Record{}, false
}

// Oldest returns the position of the oldest record held, or 0.
func (r *Reader) Oldest(t *Topic) api.Position {
	rec, _ := r.First(Range{Topic: t, Through: End})
	return rec.Position
}

// Budget bounds the work of one scan. It counts only records that the topic holds, so every
// replica runs out at the same record.
type Budget int

// NewBudget returns a budget that takes some tens of milliseconds to spend.
func NewBudget() Budget { return 200_000 }

// Spend charges for a record, and reports whether anything is left.
func (b *Budget) Spend(rec *encoded.Record) bool {
	*b -= Budget(1 + rec.Size()/weightBytes)
	return *b > 0
}
