package log

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/validate"
)

// A live reader skips to the head once its backlog reaches either limit. Both are well above the
// backlog left by a burst of the largest commits.
const (
	liveRecords = 50_000
	liveBytes   = 32 << 20
)

// CheckSelection validates a read without looking at the state.
func CheckSelection(s *reads.Selection) *api.Error {
	var starts []string
	for name, given := range map[string]bool{"after": s.After != nil, "from": s.From != nil, "since": !s.Since.IsZero(), "start": s.Start != "", "cursor": s.Cursor != "", "from_offset": s.FromOffset != nil} {
		if given {
			starts = append(starts, name)
		}
	}
	switch slices.Sort(starts); {
	case len(starts) > 1:
		return validate.Invalid(starts[1], "a read has one starting point, and this one has %s", strings.Join(starts, " and "))
	case s.Reverse && s.Start == api.StartEarliest:
		return validate.Invalid("start", "nothing comes before the earliest record; a reverse read starts at the latest")
	case s.Reverse && s.Live:
		return validate.Invalid("reverse", "a live read goes forwards")
	}
	for _, p := range s.Partitions {
		if p < 0 || p >= api.MaxPartitions {
			return validate.Invalid("partition", "%d is not a partition: they are numbered from 0", p)
		}
	}
	return cmp.Or(
		validate.Choice("start", s.Start, api.StartEarliest, api.StartLatest),
		CheckTime("since", s.Since), CheckTime("until_time", s.UntilTime),
		validate.Page(s.Limit, s.MinBytes, s.MaxBytes, s.Wait), validate.Filter(s.Key, s.Tags, s.Types),
	)
}

// CheckTime refuses a negative time.
func CheckTime(field string, t time.Time) *api.Error {
	if !t.IsZero() && t.Unix() < 0 {
		return validate.Invalid(field, "%s is negative: times start in 1970", t.UTC().Format(time.RFC3339))
	}
	return nil
}

// Query is a read of some topics.
type Query struct {
	*reads.Selection
	Timeline *Timeline
	// Topics is sorted by name. If it is nil, all topics are read.
	Topics []*Topic
}

// Result is a page, and where it began.
type Result struct {
	reads.Page
	Bytes int
	// Start is a cursor that reads the same page again, even after the head has moved.
	Start reads.Cursor
	// ReadAhead is set if the reader is likely to ask for the next page at once.
	ReadAhead *ReadAhead
}

// queryRun is one evaluation of a [Query].
type queryRun struct {
	*Reader
	Query
	topics []*Topic
	cursor reads.Cursor
}

// Read returns a page. The selection must have passed [CheckSelection].
func (r *Reader) Read(q Query) (*Result, *api.Error) {
	rd := &queryRun{Reader: r, Query: q, topics: q.Topics, cursor: r.Cursor(q.Timeline, q.Topics, 0)}
	if rd.cursor.Reverse = q.Reverse; q.Topics == nil {
		rd.topics = slices.Collect(r.Visible())
	}
	for _, p := range q.Partitions {
		if len(q.Topics) == 1 && p >= len(q.Topics[0].Partitions) {
			return nil, validate.Invalid("partition", "topic %q has partitions 0 to %d, and no %d", q.Topics[0].Name, len(q.Topics[0].Partitions)-1, p)
		}
	}
	if err := rd.resolveOffset(); err != nil {
		return nil, err
	}
	err := rd.start()
	if q.Live && err != nil && err.Code == api.ErrHistoryMissing {
		return rd.skipToHead(), nil
	}
	if err != nil {
		return nil, err
	}
	end, final, err := rd.end()
	if err != nil {
		return nil, err
	}

	page := r.Page(rd.ranges(end), q.Reverse, PageLimit{q.Limit, q.MaxBytes}, nil)
	if q.Live && !page.Complete && rd.tooFarBehind() {
		return rd.skipToHead(), nil
	}
	next := page.Last
	if page.Complete && q.Reverse {
		next = min(rd.cursor.Position, end)
	} else if page.Complete {
		next = max(rd.cursor.Position, end)
	}
	res := rd.result(next)
	res.Records, res.Bytes, res.CaughtUp, res.Ended = page.Records, page.Bytes, page.Complete, page.Complete && final
	if q.Offsets {
		res.Records = r.WithOffsets(&page.Records, q.Topics...)
	}
	if !page.Complete && page.Bytes >= minReadAheadBytes && len(q.Topics) == 1 && !q.Reverse && q.Key == "" && len(q.Tags) == 0 {
		res.ReadAhead = &ReadAhead{q.Topics[0].ID, next, page.Bytes}
	}
	return res, nil
}

// Cursor returns a cursor at a position, for a reader that has missed no records so far. Nil
// topics means all topics.
func (r *Reader) Cursor(timeline *Timeline, topics []*Topic, at api.Position) reads.Cursor {
	c := reads.Cursor{History: timeline.History, Position: at, Removals: r.Removals}
	for _, t := range topics {
		c.Names = crc32.Update(c.Names, crc32.IEEETable, []byte(t.Name+" "))
		c.Topics = crc32.Update(c.Topics, crc32.IEEETable, binary.BigEndian.AppendUint64(nil, uint64(t.ID)))
	}
	return c
}

func (rd *queryRun) result(next api.Position) *Result {
	c := rd.cursor
	c.Position = next
	return &Result{Start: rd.cursor, Page: reads.Page{Next: next, Cursor: c.String(), Head: rd.Head, History: rd.Timeline.History}}
}

// skipToHead answers a live read that has fallen too far behind.
func (rd *queryRun) skipToHead() *Result {
	res := rd.result(rd.Head)
	res.CaughtUp, res.Skipped = true, &reads.Skip{From: rd.NextPosition(rd.cursor.Position), To: rd.Head}
	return res
}

func (rd *queryRun) tooFarBehind() bool {
	var records, bytes int64
	for _, t := range rd.topics {
		each := t.Bytes / max(t.Records, 1)
		if most := rd.Distance(rd.cursor.Position, rd.Head); most < liveRecords && most*each < liveBytes {
			continue
		}
		for p := range t.Partitions {
			n := rd.Backlog(t, p, rd.cursor.Position).Records
			records, bytes = records+n, bytes+n*each
		}
	}
	return records >= liveRecords || bytes >= liveBytes
}

// ranges returns what lies between the cursor, exclusive, and end, inclusive.
func (rd *queryRun) ranges(end api.Position) []Range {
	ranges := make([]Range, 0, len(rd.topics))
	for _, t := range rd.topics {
		in := Range{Topic: t, After: rd.cursor.Position, Through: end, Key: rd.Key, Tags: rd.Tags, Types: rd.Types}
		if rd.Reverse {
			in.After, in.Through = end-1, max(rd.cursor.Position, 1)-1
		}
		if rd.Topics == nil {
			in.After = max(in.After, t.Switched) // Leave out what a rebuild wrote while the table was hidden.
		}
		if in.After >= t.HighWaterMark {
			continue
		}
		if len(rd.Partitions) > 0 {
			in.Windows = t.Only(rd.Partitions...)
		}
		ranges = append(ranges, in)
	}
	return ranges
}

// minReadAheadBytes is the page size from which a reader is assumed to be replaying the topic.
const minReadAheadBytes = 1 << 20

// ReadAhead names the records that a reader is likely to ask for next.
type ReadAhead struct {
	topic TopicID
	after api.Position
	bytes int
}

// Preload brings those records into the store's cache.
func (r *Reader) Preload(s ReadAhead) {
	t := r.Topic(s.topic)
	if t == nil {
		return
	}
	for _, chunk := range r.Rows.Rows(t.key(t.chunkSpan(), s.after+1), t.end(t.chunkSpan())) {
		if s.bytes -= len(chunk); s.bytes <= 0 {
			return
		}
	}
}
