package log

import (
	"bytes"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// minSweepRecords keeps a small topic from being swept after every removal.
const minSweepRecords = 4096

// SweepDue reports whether a topic's indexes should be swept of the postings of removed records.
// A sweep reads the whole index, so unless forced it waits until the removed records number half
// of those held. That keeps its cost proportional to what was removed.
func (r *Reader) SweepDue(t *Topic, force bool) bool {
	if t.RemovedThrough == 0 && t.CompactedThrough == 0 && t.TombstonesThrough == 0 {
		return false
	}
	m := r.indexProgress(t)
	return m.SweepFrom != nil || m.Removed >= max(t.Records/2, minSweepRecords) || m.Removed > 0 && (force || t.Records == 0)
}

// Sweep starts or continues a sweep, doing about work look-ups, and reports whether the sweep is
// finished. It does not affect results.
func (w *Writer) Sweep(id TopicID, work int) bool {
	t := w.Topic(id)
	m := w.indexProgress(t)
	if m.SweepFrom == nil {
		m.Removed, m.SweepFrom = 0, t.key(store.Postings)
	}
	defer func() { w.setIndexProgress(t, m) }()

	for span := store.Span(m.SweepFrom[0]); span <= store.Types; span++ {
		for key, value := range w.Rows.Rows(m.SweepFrom, t.end(span)) {
			if work <= 0 {
				m.SweepFrom = bytes.Clone(key)
				return false
			}
			if span == store.Buckets {
				work -= w.sweepBucket(t, key, value)
			} else {
				work -= w.sweepRow(t, key, value)
			}
		}
		m.SweepFrom = t.key(span + 1)
	}
	m.SweepFrom = nil

	for _, span := range t.spans() {
		garbage := KeyRange{t.key(span), t.end(span)}
		if span == store.Chunks {
			garbage.Hi = t.key(span, t.RemovedThrough+1)
		}
		w.Garbage = append(w.Garbage, garbage)
	}
	return true
}

// sweepRow drops the positions of removed records from a row, and returns the work done.
func (w *Writer) sweepRow(t *Topic, key, value []byte) (work int) {
	var next api.Position // the next record known to be held
	positions := w.filterRow(key, value, func(p api.Position) bool {
		if held, known := w.recallHeld(t, p); known {
			return held
		}
		if work++; next < p { // Even a position that a look-up passes over may cost it some deleted rows.
			next = End
			if chunk, _, ok := w.Rows.First(t.key(store.States, p), t.key(store.States, lastPosition(key)+1)); ok {
				next = lastPosition(chunk)
			}
		}
		return next == p
	})
	return work + 1 + positions/32
}

// sweepBucket is [Writer.sweepRow] for a bucket, whose entries are in no order.
func (w *Writer) sweepBucket(t *Topic, key, value []byte) (work int) {
	positions := w.filterRow(key, value, func(p api.Position) bool {
		held, known := w.recallHeld(t, p)
		if !known {
			work++
			_, _, held = w.Rows.First(t.key(store.States, p), t.key(store.States, p+1))
		}
		return held
	})
	return work + 1 + positions/32
}

// filterRow rewrites a row of any index with only the positions that stay, and returns how many it
// had.
func (w *Writer) filterRow(key, value []byte, stays func(api.Position) bool) (positions int) {
	if store.Span(key[0]) == store.Buckets {
		return w.filterBucket(key, value, stays)
	}
	var row, kept run
	if store.Span(key[0]) == store.Runs {
		row = decodeRun(value)
	} else {
		row.positions = readPositions(nil, &encoded.Decoder{Rest: value})
	}
	for i, p := range row.positions {
		if stays(p) {
			kept.positions = append(kept.positions, p)
			if row.ordinals != nil {
				kept.ordinals, kept.eventTimes = append(kept.ordinals, row.ordinals[i]), append(kept.eventTimes, row.eventTimes[i])
			}
		}
	}

	switch kept.maxEventTime = row.maxEventTime; {
	case len(kept.positions) == len(row.positions):
	case len(kept.positions) == 0:
		w.batch.Delete(key)
	case row.ordinals != nil:
		w.batch.Set(key, kept.encode(nil))
	default:
		w.batch.Set(key, appendPositions(nil, kept.positions))
	}
	return len(row.positions)
}

func (w *Writer) filterBucket(key, value []byte, stays func(api.Position) bool) (positions int) {
	var kept []byte
	b := readBucket(key, value)
	for entry := range b.all() {
		if stays(b.position(entry)) {
			kept = append(kept, entry...)
		}
	}
	if len(kept) == 0 {
		w.batch.Delete(key)
	} else if len(kept) < len(value) {
		w.batch.Set(key, kept)
	}
	return len(value) / entryBytes
}
