package log

import (
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// The type index lists the positions of each record type. A topic has few types, each on many
// records, so a tail keeps a plain list for each, and no type uses a bucket.
//
// Format 1 had no such index. Which records it covers decides how much of a budget a scan
// spends, so [Counters.TypesIndexed] and [Topic.TypesAfter] are part of the logical state.

func typeTerm(recordType []byte) term { return term(xxhash.Sum64(recordType)) }

func (t *Topic) typePrefix(term term) []byte { return store.Types.Key(uint64(t.ID), uint64(term)) }

// typeLists holds the positions of each type. A list is only appended to, so a reader may keep it.
type typeLists map[term]*[]api.Position

// add lists a record under its type, if it has one, and reports whether that starts a list.
func (l *typeLists) add(recordType []byte, p api.Position) (isNew bool) {
	if len(recordType) == 0 {
		return false
	}
	term := typeTerm(recordType)
	if list := (*l)[term]; list != nil {
		*list = append(*list, p)
		return false
	}
	if *l == nil {
		*l = typeLists{}
	}
	(*l)[term] = &[]api.Position{p}
	return true
}

func (w *Writer) writeTypeLists(t *Topic, lists typeLists) {
	var value []byte
	for _, term := range slices.Sorted(maps.Keys(lists)) {
		prefix := t.typePrefix(term)
		for row := range slices.Chunk(*lists[term], rowPositions) {
			value = appendPositions(value[:0], row)
			w.batch.Set(appendPosition(prefix, row[len(row)-1]), value)
		}
	}
}

// typePostings returns the postings of the records that have one of the types.
func (r *Reader) typePostings(t *Topic, types []string) postings {
	t.tail.mu.RLock()
	defer t.tail.mu.RUnlock()
	lists := make(union, len(types))
	for i, recordType := range types {
		term := typeTerm([]byte(recordType))
		list := &postingList{rows: r.Rows, prefix: t.typePrefix(term), indexed: t.tail.after}
		if positions := t.tail.types[term]; positions != nil {
			list.tail = *positions
		}
		lists[i] = list
	}
	return lists
}

// LastOfType returns a position after which the topic holds no record of a type. Replicas may
// differ in it, so no command may use it.
func (r *Reader) LastOfType(t *Topic, recordType string) api.Position {
	if !r.TypesIndexed || recordType == "" {
		return t.HighWaterMark
	}
	return max(r.typePostings(t, []string{recordType}).seek(t.HighWaterMark, true), t.TypesAfter)
}

// skipOtherTypes moves s.next to the nearest record that has one of the range's types, or that
// the index does not cover. Every replica arrives at the same position.
func (s *scanner) skipOtherTypes() {
	t := s.Topic
	for s.next > t.TypesAfter && s.inRange(s.next) {
		if s.types == nil {
			s.types = s.chunks.r.typePostings(t, s.Types)
		}
		if s.next = s.types.seek(s.next, s.reverse); s.reverse {
			s.next = max(s.next, t.TypesAfter)
		}
		if !t.IsReadModel() || !s.inRange(s.next) {
			return
		}
		// Only some replicas may still list a record that compaction has removed.
		rec := s.nearestRecord()
		if rec == nil || rec.Position == s.next {
			return
		}
		s.next = rec.Position
	}
}

// StartTypeIndex indexes the types of all later records. Those that the topics already hold are
// left to [Writer.IndexOldTypes].
func (w *Writer) StartTypeIndex() {
	for _, t := range w.All() {
		if t.tail.weight > 0 {
			w.flushTail(t.ID, maxBucketEntries)
		}
		if t.Records > 0 {
			w.edit(t.ID).TypesAfter = t.HighWaterMark
		}
	}
	w.TypesIndexed = true
}

// IndexOldTypes extends a topic's type index backwards, as far as budget allows.
func (w *Writer) IndexOldTypes(id TopicID, budget Budget) {
	t := w.edit(id)
	var lists typeLists
	var f encoded.Fields
	var rest api.Position
	for rec := range w.Scan(true, Range{Topic: t, Through: t.TypesAfter}) {
		parse(rec, &f)
		if isNew := lists.add(f.Type, rec.Position); isNew || t.IsReadModel() {
			budget -= LookupCost // It costs a row to write, or to read.
		}
		if !budget.Spend(rec) {
			rest = rec.Position - 1
			break
		}
	}
	for _, list := range lists {
		slices.Reverse(*list)
	}
	w.writeTypeLists(t, lists)
	t.TypesAfter = rest
}
