package log

import (
	"maps"
	"slices"

	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/partitions"
)

// DefaultTailWeight is how many postings wait in memory before they are written.
// More would make the lists longer and cheaper, and the pause to write them and
// the rebuild at start-up longer too.
const DefaultTailWeight = 128 << 10

// Writer makes the next catalog, and its rows in a batch. Its reads see its
// writes. A *Topic that was obtained before a write may not show that write.
type Writer struct {
	Reader
	// Garbage lists the key ranges in which much has been deleted.
	Garbage []KeyRange

	batch    *store.Batch
	previous *Catalog
	// edited holds this writer's own copies. A deleted topic's is nil.
	edited map[TopicID]*Topic
}

// KeyRange is the rows from Lo and before Hi.
type KeyRange struct{ Lo, Hi []byte }

// Writer starts the catalog that follows c. It may be called once on a catalog.
func (c *Catalog) Writer(batch *store.Batch) *Writer {
	next := new(*c)
	next.topics, next.names = c.topics.Copy(), c.names.Copy()
	return &Writer{
		Reader: Reader{Catalog: next, Rows: batch.Reader, open: map[TopicID]*chunkBuilder{}},
		batch:  batch, previous: c, edited: map[TopicID]*Topic{},
	}
}

func (w *Writer) edit(id TopicID) *Topic {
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

// Create adds a topic under a name that is free. If the name has held records
// before, that takes a position, so that every head which a reader of the old
// topic saw is below every head which a reader of the new one can see.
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

// CreateHidden adds an empty twin of a topic, out of sight until [Writer.Switch].
func (w *Writer) CreateHidden(id TopicID, of *Topic) {
	w.put(&Topic{
		ID: id, Origin: of.Origin, Name: of.Name, Settings: of.Settings, Hidden: true,
		Partitions: make([]Partition, len(of.Partitions)), tail: new(tail),
	})
}

// Switch gives hidden topics their names, and deletes the topics that had them.
// It takes one position.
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
	return []store.Span{store.IndexMarks, store.Postings, store.Runs, store.Buckets, t.chunkSpan(), store.Versions, store.Superseded, store.Tombstones}
}

func (w *Writer) drop(t *Topic) {
	if t.HighWaterMark != 0 {
		for _, span := range t.spans() {
			w.batch.DeleteRange(t.key(span), t.end(span))
			w.batch.Purge(t.key(span))
			w.Garbage = append(w.Garbage, KeyRange{t.key(span), t.end(span)})
		}
	}
	w.unindexed -= t.tail.weight
	delete(w.open, t.ID)
	w.topics.Delete(t.ID)
	w.edited[t.ID] = nil
}

// Append gives drafts the next positions. They must have been checked, and fit
// the topic. It keeps no reference to them.
func (w *Writer) Append(id TopicID, time int64, drafts []encoded.ParsedDraft) {
	t := w.edit(id)
	chunk := w.open[id]
	if chunk == nil {
		chunk = chunkBuilders.Get().(*chunkBuilder)
		w.open[id] = chunk
	}

	t.tail.mu.Lock()
	defer t.tail.mu.Unlock()
	w.unindexed -= t.tail.weight
	var updates []update
	if t.IsReadModel() {
		updates = make([]update, 0, len(drafts))
	}
	var f encoded.Fields
	for _, d := range drafts {
		w.Head++
		r := encoded.Record{Position: w.Head, Topic: t.Name, Partition: d.Partition, Time: time, Body: d.Body}
		if parse(&r, &f); len(f.Key) > 0 {
			r.Partition = partitions.Of(f.Key, len(t.Partitions))
		} else if r.Partition < 0 {
			r.Partition, t.Spread = t.Spread, (t.Spread+1)%len(t.Partitions)
		}

		p := &t.Partitions[r.Partition]
		if at := eventTime(&r, &f); p.Count == 0 || at > p.MaxEventTime {
			p.MaxEventTime = at
		}
		p.Last, p.Count = r.Position, p.Count+1
		t.HighWaterMark, t.Records, t.Bytes = r.Position, t.Records+1, t.Bytes+int64(len(r.Body))
		t.tail.add(&r, &f, !t.IsReadModel())

		chunk.add(&r)
		if t.IsReadModel() {
			updates = append(updates, update{key: string(f.Key), version: version{r.Position, f.Tombstone, int64(len(r.Body))}})
		}
		// A read model's records are removed one by one, so each has its own chunk.
		if t.IsReadModel() || len(chunk.data) >= chunkBytes {
			w.seal(t, chunk)
		}
	}
	w.unindexed += t.tail.weight
	if t.IsReadModel() {
		w.addVersions(t, time, updates)
	}
}

func (w *Writer) seal(t *Topic, chunk *chunkBuilder) {
	if chunk != nil && len(chunk.data) > 0 {
		w.batch.Set(chunk.key(t), chunk.data)
		chunk.data = chunk.data[:0]
	}
}

// EndEntry closes the open chunks, so that their bounds depend on the entry alone.
// It writes the tails out once together they reach tailWeight.
func (w *Writer) EndEntry(tailWeight int) {
	for id, chunk := range w.open {
		w.seal(w.Topic(id), chunk)
		chunkBuilders.Put(chunk)
	}
	clear(w.open)
	if w.unindexed >= tailWeight {
		for _, t := range w.All() {
			if t.tail.weight > 0 {
				w.writeTail(t.ID, bucketRoom)
			} else if t.tail.earlier != nil {
				w.edit(t.ID).tail = &tail{after: t.tail.after} // An idle topic gives its memory back.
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
	for _, id := range slices.Sorted(maps.Keys(w.edited)) {
		var stored, now []Partition
		old, t := w.previous.Topic(id), w.edited[id]
		if old != nil {
			stored = old.Partitions
		}
		if t != nil {
			now = t.Partitions
			w.batch.Set(topicKey(id), store.Encode(t))
			changed = append(changed, t.Name)
		} else if old != nil {
			w.batch.Delete(topicKey(id))
			changed = append(changed, old.Name)
		}
		store.SavePages(w.batch, partitionsKey(id), stored, now)
	}
	return w.Catalog, changed
}
