package log

import (
	"iter"
	"slices"
	"sort"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
)

// A record's offset is the number of records that were appended to its partition before it. The
// partition index has it, as the ordinal minus one, and the next offset is [Partition.Count]. So
// removal changes no offset, and a new topic, or a rebuilt table, counts from 0 again.

// Offsets finds the offsets of records. It keeps one row of each partition's index, so records
// that are near each other cost one look-up together.
type Offsets struct {
	r    *Reader
	rows map[topicPartition]*run
}

type topicPartition struct {
	topic     TopicID
	partition int
}

// Offsets returns a finder that is valid for as long as r is.
func (r *Reader) Offsets() Offsets { return Offsets{r, map[topicPartition]*run{}} }

// Of returns the offset of a record that t holds.
func (o Offsets) Of(t *Topic, rec *encoded.Record) int64 {
	at := topicPartition{t.ID, rec.Partition}
	if row := o.rows[at]; row != nil {
		if i, ok := slices.BinarySearch(row.positions, rec.Position); ok {
			return row.ordinal(i) - 1
		}
	}
	for row := range o.r.runs(t, rec.Partition, rec.Position) {
		if i, ok := slices.BinarySearch(row.positions, rec.Position); ok {
			o.rows[at] = &row
			return row.ordinal(i) - 1
		}
	}
	store.Corrupt("record %d of topic %q is not in its partition's index", rec.Position, t.Name)
	return 0
}

// WithOffsets returns a copy of records in which each has its offset. They must have been read
// from r: from the given topics, or from visible ones.
func (r *Reader) WithOffsets(records *encoded.Records, topics ...*Topic) (out encoded.Records) {
	const offsetBytes = 8
	out.Grow(len(records.Bytes()) + records.Len()*offsetBytes)
	offsets := r.Offsets()
	var t *Topic
	var with encoded.Record
	for rec := range records.All() {
		if t == nil || t.Name != rec.Topic {
			if i := slices.IndexFunc(topics, func(t *Topic) bool { return t.Name == rec.Topic }); i >= 0 {
				t = topics[i]
			} else {
				t = r.Named(rec.Topic)
			}
		}
		body := rec.Body.AppendWithOffset(with.Body[:0], offsets.Of(t, rec))
		with = *rec
		with.Body = body
		out.Append(&with)
	}
	return out
}

// BeforeOffset returns a position after which a partition holds exactly its records from an
// offset on. It bisects the partition's index. It refuses an offset that retention has removed,
// or that is beyond the next one. Replicas may return different positions for a read model.
func (r *Reader) BeforeOffset(t *Topic, partition int, offset int64) (api.Position, *api.Error) {
	next := t.Partitions[partition].Count
	if offset < 0 || offset > next {
		return 0, validate.Invalid("from_offset", "%d is outside partition %d of topic %q, whose next offset is %d", offset, partition, t.Name, next)
	}
	prefix := t.runPrefix(partition)
	lo := t.RemovedThrough + 1
	for hi := t.tail.after; lo <= hi; {
		mid := lo + (hi-lo)/2
		if key, value, ok := r.Rows.First(appendPosition(prefix, mid), store.PrefixEnd(prefix)); !ok {
			hi = mid - 1
		} else if row := decodeRun(value); row.ordinal(len(row.positions)-1) <= offset {
			lo = lastPosition(key) + 1
		} else if row.ordinal(0) <= offset+1 {
			lo = mid
			break
		} else {
			hi = mid - 1
		}
	}
	before, first := r.Head, next
	for row := range r.runs(t, partition, lo) {
		n := len(row.positions)
		if i := sort.Search(n, func(i int) bool { return row.ordinal(i) > offset && row.positions[i] > t.RemovedThrough }); i < n {
			before, first = row.positions[i]-1, row.ordinal(i)-1
			break
		}
	}
	if erased := r.erasedAfter(t, partition, offset) - r.erasedAfter(t, partition, first); first-erased > offset && !t.IsReadModel() {
		return 0, r.HistoryMissing(t, "partition %d of topic %q no longer holds its records before offset %d", partition, t.Name, first)
	}
	return before, nil
}

// HeldOffsets yields the position and offset of each record that a partition holds.
func (r *Reader) HeldOffsets(t *Topic, partition int) iter.Seq2[api.Position, int64] {
	return func(yield func(api.Position, int64) bool) {
		for row := range r.runs(t, partition, t.RemovedThrough+1) {
			for i, p := range row.positions {
				held := p > t.RemovedThrough
				if t.IsReadModel() {
					_, _, held = r.Rows.First(t.key(store.States, p), t.key(store.States, p+1))
				}
				if held && !yield(p, row.ordinal(i)-1) {
					return
				}
			}
		}
	}
}

// resolveOffset turns a start at an offset into one after a position.
func (rd *queryRun) resolveOffset() *api.Error {
	if rd.FromOffset == nil {
		return nil
	}
	if len(rd.Topics) != 1 || len(rd.Partitions) != 1 || rd.Reverse {
		return validate.Invalid("from_offset", "the read must go forwards through one partition of one topic")
	}
	t, partition, offset := rd.Topics[0], rd.Partitions[0], *rd.FromOffset
	after, err := rd.BeforeOffset(t, partition, offset)
	if err != nil || offset == 0 { // From the earliest record, removed tombstones do not matter.
		return err
	}
	if t.IsReadModel() { // Start at the record before, so that a tombstone removed since is noticed.
		previous, _ := rd.Last(Range{Topic: t, Through: after, Windows: t.Only(partition)})
		after = previous.Position
	}
	if after > 0 {
		rd.Selection = new(*rd.Selection)
		rd.After = &after
	}
	return nil
}
