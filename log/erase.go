package log

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// An erasure appends a tombstone for its key, and then removes the key's earlier records in
// steps. An events topic loses the newest first, so a reader that is under way sees the start of
// the key's history and then the tombstone, but never a history with a hole. A read model loses the
// oldest first, so a read as of an earlier position never finds a value that was superseded by then.

// The kinds of row in the span store.Erased, which follow the topic's ID.
const (
	erasureRows = iota // hash of a key, position of a tombstone → an [Erasure]
	termRows           // short hash of a tag or type → the last erased position that had it
	countRows          // see erase_counts.go
)

// KeyHash stands for a key where the key itself must not be kept.
type KeyHash [sha256.Size]byte

// HashKey returns a key's hash.
func HashKey(key string) KeyHash { return sha256.Sum256([]byte(key)) }

// Erasure is the lasting record of one erasure. It is deleted only with its topic.
type Erasure struct {
	// Through is the last position that it reaches.
	Through api.Position `json:"through"`
	// Index is the entry of the replicated log that began it.
	Index uint64 `json:"index"`
	// The counts are set when it ends.
	Records     int64 `json:"records,omitzero"`
	DeadLetters int64 `json:"dead_letters,omitzero"`
	Schedules   int64 `json:"schedules,omitzero"`
}

func (t *Topic) erasuresPrefix(key string) []byte {
	hash := HashKey(key)
	return append(store.Erased.Key(uint64(t.ID), erasureRows), hash[:]...)
}

// Erasure returns the record of the erasure that left a tombstone.
func (r *Reader) Erasure(t *Topic, key string, tombstone api.Position) (Erasure, bool) {
	return store.Lookup[Erasure](r.Rows, appendPosition(t.erasuresPrefix(key), tombstone))
}

// PutErasure replaces the record of the erasure that left a tombstone.
func (w *Writer) PutErasure(t *Topic, key string, tombstone api.Position, e Erasure) {
	w.batch.Set(appendPosition(t.erasuresPrefix(key), tombstone), store.Encode(e))
}

// LastErasure returns the position of the tombstone of a key's latest erasure, or 0. The answer
// outlasts that tombstone.
func (r *Reader) LastErasure(t *Topic, key string) api.Position {
	if t.ErasedThrough == 0 {
		return 0
	}
	prefix := t.erasuresPrefix(key)
	if row, _, ok := r.Rows.Last(prefix, store.PrefixEnd(prefix)); ok {
		return lastPosition(row)
	}
	return 0
}

// BeginErasure appends a key's tombstone, and returns its position. Index is the current entry's.
//
// Records are in order only within a partition. So if an events topic holds the key in several,
// each gets a tombstone, and the position is that of the last.
func (w *Writer) BeginErasure(id TopicID, key string, time int64, index uint64) api.Position {
	t, through := w.Topic(id), w.Head
	tombstone := encoded.ParsedDraft{Topic: t.Name, Partition: -1, Body: encoded.NewBody(&api.Draft{Key: key, Type: api.ErasedType, Tombstone: true})}
	var drafts []encoded.ParsedDraft
	for p := 0; t.Scattered() && !t.IsReadModel() && p < len(t.Partitions); p++ {
		if _, held := w.First(Range{Topic: t, Through: End, Key: key, Windows: t.Only(p)}); held {
			drafts = append(drafts, tombstone)
			drafts[len(drafts)-1].Partition = p
		}
	}
	if drafts == nil {
		drafts = append(drafts, tombstone)
	}
	w.Append(id, time, drafts)
	w.edit(id).ErasedThrough = w.Head
	w.PutErasure(t, key, w.Head, Erasure{Through: through, Index: index})
	w.dropSnapshots(t.snapshotsOf(key))
	w.batch.Purge(t.key(t.chunkSpan())) // The files may still hold what retention or compaction removed of the key.
	w.markStale(t, t.RemovedThrough)    // So may the segment that retention has cut through.
	return w.Head
}

// ErasedRecord is what is left to know of a record that [Writer.RemoveKey] has removed.
type ErasedRecord struct {
	Position  api.Position
	Partition int
	Type      string
	// IsErasure marks the tombstone of an earlier erasure.
	IsErasure bool

	size int64
	tags []term
}

// RemoveKey removes as many of a key's records in a window as budget allows, and at least one. It
// returns them in position order, and the part of the window that is left, which may be empty.
func (w *Writer) RemoveKey(id TopicID, key string, in Window, budget Budget) (removed []ErasedRecord, rest Window) {
	w.seal(w.Topic(id), w.open[id])
	if removed, rest = w.findKey(w.Topic(id), key, in, budget); removed == nil {
		return nil, rest
	}
	t := w.edit(id)
	if removed[len(removed)-1].Position > t.tail.after {
		w.flushTail(id, 0)
	}
	if t.IsReadModel() {
		w.removeVersions(t, key, removed)
	} else {
		w.removeFromChunks(t, removed)
	}
	w.removePostings(t, key, removed)
	for _, r := range removed {
		t.Records, t.Bytes = t.Records-1, t.Bytes-r.size
		if r.Position <= t.Cold.Through {
			t.Cold.Records, t.Cold.Bytes = t.Cold.Records-1, t.Cold.Bytes-r.size
		}
	}
	w.batch.Purge(t.key(t.chunkSpan()))
	return removed, rest
}

// findKey chooses the records of one step. It charges for their postings, and for the chunks that
// must be rewritten.
func (r *Reader) findKey(t *Topic, key string, in Window, budget Budget) (found []ErasedRecord, rest Window) {
	s := r.newScanner(Range{Topic: t, After: in.After, Through: in.Through, Key: key}, !t.IsReadModel())
	if s == nil {
		return nil, Window{}
	}
	defer s.chunks.close()
	var f encoded.Fields
	var chunk api.Position
	for s.advance() {
		if budget <= 0 && found != nil {
			if rest = (Window{s.at - 1, in.Through}); s.reverse {
				rest = Window{in.After, s.at}
			}
			break
		}
		parse(s.record, &f)
		e := ErasedRecord{Position: s.at, Partition: s.record.Partition, Type: string(f.Type), size: int64(s.record.Size())}
		e.IsErasure = f.Tombstone && e.Type == api.ErasedType
		for tag := range f.Tags() {
			e.tags = append(e.tags, tagTerm(tag))
		}
		found, budget = append(found, e), budget-Budget(1+len(e.tags)*rowCost)
		if chunk != s.chunks.last() {
			size := 0
			for i := range s.chunks.records {
				size += s.chunks.records[i].Size()
			}
			chunk, budget = s.chunks.last(), budget-Budget(rowCost+size/weightBytes)
		}
	}
	if s.reverse {
		slices.Reverse(found)
	}
	return found, rest
}

// rowCost is the cost of rewriting a small row, in records removed.
const rowCost = 4

// removeFromChunks rewrites the chunks that hold the records. A chunk that was compressed becomes
// a plain one, so that the stored bytes depend on no compressor.
func (w *Writer) removeFromChunks(t *Topic, removed []ErasedRecord) {
	var records []encoded.Record
	var buffer blockBuffer
	var kept chunkBuilder
	for len(removed) > 0 {
		key, value, ok := w.Rows.First(t.key(store.Chunks, removed[0].Position), t.end(store.Chunks))
		if ok {
			records, ok = parseChunk(records[:0], t, value, &buffer)
		}
		if !ok || records[0].Position > removed[0].Position {
			store.Corrupt("the chunk of record %d of topic %q is missing or malformed", removed[0].Position, t.Name)
		}
		kept.reset()
		for i := range records {
			if len(removed) > 0 && records[i].Position == removed[0].Position {
				removed = removed[1:]
			} else {
				kept.add(&records[i])
			}
		}
		if kept.records == 0 || !bytes.Equal(key, kept.key(t)) { // A chunk's key has its last position.
			w.batch.Delete(key)
		}
		if kept.records > 0 {
			w.batch.Set(kept.key(t), kept.data)
		}
		w.markStale(t, records[0].Position)
	}
}

// removeVersions removes records of a read model. The tombstone has superseded them, and their
// entries stay in the compaction queue: see [Writer.wasErased].
func (w *Writer) removeVersions(t *Topic, key string, removed []ErasedRecord) {
	for _, r := range removed {
		w.batch.Delete(t.key(store.States, r.Position))
		w.batch.Delete(versionKey(t.versionPrefix(key), r.Position))
	}
}

// wasErased reports whether an erasure has removed a record that waits for compaction.
func (w *Writer) wasErased(t *Topic, p api.Position) bool {
	if p >= t.ErasedThrough {
		return false
	}
	_, _, held := w.Rows.First(t.key(store.States, p), t.key(store.States, p+1))
	return !held
}
