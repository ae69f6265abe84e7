package log

import (
	"maps"
	"slices"

	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/partitions"
)

// DefaultTailWeight is how many postings are kept in memory before they are flushed. More would
// give longer, cheaper rows, but a longer pause for each flush and a slower start-up.
const DefaultTailWeight = 128 << 10

// Writer builds the next catalog, and writes its rows to a batch. Its reads see its own writes,
// but a *Topic obtained before a write may not reflect that write.
type Writer struct {
	Reader
	// Garbage lists the key ranges in which much has been deleted.
	Garbage []KeyRange

	batch    *store.Batch
	previous *Catalog
	// edited holds this writer's own copies. A deleted topic's is nil.
	edited map[TopicID]*Topic
	// rewritten holds those that anything but Append may have changed.
	rewritten map[TopicID]bool
}

// KeyRange is the keys in [Lo, Hi).
type KeyRange struct{ Lo, Hi []byte }

// Writer starts the catalog that follows c. It may be called once on a catalog.
func (c *Catalog) Writer(batch *store.Batch) *Writer {
	next := new(*c)
	next.topics, next.names = c.topics.Copy(), c.names.Copy()
	return &Writer{
		Reader: Reader{Catalog: next, Rows: batch.Reader, open: map[TopicID]*chunkBuilder{}},
		batch:  batch, previous: c, edited: map[TopicID]*Topic{}, rewritten: map[TopicID]bool{},
	}
}

func (w *Writer) edit(id TopicID) *Topic {
	w.rewritten[id] = true
	return w.editCounters(id)
}

// editCounters is edit for a caller that changes only what [Writer.onlyAppended] allows for.
func (w *Writer) editCounters(id TopicID) *Topic {
	t := w.edited[id]
	if t == nil {
		t = new(*w.Topic(id))
		t.Partitions = slices.Clone(t.Partitions)
		w.put(t)
	}
	return t
}

func (w *Writer) put(t *Topic) {
	w.edited[t.ID] = t
	w.topics.Set(t.ID, t)
}

func formerKey(name string) []byte { return append(store.FormerTopics.Key(), name...) }

// Create adds a topic under a free name. If the name has held records before, Create uses up one
// position, so that every head seen by a reader of the old topic is below every head seen by a
// reader of the new one.
func (w *Writer) Create(id TopicID, name string, partitions int, s Settings) *Topic {
	t := &Topic{ID: id, Origin: id, Name: name, Settings: s, Partitions: make([]Partition, partitions), tail: new(tail)}
	if _, ok := w.Rows.Get(formerKey(name)); ok {
		w.Head++
		t.Replaced = w.Head
		w.batch.Delete(formerKey(name))
	}
	w.put(t)
	w.names.Set(name, id)
	return t
}

// CreateHidden adds an empty topic with the name and settings of another. It stays hidden until
// [Writer.Switch].
func (w *Writer) CreateHidden(id TopicID, of *Topic) {
	w.put(&Topic{
		ID: id, Origin: of.Origin, Name: of.Name, Settings: of.Settings, Hidden: true,
		Partitions: make([]Partition, len(of.Partitions)), tail: new(tail),
	})
}

// Switch makes hidden topics visible, and deletes the topics that had their names. It uses up
// one position.
func (w *Writer) Switch(hidden []TopicID) {
	w.Head++
	for _, id := range hidden {
		t := w.edit(id)
		old := w.Named(t.Name)
		t.Settings, t.Hidden, t.Replaced, t.Switched = old.Settings, false, w.Head, w.Head
		w.drop(old)
		w.names.Set(t.Name, id)
	}
}

// Configure replaces a topic's settings.
func (w *Writer) Configure(id TopicID, s Settings) { w.edit(id).Settings = s }

// Delete removes a topic and all that it holds, in constant time.
func (w *Writer) Delete(id TopicID) {
	t := w.Topic(id)
	if !t.Hidden {
		w.names.Delete(t.Name)
		if t.HighWaterMark != 0 || t.Replaced != 0 {
			w.batch.Set(formerKey(t.Name), nil)
		}
		if t.HighWaterMark > t.Switched {
			w.Removals++
			w.Deletions[1].Through = max(w.Deletions[0].Through, w.Deletions[1].Through)
			copy(w.Deletions[:], w.Deletions[1:])
			w.Deletions[len(w.Deletions)-1] = Deletion{w.Removals, t.HighWaterMark}
		}
	}
	w.drop(t)
}

// spans lists where a topic may have rows.
func (t *Topic) spans() []store.Span {
	return []store.Span{store.IndexMarks, store.Postings, store.Runs, store.Buckets, store.Types, t.chunkSpan(), store.Versions, store.Superseded, store.Tombstones, store.KeySnapshots, store.Erased, store.Cold}
}

func (w *Writer) drop(t *Topic) {
	if t.HighWaterMark != 0 {
		for _, span := range t.spans() {
			w.batch.DeleteRange(t.key(span), t.end(span))
			w.batch.Purge(t.key(span))
			w.Garbage = append(w.Garbage, KeyRange{t.key(span), t.end(span)})
		}
	}
	w.tailWeight -= t.tail.weight
	delete(w.open, t.ID)
	w.topics.Delete(t.ID)
	w.edited[t.ID] = nil
}

// Append stores drafts at the next positions. The caller must have validated them against the
// topic. Append keeps no reference to them, but their blocks must stay valid until the entry ends.
func (w *Writer) Append(id TopicID, time int64, drafts []encoded.ParsedDraft) {
	t := w.editCounters(id)
	chunk := w.open[id]
	if chunk == nil {
		chunk = chunkBuilders.Get().(*chunkBuilder)
		w.open[id] = chunk
	}

	t.tail.mu.Lock()
	defer t.tail.mu.Unlock()
	w.tailWeight -= t.tail.weight
	var updates []update
	var homes map[string]int // of the keys in updates, once the topic is scattered
	if t.IsReadModel() {
		updates = make([]update, 0, len(drafts))
	}
	var f encoded.Fields
	for _, d := range drafts {
		w.Head++
		r := encoded.Record{Position: w.Head, Topic: t.Name, Partition: d.Partition, Time: time, Body: d.Body}
		placed := 0
		if parse(&r, &f); len(f.Key) > 0 {
			picked := partitions.Of(f.Key, len(t.Partitions))
			if r.Partition < 0 {
				r.Partition = picked
			}
			if r.Partition != picked && !t.Scattered() {
				t.ScatteredFrom = r.Position
			}
			if t.IsReadModel() && t.Scattered() {
				if homes == nil {
					homes = map[string]int{}
				}
				if r.Partition = w.placeAmong(homes, t, string(f.Key), r.Partition); r.Partition != picked {
					placed = r.Partition + 1
				}
			}
		} else if r.Partition < 0 {
			r.Partition, t.NextPartition = t.NextPartition, (t.NextPartition+1)%len(t.Partitions)
		}

		p := &t.Partitions[r.Partition]
		if at := eventTime(&r, &f); p.Count == 0 || at > p.MaxEventTime {
			p.MaxEventTime = at
		}
		p.Last, p.Count = r.Position, p.Count+1
		t.HighWaterMark, t.Records, t.Bytes = r.Position, t.Records+1, t.Bytes+int64(len(r.Body))
		t.tail.add(t, &r, &f)

		if d.Block != chunk.block && !t.IsReadModel() {
			w.seal(t, chunk)
			chunk.block = d.Block
		}
		chunk.add(&r)
		if t.IsReadModel() {
			updates = append(updates, update{key: string(f.Key), version: version{r.Position, f.Tombstone, int64(len(r.Body)), placed}})
		}
		// A read model's records are removed one by one, so each has its own chunk.
		if t.IsReadModel() || chunk.block == nil && len(chunk.data) >= chunkBytes {
			w.seal(t, chunk)
		}
	}
	w.tailWeight += t.tail.weight
	if t.IsReadModel() {
		w.addVersions(t, time, updates)
	}
}

func (w *Writer) seal(t *Topic, chunk *chunkBuilder) {
	if chunk != nil && len(chunk.data) > 0 {
		w.batch.Set(chunk.key(t), chunk.value())
		chunk.reset()
	}
}

// EndEntry closes the open chunks, so that chunk boundaries do not depend on how entries are
// batched. It flushes all tails once their total weight reaches tailWeight.
func (w *Writer) EndEntry(tailWeight int) {
	for _, id := range slices.Sorted(maps.Keys(w.open)) { // Pebble inserts rows much faster in key order.
		chunk := w.open[id]
		w.seal(w.Topic(id), chunk)
		chunk.block = nil
		chunkBuilders.Put(chunk)
	}
	clear(w.open)
	if w.tailWeight >= tailWeight {
		for _, t := range w.All() {
			if t.tail.weight > 0 {
				w.flushTail(t.ID, maxBucketEntries)
			} else if t.tail.previous != nil {
				w.edit(t.ID).tail = &tail{after: t.tail.after} // Free an idle topic's memory.
			}
		}
	}
}

// Finish writes the counters, and returns the new catalog and the names of the
// topics that changed.
func (w *Writer) Finish() (next *Catalog, changed []string) {
	if w.Counters != w.previous.Counters {
		w.batch.Set(countersKey, store.Encode(w.Counters))
	}
	ids := slices.Sorted(maps.Keys(w.edited))
	w.saveTopics(ids)
	for _, id := range ids {
		if t := w.edited[id]; t != nil {
			changed = append(changed, t.Name)
		} else if old := w.previous.Topic(id); old != nil {
			changed = append(changed, old.Name)
		}
	}
	return w.Catalog, changed
}
