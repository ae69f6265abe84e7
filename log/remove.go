package log

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// Prefix is the oldest records of a topic, gathered for [Writer.RemovePrefix].
type Prefix struct {
	Through        api.Position
	Records, Bytes int64

	time int64
	cold Cold                 // the stubs among them
	last map[int]api.Position // by partition
}

// Add extends the prefix by the topic's next record.
func (p *Prefix) Add(r *encoded.Record) {
	if p.last == nil {
		p.last = map[int]api.Position{}
	}
	p.Through, p.time, p.last[r.Partition] = r.Position, r.Time, r.Position
	p.Records, p.Bytes = p.Records+1, p.Bytes+int64(r.Size())
	if r.IsStub() {
		p.cold.Records, p.cold.Bytes = p.cold.Records+1, p.cold.Bytes+int64(r.Size())
	}
}

// RemovePrefix removes the oldest records of an events topic, and deletes the chunks that hold
// no others.
func (w *Writer) RemovePrefix(id TopicID, p Prefix) {
	t := w.beforeRemoving(id, p.Through, p.Records)
	if t.RemovedThrough == 0 {
		w.dropSnapshots(t.key(store.KeySnapshots))
	}
	w.seal(t, w.open[id])
	w.batch.DeleteRange(t.key(store.Chunks, t.RemovedThrough), t.key(store.Chunks, p.Through+1))
	w.dropSegments(t, p.Through)
	t.Cold.Records, t.Cold.Bytes = t.Cold.Records-p.cold.Records, t.Cold.Bytes-p.cold.Bytes
	w.Removals++
	t.RemovedThrough, t.RemovedTime, t.LastRemoval = p.Through, p.time, w.Removals
	t.Records, t.Bytes = t.Records-p.Records, t.Bytes-p.Bytes
	for partition, last := range p.last {
		t.Partitions[partition].RemovedThrough = last
	}
}

// TrimFirstChunk rewrites a topic's first chunk without the records that retention removed. It
// does not affect results.
func (w *Writer) TrimFirstChunk(id TopicID) {
	t := w.Topic(id)
	if t.IsReadModel() || t.RemovedThrough == 0 {
		return
	}
	key, value, ok := w.Rows.First(t.key(store.Chunks, t.RemovedThrough+1), t.end(store.Chunks))
	if !ok {
		return
	}
	records, ok := parseChunk(nil, t, value, new(blockBuffer))
	if !ok {
		store.Corrupt("a chunk of topic %q is malformed", t.Name)
	}
	if records[0].Position > t.RemovedThrough {
		return
	}
	var rest chunkBuilder
	for i := range records {
		if records[i].Position > t.RemovedThrough {
			rest.add(&records[i])
		}
	}
	w.batch.Set(key, rest.data)
}

// beforeRemoving flushes the tail if it covers records that are about to be removed, and counts
// them towards the next sweep.
func (w *Writer) beforeRemoving(id TopicID, through api.Position, records int64) *Topic {
	t := w.edit(id)
	if through > t.tail.after {
		w.flushTail(id, 0) // Use no buckets: frequent flushes would leave each in many pieces.
	}
	m := w.indexProgress(t)
	m.Removed += records
	w.setIndexProgress(t, m)
	return t
}

// Obsolete is a record that a read model no longer needs: one that is superseded,
// or a tombstone that is its key's latest record.
type Obsolete struct {
	// Since and Time are the position and time of the superseding record, or of the tombstone
	// itself.
	Since api.Position
	Time  int64

	position api.Position
	size     int64
	key      string
	// endsRow marks the last entry of a row of the compaction queue.
	endsRow bool
}

// Key returns the record's key.
func (o Obsolete) Key() string { return o.key }

// rowObsolete bounds a row of a compaction queue, because a row is always decoded whole.
const rowObsolete = 64

// enqueue writes one row of a compaction queue, keyed by the last entry's Since. The row holds
// the entries' common time, and then for each entry the distance from its Since to the key's,
// its position, its size and its record key.
func (w *Writer) enqueue(t *Topic, span store.Span, list []Obsolete) {
	last := list[len(list)-1]
	row := binary.AppendVarint(make([]byte, 0, len(list)*(24+len(last.key))), last.Time)
	for _, o := range list {
		row = binary.AppendUvarint(binary.AppendUvarint(row, uint64(last.Since-o.Since)), uint64(o.position))
		row = encoded.AppendBytes(binary.AppendUvarint(row, uint64(o.size)), o.key)
	}
	w.batch.Set(t.key(span, last.Since), row)
}

// Superseded yields the superseded records, in the order in which they were superseded.
func (r *Reader) Superseded(t *Topic) iter.Seq[Obsolete] {
	return r.obsolete(t, store.Superseded, t.CompactedBy)
}

// Tombstones yields the tombstones that are their keys' latest records, in order.
func (r *Reader) Tombstones(t *Topic) iter.Seq[Obsolete] {
	return r.obsolete(t, store.Tombstones, t.TombstonesThrough)
}

// obsolete yields a compaction queue's entries after a position. Starting there avoids the
// deleted rows, which are slow to iterate over.
func (r *Reader) obsolete(t *Topic, span store.Span, after api.Position) iter.Seq[Obsolete] {
	return func(yield func(Obsolete) bool) {
		for key, value := range r.Rows.Rows(t.key(span, after+1), t.end(span)) {
			d := encoded.Decoder{Rest: value}
			for o := (Obsolete{Time: r.timeOf(lastPosition(key), d.Int())}); !o.endsRow; {
				o.Since, o.position, o.size = lastPosition(key)-api.Position(d.Uint()), api.Position(d.Uint()), int64(d.Uint())
				name := d.Bytes()
				if o.endsRow = len(d.Rest) == 0; d.Bad || len(name) == 0 || o.endsRow != (o.Since == lastPosition(key)) {
					store.Corrupt("a row of topic %q's compaction queue is malformed", t.Name)
				}
				if o.Since <= after {
					continue
				}
				if o.key = string(name); !yield(o) {
					return
				}
			}
		}
	}
}

// DedupedThrough returns the position through which t holds at most one record for each key, if
// t is a read model. Otherwise it returns the head.
func (r *Reader) DedupedThrough(t *Topic) api.Position {
	if t.IsReadModel() {
		for o := range r.Superseded(t) {
			return o.Since - 1
		}
	}
	return r.Head
}

// RemoveObsolete removes the first records that [Reader.Superseded] or [Reader.Tombstones]
// yields. A tombstone must be at or below [Reader.DedupedThrough].
func (w *Writer) RemoveObsolete(id TopicID, list []Obsolete) {
	var through api.Position
	for _, o := range list {
		through = max(through, o.position)
	}
	t := w.beforeRemoving(id, through, int64(len(list)))
	for _, o := range list {
		if !w.wasErased(t, o.position) {
			t.Records, t.Bytes = t.Records-1, t.Bytes-o.size
		}
		if o.Since == o.position {
			w.batch.Delete(t.key(store.Tombstones, o.Since))
			w.versionCache.forget(t, o.key)
			w.Removals++
			t.TombstonesThrough, t.Partitions[w.PartitionHolding(t, o.key)].RemovedThrough, t.LastRemoval = o.position, o.position, w.Removals
			continue
		}
		if o.endsRow {
			w.batch.Delete(t.key(store.Superseded, o.Since))
		}
		t.CompactedBy, t.CompactedThrough = o.Since, max(t.CompactedThrough, o.position)
	}

	// Delete in key order, which Pebble inserts much faster.
	rows := make([][]byte, 0, 2*len(list))
	for _, o := range list {
		w.removed.add(o.position)
		rows = append(rows, t.key(store.States, o.position), versionKey(t.versionPrefix(o.key), o.position))
	}
	slices.SortFunc(rows, bytes.Compare)
	for _, key := range rows {
		w.batch.Delete(key)
	}
}
