package log

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// A topic's counters are in two rows of JSON, which cost more to write than a few records do. So a
// batch that appends to many topics writes their new counters to one row of the journal instead.
// A topic's own rows catch up when anything else changes it, as the flush of its tail does.
//
// The stored state of a topic is therefore its rows, plus the journal's entries with a higher
// high-water mark. Replicas batch entries differently, so their journals and those rows differ,
// and [Reader.CurrentTopicRows] gives what is the same on all.
const (
	// minJournalTopics is how many topics a batch must change to use the journal.
	minJournalTopics = 32
	// maxJournalEntries bounds what a start reads. At this size all topics' rows are written.
	maxJournalEntries = 128 << 10
)

// counterJournal describes the stored journal. Only the latest catalog's writer uses it.
type counterJournal struct {
	keys    [][]byte
	entries int
	// behind holds the topics whose own rows are out of date.
	behind map[TopicID]bool
}

// journalEntry is what a batch's appends made of one topic's counters.
type journalEntry struct {
	topic          TopicID
	highWaterMark  api.Position
	records, bytes int64
	nextPartition  int
	// partitions holds the number, Last, Count and MaxEventTime of each partition that changed.
	partitions []byte
}

func appendJournalEntry(row []byte, old, t *Topic) []byte {
	for _, n := range [...]int64{int64(t.ID), int64(t.HighWaterMark), t.Records, t.Bytes, int64(t.NextPartition)} {
		row = binary.AppendVarint(row, n)
	}
	changed := make([]byte, 0, 128)
	for i := range t.Partitions {
		if p := &t.Partitions[i]; p.Count != old.Partitions[i].Count {
			for _, n := range [...]int64{int64(i), int64(p.Last), p.Count, p.MaxEventTime} {
				changed = binary.AppendVarint(changed, n)
			}
		}
	}
	return encoded.AppendBytes(row, changed)
}

// journalEntries yields the entries of a row, which alias it.
func journalEntries(row []byte) iter.Seq[journalEntry] {
	return func(yield func(journalEntry) bool) {
		for d := (encoded.Decoder{Rest: row}); len(d.Rest) > 0; {
			e := journalEntry{TopicID(d.Int()), api.Position(d.Int()), d.Int(), d.Int(), int(d.Int()), d.Bytes()}
			if d.Bad {
				store.Corrupt("a row of the counters' journal is malformed")
			}
			if !yield(e) {
				return
			}
		}
	}
}

func (e *journalEntry) applyTo(t *Topic) {
	t.HighWaterMark, t.Records, t.Bytes, t.NextPartition = e.highWaterMark, e.records, e.bytes, e.nextPartition
	for d := (encoded.Decoder{Rest: e.partitions}); len(d.Rest) > 0; {
		i, last, count, maxEventTime := d.Int(), api.Position(d.Int()), d.Int(), d.Int()
		if d.Bad || i < 0 || i >= int64(len(t.Partitions)) {
			store.Corrupt("the journal's counters of topic %q are malformed", t.Name)
		}
		p := &t.Partitions[i]
		p.Last, p.Count, p.MaxEventTime = last, count, maxEventTime
	}
}

// loadJournal brings the counters of a catalog that is being loaded up to date.
func (r *Reader) loadJournal() {
	j := &counterJournal{behind: map[TopicID]bool{}}
	for key, row := range r.Rows.Prefixed(store.CounterJournal.Key()) {
		j.keys = append(j.keys, store.CounterJournal.Key(store.LastNumber(key)))
		for e := range journalEntries(row) {
			j.entries++
			if t := r.Topic(e.topic); t != nil && e.highWaterMark > t.HighWaterMark {
				e.applyTo(t)
				j.behind[t.ID] = true
			}
		}
	}
	r.journal = j
}

// onlyAppended reports whether a journal entry can hold all that this writer changed of a topic.
func (w *Writer) onlyAppended(old, t *Topic) bool {
	return old != nil && t != nil && !w.rewritten[t.ID] && !t.IsReadModel() &&
		t.HighWaterMark > old.HighWaterMark && t.ScatteredFrom == old.ScatteredFrom
}

// saveTopics stores the changes to these topics, which are in order.
func (w *Writer) saveTopics(ids []TopicID) {
	j := w.journal
	// Format 1, which has no type index, has no journal either.
	useJournal := w.TypesIndexed && len(ids) >= minJournalTopics
	var row []byte
	var rest []TopicID
	for _, id := range ids {
		if old, t := w.previous.Topic(id), w.edited[id]; useJournal && w.onlyAppended(old, t) {
			row, j.behind[id] = appendJournalEntry(row, old, t), true
			j.entries++
		} else {
			rest = append(rest, id)
		}
	}
	if row != nil {
		key := store.CounterJournal.Key(uint64(w.Head))
		w.batch.Set(key, row)
		j.keys = append(j.keys, key)
	}
	w.writeTopicRows(rest)
	if j.entries >= maxJournalEntries {
		w.writeTopicRows(slices.Sorted(maps.Keys(j.behind)))
	}
	if len(j.behind) == 0 {
		for _, key := range j.keys {
			w.batch.Delete(key)
		}
		j.keys, j.entries = nil, 0
	}
}

// writeTopicRows writes or deletes the own rows of these topics, which are in order.
func (w *Writer) writeTopicRows(ids []TopicID) {
	// All topics come before all partitions, which is key order.
	for _, id := range ids {
		if t := w.Topic(id); t != nil {
			w.batch.Set(topicKey(id), store.Encode(t))
		} else if w.previous.Topic(id) != nil {
			w.batch.Delete(topicKey(id))
		}
	}
	for _, id := range ids {
		var stored, now []Partition
		if t := w.Topic(id); t != nil {
			now = t.Partitions
		}
		if old := w.previous.Topic(id); old != nil && (now == nil || !w.journal.behind[id]) {
			stored = old.Partitions
		}
		store.SavePages(w.batch, partitionsKey(id), stored, now)
		delete(w.journal.behind, id)
	}
}

// CurrentTopicRows returns, by key, what the journal's topics would have in their own rows if
// those were written now.
func (r *Reader) CurrentTopicRows() map[string][]byte {
	rows := map[string][]byte{}
	for _, row := range r.Rows.Prefixed(store.CounterJournal.Key()) {
		for e := range journalEntries(row) {
			if t, key := r.Topic(e.topic), string(topicKey(e.topic)); t != nil && rows[key] == nil {
				rows[key] = store.Encode(t)
				for key, page := range store.Pages(partitionsKey(t.ID), t.Partitions) {
					rows[string(key)] = page
				}
			}
		}
	}
	return rows
}
