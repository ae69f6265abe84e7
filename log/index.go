package log

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// rowPositions bounds an index row, because a row is always decoded whole.
const rowPositions = 512

// indexProgress is how far a topic's indexes are flushed and swept. Like the indexes, it is not
// part of the logical state.
type indexProgress struct {
	IndexedThrough api.Position `json:"indexed_through,omitzero"`
	// Removed counts the records removed since the last sweep began.
	Removed int64 `json:"removed,omitzero"`
	// SweepFrom is the key at which an unfinished sweep continues.
	SweepFrom []byte `json:"sweep_from,omitzero"`
	// MovedBytes counts the bodies after MovedAfter that have moved to the archive, and may still
	// take space in the store's files.
	MovedAfter api.Position `json:"moved_after,omitzero"`
	MovedBytes int64        `json:"moved_bytes,omitzero"`
}

func (r *Reader) indexProgress(t *Topic) indexProgress {
	progress, _ := store.Lookup[indexProgress](r.Rows, t.key(store.IndexMarks))
	return progress
}

func (w *Writer) setIndexProgress(t *Topic, m indexProgress) {
	w.batch.Set(t.key(store.IndexMarks), store.Encode(m))
}

// appendPositions writes the start of every index row: a count, then the positions as deltas.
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

// run is consecutive records of one partition, as one row of the partition index holds them.
type run struct {
	positions  []api.Position
	eventTimes []int64
	// ordinals number the records within the partition, from 1. It is nil if they are
	// consecutive from firstOrdinal.
	ordinals     []int64
	firstOrdinal int64
	// maxEventTime is the maximum over this run and all earlier ones, so rows can be bisected by
	// it. It is not set in a tail.
	maxEventTime int64
}

func (r *run) ordinal(i int) int64 {
	if r.ordinals == nil {
		return r.firstOrdinal + int64(i)
	}
	return r.ordinals[i]
}

// encode appends the positions, maxEventTime, and then each record's ordinal and event time as
// deltas.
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

// flushTerms writes the postings of a topic's tail. Each bucket takes up to room of them, and
// the other terms get rows of their own.
func (w *Writer) flushTerms(t *Topic, room int) {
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

// flushTail writes a topic's tail to the store, and starts a new one.
func (w *Writer) flushTail(id TopicID, room int) {
	t := w.edit(id)
	w.flushTerms(t, room)
	if w.TypesIndexed {
		w.writeTypeLists(t, t.tail.types)
	}
	var value []byte
	for partition := range t.tail.runs {
		all := t.tailRun(partition)
		if len(all.positions) == 0 {
			continue
		}
		prefix, row := t.runPrefix(partition), run{maxEventTime: math.MinInt64}
		// The earlier rows' maximum does not matter if the first new row holds the partition's.
		if slices.Max(all.eventTimes[:min(rowPositions, len(all.eventTimes))]) < t.Partitions[partition].MaxEventTime {
			if _, previous, ok := w.Rows.Last(prefix, store.PrefixEnd(prefix)); ok {
				row.maxEventTime = decodeRun(previous).maxEventTime
			}
		}
		for at := 0; at < len(all.positions); at += rowPositions {
			end := min(at+rowPositions, len(all.positions))
			row.positions, row.eventTimes, row.firstOrdinal = all.positions[at:end], all.eventTimes[at:end], all.ordinal(at)
			row.maxEventTime = max(row.maxEventTime, slices.Max(row.eventTimes))
			value = row.encode(value[:0])
			w.batch.Set(appendPosition(prefix, all.positions[end-1]), value)
		}
	}

	m := w.indexProgress(t)
	m.IndexedThrough = t.HighWaterMark
	w.setIndexProgress(t, m)
	w.tailWeight -= t.tail.weight
	t.tail = t.tail.successor(t.HighWaterMark)
}
