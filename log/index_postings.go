package log

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// postings is an index of positions. It may include positions whose records are gone.
type postings interface {
	// seek returns the nearest position at or after p (at or before, if reverse), or 0.
	seek(p api.Position, reverse bool) api.Position
}

// postingList is the postings of one term or partition in one span: first its stored rows, then
// its tail.
type postingList struct {
	rows   *store.Reader
	prefix []byte
	// term selects this list's entries from a shared bucket.
	term term
	// The rows hold the positions through indexed, and tail those after.
	indexed api.Position
	tail    []api.Position

	// row caches the last row read. It holds all the list's positions in [from, through].
	row           []api.Position
	from, through api.Position
}

// termPostings is the postings of a key or tag after a position. They are split between the
// term's own rows and its shared bucket.
type termPostings struct {
	own, shared postingList
	after       api.Position
}

func (r *Reader) termPostings(t *Topic, term term, after api.Position) postings {
	return &termPostings{
		own:    postingList{rows: r.Rows, prefix: t.termPrefix(term), indexed: t.tail.after, tail: t.tail.positions(term, after)},
		shared: postingList{rows: r.Rows, prefix: t.bucketPrefix(term), indexed: t.tail.after, term: term},
		after:  after,
	}
}

// seek searches the bucket only up to the nearest position in the term's own rows.
func (l *termPostings) seek(p api.Position, reverse bool) api.Position {
	if reverse {
		own := l.own.seekBack(p, l.after)
		return max(own, l.shared.seekBack(p, max(own, l.after)))
	}
	own := l.own.seekForward(p, End)
	return nearer(own, l.shared.seekForward(p, cmp.Or(own, End)), false)
}

// chainPostings is the postings of a key in one partition of a scattered topic.
type chainPostings struct {
	// early is the key's postings, which count only before scatteredFrom. It is nil unless the key
	// picks the partition.
	early, late   postings
	scatteredFrom api.Position
}

func (r *Reader) chainPostings(t *Topic, key string, partition int, after api.Position) postings {
	term := keyTerm([]byte(key))
	l := &chainPostings{late: r.termPostings(t, term.inPartition(partition), after), scatteredFrom: t.ScatteredFrom}
	if after < t.ScatteredFrom && partition == t.PartitionOf(key) {
		l.early = r.termPostings(t, term, after)
	}
	return l
}

func (l *chainPostings) seek(p api.Position, reverse bool) api.Position {
	if !reverse && l.early != nil && p < l.scatteredFrom {
		if found := l.early.seek(p, false); found != 0 && found < l.scatteredFrom {
			return found
		}
	}
	found := l.late.seek(p, reverse)
	if reverse && l.early != nil && found < l.scatteredFrom {
		return l.early.seek(min(p, l.scatteredFrom-1), true)
	}
	return found
}

func (r *Reader) partitionList(t *Topic, partition int) *postingList {
	return &postingList{rows: r.Rows, prefix: t.runPrefix(partition), indexed: t.tail.after, tail: t.tailRun(partition).positions}
}

func nearest(positions []api.Position, p api.Position, reverse bool) api.Position {
	i, exact := slices.BinarySearch(positions, p)
	if reverse && !exact {
		i--
	}
	if i < 0 || i == len(positions) {
		return 0
	}
	return positions[i]
}

func (l *postingList) seek(p api.Position, reverse bool) api.Position {
	if reverse {
		return l.seekBack(p, 0)
	}
	return l.seekForward(p, End)
}

// seekForward returns the first position at or after p, or 0. A result at or above limit is
// unreliable.
func (l *postingList) seekForward(p, limit api.Position) api.Position {
	p = max(p, 1)
	for at := p; at <= l.indexed && at < limit; at = l.through + 1 {
		if at < l.from || at > l.through {
			l.loadFrom(at)
			l.from = p // The skipped rows had no match, so the cached range starts at p.
		}
		if found := nearest(l.row, at, false); found != 0 {
			return found
		}
	}
	return nearest(l.tail, p, false)
}

// seekBack returns the last position at or before p, or 0. A result at or below limit is
// unreliable.
func (l *postingList) seekBack(p, limit api.Position) api.Position {
	found := nearest(l.tail, p, true)
	p = min(p, l.indexed)
	for at := p; found == 0 && at > limit; at = l.from - 1 {
		if at < l.from || at > l.through {
			l.loadBack(at)
			l.through = max(l.through, p)
		}
		found = nearest(l.row, at, true)
	}
	return found
}

// loadFrom loads the row that would hold p.
func (l *postingList) loadFrom(p api.Position) {
	var last api.Position
	if key := appendPosition(l.prefix, p); store.Span(key[0]) == store.Runs || store.Span(key[0]) == store.Types {
		last = l.load(l.rows.First(key, store.PrefixEnd(l.prefix)))
	} else {
		last = l.load(l.rows.FirstOfTerm(key))
	}
	if l.from, l.through = p, min(last, l.indexed); last == 0 {
		l.through = l.indexed
	}
}

// loadBack loads the row that would hold p, or the previous row if that one has nothing at or
// before p.
func (l *postingList) loadBack(p api.Position) {
	if l.loadFrom(p); len(l.row) == 0 || p < l.row[0] {
		last := l.load(l.rows.Last(l.prefix, appendPosition(l.prefix, p)))
		l.from, l.through = max(last, 1), p
	}
	if len(l.row) > 0 {
		l.from = l.row[0]
	}
}

// load decodes a row and returns the position at the end of its key, or 0 if there is no row.
// The row's positions are at or below that position, and those of later rows are above it.
func (l *postingList) load(key, value []byte, found bool) api.Position {
	switch l.row = l.row[:0]; {
	case !found:
		return 0
	case store.Span(key[0]) == store.Buckets:
		l.row = readBucket(key, value).appendPositions(l.row, l.term)
	default:
		l.row = readPositions(l.row, &encoded.Decoder{Rest: value})
	}
	return lastPosition(key)
}

// nearer returns whichever position a scan reaches first, ignoring 0.
func nearer(a, b api.Position, reverse bool) api.Position {
	if a == 0 || b == 0 || reverse {
		return max(a, b)
	}
	return min(a, b)
}

// union is the positions that are in any list.
type union []postings

func (lists union) seek(p api.Position, reverse bool) (best api.Position) {
	for _, list := range lists {
		best = nearer(best, list.seek(p, reverse), reverse)
	}
	return best
}

// intersection is the positions that are in every list.
type intersection []postings

func (lists intersection) seek(p api.Position, reverse bool) api.Position {
	for i, agreed := 0, 0; agreed < len(lists); i = (i + 1) % len(lists) {
		found := lists[i].seek(p, reverse)
		if found == 0 {
			return 0
		}
		if found != p {
			p, agreed = found, 0
		}
		agreed++
	}
	return p
}
