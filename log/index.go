package log

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// rowPositions bounds an index row, all of which is decoded to use any of it.
const rowPositions = 512

// marks is how far a topic's indexes are written and swept. Like the indexes it
// is no part of the logical state.
type marks struct {
	IndexedThrough api.Position `json:"indexed_through,omitzero"`
	// Removed counts the records removed since the last sweep began.
	Removed int64 `json:"removed,omitzero"`
	// SweepFrom is the row at which a sweep that is under way goes on.
	SweepFrom []byte `json:"sweep_from,omitzero"`
}

func (r *Reader) marks(t *Topic) marks {
	if value, ok := r.Rows.Get(t.key(store.IndexMarks)); ok {
		return store.Decode[marks](value)
	}
	return marks{}
}

func (w *Writer) setMarks(t *Topic, m marks) { w.batch.Set(t.key(store.IndexMarks), store.Encode(m)) }

// Every index row starts with its positions: a count, then the steps between them.
func appendPositions(dst []byte, positions []api.Position) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(positions)))
	var previous api.Position
	for _, p := range positions {
		dst = binary.AppendUvarint(dst, uint64(p-previous))
		previous = p
	}
	return dst
}

func readPositions(dst []api.Position, d *encoded.Decoder) []api.Position {
	var p api.Position
	for range d.Count(1) {
		p += api.Position(d.Uint())
		dst = append(dst, p)
	}
	if d.Bad || len(dst) == 0 {
		store.Corrupt("an index row is malformed")
	}
	return dst
}

// run is a stretch of one partition's records.
type run struct {
	positions  []api.Position
	eventTimes []int64
	// ordinals number the records within the partition, from 1. It is nil if they
	// run on from firstOrdinal.
	ordinals     []int64
	firstOrdinal int64
	// maxEventTime covers this run and all before it, so it never falls from one
	// row to the next. A tail does not keep it.
	maxEventTime int64
}

func (r *run) ordinal(i int) int64 {
	if r.ordinals == nil {
		return r.firstOrdinal + int64(i)
	}
	return r.ordinals[i]
}

// encode gives the positions, the running maximum, then each record's steps in
// ordinal and in event time.
func (r *run) encode(dst []byte) []byte {
	dst = binary.AppendVarint(appendPositions(dst, r.positions), r.maxEventTime)
	ordinal, time := int64(0), r.maxEventTime
	for i, t := range r.eventTimes {
		dst = binary.AppendVarint(binary.AppendUvarint(dst, uint64(r.ordinal(i)-ordinal)), t-time)
		ordinal, time = r.ordinal(i), t
	}
	return dst
}

func decodeRun(value []byte) run {
	d := encoded.Decoder{Rest: value}
	r := run{positions: readPositions(nil, &d), maxEventTime: d.Int()}
	ordinal, time := int64(0), r.maxEventTime
	for range r.positions {
		ordinal, time = ordinal+int64(d.Uint()), time+d.Int()
		r.ordinals, r.eventTimes = append(r.ordinals, ordinal), append(r.eventTimes, time)
	}
	if !d.Done() {
		store.Corrupt("a row of a partition's index is malformed")
	}
	return r
}

func (t *Topic) termPrefix(term term) []byte {
	return store.Postings.Key(uint64(t.ID), uint64(term))
}

func (t *Topic) runPrefix(partition int) []byte {
	return store.Runs.Key(uint64(t.ID), uint64(partition))
}

// writeTerms writes the postings of a topic's tail, up to room of them to a bucket.
func (w *Writer) writeTerms(t *Topic, room int) {
	var key, value []byte
	rowKey := func(span store.Span, of uint64, last api.Position) []byte {
		key = binary.BigEndian.AppendUint64(append(key[:0], byte(span)), uint64(t.ID))
		key = appendPosition(binary.BigEndian.AppendUint64(key, of), last)
		return key
	}
	bucket, left := uint64(0), room
	for term, positions := range t.tail.terms.sorted() {
		if term.bucket() != bucket {
			bucket, left = term.bucket(), room
		}
		if era := eraEnd(positions[0]); len(positions) <= left && positions[len(positions)-1] <= era {
			left, value = left-len(positions), appendEntries(value[:0], term, positions)
			w.batch.Append(rowKey(store.Buckets, bucket, era), value)
			continue
		}
		for row := range slices.Chunk(positions, rowPositions) {
			value = appendPositions(value[:0], row)
			w.batch.Set(rowKey(store.Postings, uint64(term), row[len(row)-1]), value)
		}
	}
}

// writeTail writes a topic's tail out, and starts a new one.
func (w *Writer) writeTail(id TopicID, room int) {
	t := w.edit(id)
	w.writeTerms(t, room)
	var value []byte
	for partition := range t.tail.runs {
		all := t.tailRun(partition)
		if len(all.positions) == 0 {
			continue
		}
		prefix, row := t.runPrefix(partition), run{maxEventTime: math.MinInt64}
		if _, previous, ok := w.Rows.Last(prefix, store.PrefixEnd(prefix)); ok {
			row.maxEventTime = decodeRun(previous).maxEventTime
		}
		for at := 0; at < len(all.positions); at += rowPositions {
			end := min(at+rowPositions, len(all.positions))
			row.positions, row.eventTimes, row.firstOrdinal = all.positions[at:end], all.eventTimes[at:end], all.ordinal(at)
			row.maxEventTime = max(row.maxEventTime, slices.Max(row.eventTimes))
			value = row.encode(value[:0])
			w.batch.Set(appendPosition(prefix, all.positions[end-1]), value)
		}
	}

	m := w.marks(t)
	m.IndexedThrough = t.HighWaterMark
	w.setMarks(t, m)
	w.unindexed -= t.tail.weight
	t.tail = t.tail.successor(t.HighWaterMark)
}
