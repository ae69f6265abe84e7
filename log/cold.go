package log

import (
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// A cold record has its body in a segment, which is an object in the archive, and a stub in its
// chunk. Scans yield the stubs, so whatever decides by positions, times, keys, types, tags and sizes
// gives the same answer as before, and needs no archive. Only a read that returns a record needs its
// body: see [Reader.Whole].
//
// The stubs say which records the topic holds. Retention and erasure remove stubs, so a segment may
// have bodies that nothing refers to any more.

// The kinds of row in the span store.Cold, which follow the topic's ID.
const (
	segmentRows = iota // last position → a [Segment]
	staleRows          // last position of a segment that must be rewritten → nothing
	copyRows           // see cold_copies.go
)

// Segment is the catalogue's row for one object.
type Segment struct {
	// After and Through bound the positions of its records.
	After   api.Position `json:"after,omitzero"`
	Through api.Position `json:"through"`
	Records int64        `json:"records"`
	// Object is its key in the archive, and Checksum the XXH64 of its bytes.
	Object   string `json:"object"`
	Checksum uint64 `json:"checksum"`
}

// Cold is a topic's counters of its cold records.
type Cold struct {
	// Through is the position through which every record that the topic holds is cold.
	Through api.Position `json:"through"`
	Records int64        `json:"records,omitzero"`
	Bytes   int64        `json:"bytes,omitzero"`
	// Archive is the URL to which the last segment was written.
	Archive string `json:"archive"`
}

func (t *Topic) coldKey(kind uint64, p api.Position) []byte {
	return store.Cold.Key(uint64(t.ID), kind, uint64(p))
}

// Segments yields a topic's segments that end after a position.
func (r *Reader) Segments(t *Topic, after api.Position) iter.Seq[Segment] {
	return func(yield func(Segment) bool) {
		if after >= t.Cold.Through {
			return
		}
		for _, value := range r.Rows.Rows(t.coldKey(segmentRows, after+1), t.coldKey(segmentRows, End)) {
			if !yield(store.Decode[Segment](value)) {
				return
			}
		}
	}
}

// SegmentAt returns the segment whose range includes a position.
func (r *Reader) SegmentAt(t *Topic, p api.Position) (Segment, bool) {
	_, value, ok := r.Rows.First(t.coldKey(segmentRows, min(p, End-1)), t.coldKey(segmentRows, End))
	if !ok {
		return Segment{}, false
	}
	s := store.Decode[Segment](value)
	return s, s.After < p && p <= s.Through
}

// StaleSegments yields the segments that may have the body of an erased record.
func (r *Reader) StaleSegments(t *Topic) iter.Seq[Segment] {
	return func(yield func(Segment) bool) {
		for key := range r.Rows.Rows(t.coldKey(staleRows, 0), t.coldKey(staleRows, End)) {
			if s, ok := r.SegmentAt(t, lastPosition(key)); ok && !yield(s) {
				return
			}
		}
	}
}

// HeldIn returns the positions of a segment's records that the topic still holds.
func (r *Reader) HeldIn(t *Topic, s Segment) (held []api.Position) {
	for rec := range r.Each(Range{Topic: t, After: s.After, Through: s.Through}) {
		held = append(held, rec.Position)
	}
	return held
}

// AddSegment lists a new segment, and replaces its records by stubs. It reports false, and changes
// nothing, unless the segment has the topic's oldest whole records.
func (w *Writer) AddSegment(id TopicID, s Segment, archive string) bool {
	if t := w.Topic(id); t.IsReadModel() || s.After != t.Cold.Through || s.Through <= max(s.After, t.RemovedThrough) || s.Through > t.HighWaterMark {
		return false
	}
	t := w.edit(id)
	w.seal(t, w.open[id])
	before := t.Cold
	var records []encoded.Record
	var buffer blockBuffer
	var stubs chunkBuilder
	var body encoded.Body
	for key, value := range w.Rows.Rows(t.key(store.Chunks, max(s.After, t.RemovedThrough)+1), t.key(store.Chunks, s.Through+1)) {
		var ok bool
		if records, ok = parseChunk(records[:0], t, value, &buffer); !ok {
			store.Corrupt("a chunk of topic %q is malformed", t.Name)
		}
		stubs.reset()
		for _, r := range records {
			if r.Position > t.RemovedThrough {
				body = r.Body.AppendStub(body[:0])
				r.Body, r.WholeBytes = body, r.Size()
				stubs.add(&r)
				t.Cold.Records, t.Cold.Bytes = t.Cold.Records+1, t.Cold.Bytes+int64(r.WholeBytes)
			}
		}
		w.batch.Set(key, stubs.data)
	}
	t.Cold.Through, t.Cold.Archive = s.Through, archive
	w.putSegment(t, s, t.Cold.Records-before.Records)
	w.reclaimMoved(t, t.Cold.Bytes-before.Bytes)
	return true
}

// ReplaceSegment lists a rewritten segment in the place of the one with the old object. A segment
// without records just removes it. It reports false, and changes nothing, if there is no such one.
func (w *Writer) ReplaceSegment(id TopicID, old string, s Segment, archive string) bool {
	current, ok := w.SegmentAt(w.Topic(id), s.Through)
	if !ok || current.Object != old || current.After != s.After || current.Through != s.Through {
		return false
	}
	t := w.edit(id)
	t.Cold.Archive = archive
	w.putSegment(t, s, int64(len(w.HeldIn(t, s))))
	return true
}

// putSegment writes the rows of a segment, of whose records the topic holds this many. The others
// were removed while it was uploaded.
func (w *Writer) putSegment(t *Topic, s Segment, held int64) {
	if held == 0 {
		w.batch.Delete(t.coldKey(segmentRows, s.Through))
	} else {
		w.batch.Set(t.coldKey(segmentRows, s.Through), store.Encode(s))
	}
	if 0 < held && held < s.Records {
		w.batch.Set(t.coldKey(staleRows, s.Through), nil)
	} else {
		w.batch.Delete(t.coldKey(staleRows, s.Through))
	}
}

// markStale asks for a rewrite of the segment whose range includes a position, if there is one.
func (w *Writer) markStale(t *Topic, p api.Position) {
	if p > t.Cold.Through {
		return
	}
	if s, ok := w.SegmentAt(t, p); ok {
		w.batch.Set(t.coldKey(staleRows, s.Through), nil)
	}
}

// dropSegments takes out of the catalogue the segments that retention is about to pass.
func (w *Writer) dropSegments(t *Topic, through api.Position) {
	for s := range w.Segments(t, t.RemovedThrough) {
		if s.Through > through {
			return
		}
		w.putSegment(t, s, 0)
	}
}

// reclaimBytes is how much of a topic moves to the archive between two compactions of its chunks.
const reclaimBytes = 16 << 20

// reclaimMoved has the store give back the space of moved bodies, once there are enough.
func (w *Writer) reclaimMoved(t *Topic, bytes int64) {
	m := w.indexProgress(t)
	if m.MovedBytes += bytes; m.MovedBytes >= reclaimBytes {
		w.Garbage = append(w.Garbage, KeyRange{t.key(store.Chunks, m.MovedAfter+1), t.key(store.Chunks, t.Cold.Through+1)})
		m.MovedAfter, m.MovedBytes = t.Cold.Through, 0
	}
	w.setIndexProgress(t, m)
}
