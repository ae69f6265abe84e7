package schedules

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Writer builds the next catalog, and writes its rows to a batch. It copies nothing until its
// first change. Of the catalog's methods, Describe and NextDue are exact only after Finish.
type Writer struct {
	*Catalog
	batch    *store.Batch
	previous *Catalog
	// edited holds this writer's own copies. A deleted topic's is nil.
	edited map[log.TopicID]*topicState
}

// Writer starts the catalog that follows c.
func (c *Catalog) Writer(batch *store.Batch) Writer {
	return Writer{Catalog: c, batch: batch, previous: c}
}

func (w *Writer) edit(topic log.TopicID) *topicState {
	if w.edited == nil {
		w.Catalog, w.edited = &Catalog{w.topics.Copy()}, map[log.TopicID]*topicState{}
	}
	t := w.edited[topic]
	if t == nil {
		t = new(topicState)
		if old, ok := w.topics.Get(topic); ok {
			*t = *old
			t.front = slices.Clone(t.front)
		}
		w.edited[topic] = t
		w.topics.Set(topic, t)
	}
	return t
}

// Set stores a schedule, and reports whether it replaced a pending one. It keeps no reference to
// the record.
func (w *Writer) Set(topic log.TopicID, name string, due int64, record encoded.ParsedDraft) (replaced bool) {
	replaced = w.Cancel(topic, name)
	t := w.edit(topic)
	t.Serial++
	p := Pending{Place{due, t.Serial}, name, record}
	t.add(p.Place)
	key := p.key()
	w.batch.Set(p.Append(timeline(topic)), p.encode())
	w.batch.Set(nameRow(topic, name), p.Append(slices.Clip(key)))
	if len(key) > 0 {
		w.batch.Set(p.Append(keyRows(topic, key)), []byte(name))
	}
	return replaced
}

// Cancel removes a schedule, and reports whether it was pending.
func (w *Writer) Cancel(topic log.TopicID, name string) (pending bool) {
	place, key, pending := lookUpName(w.batch.Reader, topic, name)
	if pending {
		w.remove(topic, name, place, key)
	}
	return pending
}

func (w *Writer) remove(topic log.TopicID, name string, place Place, key []byte) {
	w.edit(topic).remove(place)
	w.batch.Delete(place.Append(timeline(topic)))
	w.batch.Delete(nameRow(topic, name))
	if len(key) > 0 {
		w.batch.Delete(place.Append(keyRows(topic, key)))
	}
}

// The work of one [Writer.Fire]. It is a few milliseconds, so other writes hardly wait for it.
const (
	maxFiredRecords = 1000
	maxFiredBytes   = 4 << 20
	maxFiredTopics  = 100
)

// Fire removes some of the schedules that are due through a time, and passes each topic's records
// to appendTo, in order. The topics share the work, so that one topic's backlog does not delay the
// others. If very many have records due, the longest overdue go first.
func (w *Writer) Fire(through int64, appendTo func(log.TopicID, []encoded.ParsedDraft)) {
	topics, bytesLeft := w.dueTopics(through), maxFiredBytes
	for _, topic := range topics {
		if bytesLeft <= 0 {
			return
		}
		var records []encoded.ParsedDraft
		size := 0
		for p := range w.List(w.batch.Reader, topic, "", Start) {
			if p.Due > through {
				break
			}
			w.remove(topic, p.Name, p.Place, p.key())
			t := w.edit(topic)
			if t.Fired++; t.frontEnd.compare(p.Place) <= 0 {
				t.frontEnd = p.next()
			}
			p.Record.Body = bytes.Clone(p.Record.Body)
			records, size = append(records, p.Record), size+len(p.Name)+len(p.Record.Body)
			// Looking for a row that is not due could mean stepping over many deletions.
			if t.Pending == 0 || t.first().Due > through || len(records) >= maxFiredRecords/len(topics) || size >= maxFiredBytes/len(topics) {
				break
			}
		}
		appendTo(topic, records)
		bytesLeft -= size
	}
}

// dueTopics returns up to maxFiredTopics topics that have a schedule due, the earliest first.
func (w *Writer) dueTopics(through int64) (topics []log.TopicID) {
	for topic, t := range w.edited {
		if t != nil {
			t.refill(w.batch.Reader, topic)
		}
	}
	due := map[log.TopicID]int64{}
	w.topics.Scan(func(topic log.TopicID, t *topicState) bool {
		if t.Pending > 0 && t.first().Due <= through {
			topics, due[topic] = append(topics, topic), t.first().Due
		}
		return true
	})
	slices.SortStableFunc(topics, func(a, b log.TopicID) int { return cmp.Compare(due[a], due[b]) })
	return topics[:min(len(topics), maxFiredTopics)]
}

// EraseKey removes up to limit pending schedules whose record has a key. If more are left, it
// returns a cursor for the next call, which then need not step over this one's deletions. The
// search wraps around, so any cursor is safe, and so is setting a schedule between two calls.
//
// It marks the topic's schedules for a purge even if none is pending, because the files may still
// hold some that have fired or were cancelled.
func (w *Writer) EraseKey(topic log.TopicID, key string, cursor []byte, limit int) (removed int, next []byte) {
	if w.Totals(topic).Serial == 0 {
		return 0, nil
	}
	for _, span := range spans {
		w.batch.Purge(span.Key(uint64(topic)))
	}
	prefix := keyRows(topic, []byte(key))
	from := slices.Concat(prefix, cursor)
	for _, part := range []log.KeyRange{{Lo: from, Hi: store.PrefixEnd(prefix)}, {Lo: prefix, Hi: from}} {
		for row, name := range w.batch.Rows(part.Lo, part.Hi) {
			if removed >= limit {
				return removed, ReadPlace(row).Append(nil)
			}
			w.remove(topic, string(name), ReadPlace(row), []byte(key))
			removed++
		}
	}
	return removed, nil
}

// DeleteTopic removes all of a topic's schedules in constant time, and returns their key ranges.
func (w *Writer) DeleteTopic(topic log.TopicID) (garbage []log.KeyRange) {
	if w.Totals(topic).Serial == 0 {
		return nil
	}
	for _, span := range spans {
		rows := log.KeyRange{Lo: span.Key(uint64(topic)), Hi: span.Key(uint64(topic) + 1)}
		w.batch.DeleteRange(rows.Lo, rows.Hi)
		w.batch.Purge(rows.Lo)
		garbage = append(garbage, rows)
	}
	w.edit(topic)
	w.edited[topic] = nil
	w.topics.Delete(topic)
	return garbage
}

// Finish writes the totals, and returns the new catalog. Sooner says that some topic now has an
// earlier first schedule than before.
func (w *Writer) Finish() (next *Catalog, sooner bool) {
	if w.edited == nil {
		return w.Catalog, false
	}
	for _, topic := range slices.Sorted(maps.Keys(w.edited)) {
		t := w.edited[topic]
		if t == nil {
			w.batch.Delete(totalsRow(topic))
			continue
		}
		t.refill(w.batch.Reader, topic)
		w.batch.Set(totalsRow(topic), store.Encode(t.Totals))
		old, had := w.previous.topics.Get(topic)
		sooner = sooner || t.Pending > 0 && (!had || old.Pending == 0 || t.first().Due < old.first().Due)
	}
	return w.Catalog, sooner
}
