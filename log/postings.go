package log

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// postings says where records may be. It may name positions that are not held.
type postings interface {
	// seek returns the nearest position from p in the direction of travel, or 0.
	seek(p api.Position, reverse bool) api.Position
}

// list is the postings that one span has of a term or of a partition: its rows,
// then its tail.
type list struct {
	rows   *store.Reader
	prefix []byte
	// term picks a list's own entries from a bucket.
	term term
	// The rows hold the positions through indexed, and tail those after.
	indexed api.Position
	tail    []api.Position

	// row is the last one read. It has all the positions from one through another.
	row           []api.Position
	from, through api.Position
}

// termLists is the postings of a key or a tag, above a position.
type termLists struct {
	own, shared list
	after       api.Position
}

func (r *Reader) termPostings(t *Topic, term term, after api.Position) postings {
	return &termLists{
		own:    list{rows: r.Rows, prefix: t.termPrefix(term), indexed: t.tail.after, tail: t.tail.positions(term, after)},
		shared: list{rows: r.Rows, prefix: t.bucketPrefix(term), indexed: t.tail.after, term: term},
		after:  after,
	}
}

// seek asks the bucket only about the stretch before the term's own nearest position.
func (l *termLists) seek(p api.Position, reverse bool) api.Position {
	if reverse {
		own := l.own.seekBack(p, l.after)
		return max(own, l.shared.seekBack(p, max(own, l.after)))
	}
	own := l.own.seekOn(p, End)
	return nearer(own, l.shared.seekOn(p, cmp.Or(own, End)), false)
}

func (r *Reader) partitionList(t *Topic, partition int) *list {
	return &list{rows: r.Rows, prefix: t.runPrefix(partition), indexed: t.tail.after, tail: t.tailRun(partition).positions}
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

func (l *list) seek(p api.Position, reverse bool) api.Position {
	if reverse {
		return l.seekBack(p, 0)
	}
	return l.seekOn(p, End)
}

// seekOn returns the first position from p, or 0. Its answer counts only before limit.
func (l *list) seekOn(p, limit api.Position) api.Position {
	p = max(p, 1)
	for at := p; at <= l.indexed && at < limit; at = l.through + 1 {
		if at < l.from || at > l.through {
			l.loadFrom(at)
			l.from = p // The rows that were passed need not be read again.
		}
		if found := nearest(l.row, at, false); found != 0 {
			return found
		}
	}
	return nearest(l.tail, p, false)
}

// seekBack returns the last position up to p, or 0. Its answer counts only above limit.
func (l *list) seekBack(p, limit api.Position) api.Position {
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
func (l *list) loadFrom(p api.Position) {
	var last api.Position
	if key := appendPosition(l.prefix, p); store.Span(key[0]) == store.Runs {
		last = l.load(l.rows.First(key, store.PrefixEnd(l.prefix)))
	} else {
		last = l.load(l.rows.FirstOfTerm(key))
	}
	if l.from, l.through = p, min(last, l.indexed); last == 0 {
		l.through = l.indexed
	}
}

// loadBack loads the row that would hold p, or if that has nothing up to p, the one before.
func (l *list) loadBack(p api.Position) {
	if l.loadFrom(p); len(l.row) == 0 || p < l.row[0] {
		last := l.load(l.rows.Last(l.prefix, appendPosition(l.prefix, p)))
		l.from, l.through = max(last, 1), p
	}
	if len(l.row) > 0 {
		l.from = l.row[0]
	}
}

// load returns the position that ends the row's key, or 0. No position of the row
// is above that, and none of a later row is as low.
func (l *list) load(key, value []byte, found bool) api.Position {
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

// nearer returns the position that is met first, of those that are not 0.
func nearer(a, b api.Position, reverse bool) api.Position {
	if a == 0 || b == 0 || reverse {
		return max(a, b)
	}
	return min(a, b)
}

// allOf is the positions that are in every list.
type allOf []postings

func (lists allOf) seek(p api.Position, reverse bool) api.Position {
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
