package log

import (
	"maps"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// Retention leaves stale postings to a sweep, which reads a topic's whole index. An erasure removes
// its own at once, so that its cost follows the key, and no later scan has to step over them.

// removePostings takes records out of every index. They must be in position order, and not in the
// tail.
func (w *Writer) removePostings(t *Topic, key string, removed []ErasedRecord) {
	keys, tags, types := map[term][]api.Position{}, map[term][]api.Position{}, map[term][]api.Position{}
	byPartition := map[int][]api.Position{}
	own := keyTerm([]byte(key))
	for _, r := range removed {
		post := func(lists map[term][]api.Position, term term) { lists[term] = append(lists[term], r.Position) }
		if !t.IsReadModel() {
			if post(keys, own); t.Scattered() && r.Position >= t.ScatteredFrom {
				post(keys, own.inPartition(r.Partition))
			}
		}
		for _, tag := range r.tags {
			post(tags, tag)
		}
		if r.Type != "" {
			post(types, typeTerm([]byte(r.Type)))
		}
		byPartition[r.Partition] = append(byPartition[r.Partition], r.Position)
	}

	for _, lists := range []map[term][]api.Position{keys, tags} {
		for _, term := range slices.Sorted(maps.Keys(lists)) {
			w.removeFromRows(t.termPrefix(term), lists[term])
			w.removeFromRows(t.bucketPrefix(term), lists[term])
		}
	}
	for _, term := range slices.Sorted(maps.Keys(types)) {
		w.removeFromRows(t.typePrefix(term), types[term])
	}
	for _, lists := range []map[term][]api.Position{tags, types} {
		for _, term := range slices.Sorted(maps.Keys(lists)) {
			if last := slices.Max(lists[term]); last > w.lastErasedWith(t, term) {
				w.batch.Set(t.erasedTermKey(term), store.Encode(last))
			}
		}
	}
	for _, partition := range slices.Sorted(maps.Keys(byPartition)) {
		w.countErased(t, partition, byPartition[partition])
		w.removeFromRows(t.runPrefix(partition), byPartition[partition])
	}
}

// removeFromRows takes sorted positions out of the index rows under a prefix.
func (w *Writer) removeFromRows(prefix []byte, positions []api.Position) {
	stays := func(p api.Position) bool {
		_, found := slices.BinarySearch(positions, p)
		return !found
	}
	for len(positions) > 0 {
		key, value, ok := w.Rows.First(appendPosition(prefix, positions[0]), store.PrefixEnd(prefix))
		if !ok {
			return
		}
		covered, _ := slices.BinarySearch(positions, lastPosition(key)+1)
		w.filterRow(key, value, stays)
		positions = positions[covered:]
	}
}

// erasedTermKey keeps only half of a term. That makes it a poor witness of the tag that it came
// from, and a collision only fails a condition that is older than the erasure.
func (t *Topic) erasedTermKey(term term) []byte {
	return store.Erased.Key(uint64(t.ID), termRows, uint64(uint32(term)))
}

// lastErasedWith returns the position of the last erased record that had a tag or type, or 0.
func (r *Reader) lastErasedWith(t *Topic, term term) api.Position {
	last, _ := store.Lookup[api.Position](r.Rows, t.erasedTermKey(term))
	return last
}

// lastErasedCandidate returns a position through which an erasure may have hidden a violation of
// c, or 0. For a key that is its tombstone, whatever types c names.
func (r *Reader) lastErasedCandidate(t *Topic, c *api.Condition) api.Position {
	if c.After >= t.ErasedThrough {
		return 0
	}
	if c.Key != "" {
		return r.LastErasure(t, c.Key)
	}
	last := t.ErasedThrough
	if len(c.Types) > 0 {
		last = 0
		for _, recordType := range c.Types {
			last = max(last, r.lastErasedWith(t, typeTerm([]byte(recordType))))
		}
	}
	for _, tag := range c.Tags {
		last = min(last, r.lastErasedWith(t, tagTerm([]byte(tag))))
	}
	return last
}
