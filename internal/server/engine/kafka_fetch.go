package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

const (
	// fetchRecordBytes and fetchBatchBytes are about what Kafka's encoding adds to a record's
	// body, and to a partition's records.
	fetchRecordBytes, fetchBatchBytes = 8, 61
	// maxFetchRecords bounds one topic's page, and so the time for which it holds a view.
	maxFetchRecords = 100_000
	// A fetch that is short of its minimum reads all its records again at each attempt. So it rests
	// for fetchRestFactor times as long as the last one took, up to maxFetchRest.
	fetchRestFactor, maxFetchRest = 20, 100 * time.Millisecond
)

func init() {
	handle(handlers, wire.KafkaFetch, (*call).kafkaFetch)
	handle(handlers, wire.KafkaOffsets, (*call).kafkaOffsets)
}

// kafkaFetch is linearizable, so no node reports a lower end than another has, and an offset beyond
// the end is truly out of range.
func (c *call) kafkaFetch(req *wire.FetchRequest) (*wire.FetchReply, error) {
	p := newLongPoll(req.Wait)
	due, restUntil := p.deadline, time.Time{}
	p.every, p.due = contactInterval, &due
	for _, t := range req.Topics {
		p.subjects = append(p.subjects, fsm.Topic(t.Name))
	}
	if err := c.replica.Sync(c.ctx); err != nil {
		return nil, err
	}
	var archiveErr error
	try := func(v *fsm.View, last bool) (*wire.FetchReply, error) {
		if err := c.checkContact(&wire.Freshness{Consistency: api.Connected}); err != nil {
			return nil, err
		}
		if due = p.deadline; !last && time.Now().Before(restUntil) {
			due = restUntil
			return nil, errNotYet
		}
		defer c.acquirePageSlot()()
		began := time.Now()
		f := fetch{View: v, maxBytes: req.MaxBytes, archiveErr: archiveErr}
		for _, t := range req.Topics {
			f.reply.Topics = append(f.reply.Topics, f.readTopic(t))
		}
		if !last && !f.urgent && f.reply.Bytes < req.MinBytes {
			if f.reply.Bytes > 0 {
				restUntil = time.Now().Add(min(fetchRestFactor*time.Since(began), maxFetchRest))
			}
			return nil, errNotYet
		}
		f.findStarts(req)
		return &f.reply, nil
	}
	out, err := awaitView(c, p, try)
	if errors.Is(err, api.ErrArchiveUnavailable) { // The partitions that need no archive go on.
		archiveErr = err
		return awaitView(c, p, try)
	}
	return out, err
}

// fetch is one attempt at a [wire.FetchRequest].
type fetch struct {
	*fsm.View
	maxBytes int
	// archiveErr, if set, is the answer for the partitions whose next record is cold.
	archiveErr error

	reply wire.FetchReply
	// urgent is set if waiting would not improve the reply: it is full, or has an error.
	urgent bool
}

// findPartition returns the topic, if it has that partition.
func findPartition(v *fsm.View, topic string, partition int, refused error) (*log.Topic, error) {
	t, missing := v.Find(topic)
	if err := cmp.Or(refused, check(missing)); err != nil {
		return nil, err
	}
	if partition < 0 || partition >= len(t.Partitions) {
		return nil, api.ErrTopicNotFound.Errorf("topic %q has partitions 0 to %d, and no %d", topic, len(t.Partitions)-1, partition)
	}
	return t, nil
}

// openPartition is a partition that has records to read.
type openPartition struct {
	*wire.FetchedPartition
	maxBytes int
}

// readTopic reads all of a topic's partitions in one scan, since their records share chunks.
func (f *fetch) readTopic(req wire.FetchTopic) wire.FetchedTopic {
	out := wire.FetchedTopic{Partitions: make([]wire.FetchedPartition, len(req.Partitions))}
	in := log.Range{Topic: f.Named(req.Name), Through: log.End}
	var open []openPartition
	var backlog int64
	for i, p := range req.Partitions {
		result := &out.Partitions[i]
		after, err := f.locate(req, p, result)
		if err != nil {
			result.Err, f.urgent = err, true
		}
		if err != nil || result.Next == result.End {
			continue
		}
		if open == nil {
			open, in.Windows = make([]openPartition, len(in.Topic.Partitions)), in.Topic.Only()
		}
		open[p.Partition], in.Windows[p.Partition] = openPartition{result, p.MaxBytes}, log.Window{After: after, Through: log.End}
		backlog += result.End - result.Next
	}
	if open != nil && (f.reply.Bytes == 0 || f.reply.Bytes < f.maxBytes) {
		f.scan(in, open, int(min(backlog, maxFetchRecords)), &out)
	}
	return out
}

// locate fills in a partition's offsets, and returns the position after which to read it.
func (f *fetch) locate(topic wire.FetchTopic, p wire.FetchPartition, result *wire.FetchedPartition) (api.Position, error) {
	t, err := findPartition(f.View, topic.Name, p.Partition, topic.Refused)
	if err != nil {
		return 0, err
	}
	result.Next, result.End = p.Offset, t.Partitions[p.Partition].Count
	if p.Offset == result.End {
		return f.Head, nil
	} else if p.Offset < 0 || p.Offset > result.End {
		return 0, api.ErrPositionAhead.Errorf("offset %d is outside the partition, whose next offset is %d", p.Offset, result.End)
	}
	after, missing := f.BeforeOffset(t, p.Partition, p.Offset)
	if missing == nil && after < t.Cold.Through {
		return after, f.archiveErr
	}
	return after, check(missing)
}

// scan reads the open partitions. It closes the window of each that is full, which the scan then skips.
func (f *fetch) scan(in log.Range, open []openPartition, maxRecords int, out *wire.FetchedTopic) {
	t, offsets := in.Topic, f.Offsets()
	limit := log.PageLimit{Records: maxRecords, Bytes: max(f.maxBytes-f.reply.Bytes, 1)}
	page := f.PartOfReply([]log.Range{in}, false, limit, func(rec *encoded.Record) (omit bool) {
		p, size := open[rec.Partition], rec.Size()+fetchRecordBytes
		if p.Bytes == 0 {
			size += fetchBatchBytes
		}
		if f.reply.Bytes > 0 && f.reply.Bytes+size > f.maxBytes || p.Bytes > 0 && p.Bytes+size > p.maxBytes {
			in.Windows[rec.Partition], f.urgent = log.Window{}, true
			return true
		}
		if t.IsReadModel() || t.Partitions[rec.Partition].LastErased > p.Next { // Otherwise there are no gaps.
			p.Next = offsets.Of(t, rec)
		}
		out.Offsets = append(out.Offsets, p.Next)
		p.Next, p.Bytes, f.reply.Bytes = p.Next+1, p.Bytes+size, f.reply.Bytes+size
		return false
	})
	out.Records, f.urgent = page.Records, f.urgent || !page.Complete
	for partition, w := range in.Windows {
		if p := open[partition]; page.Complete && w.Through != 0 && p.Next < p.End {
			p.Next, f.urgent = p.End, true // Its last records have been compacted or erased.
		}
	}
}

func (f *fetch) findStarts(req *wire.FetchRequest) {
	for i, t := range req.Topics {
		for j, p := range t.Partitions {
			if result := &f.reply.Topics[i].Partitions[j]; result.Err == nil {
				result.Start = f.StartOffset(f.Named(t.Name), p.Partition)
			}
		}
	}
}

func (c *call) kafkaOffsets(req *wire.OffsetsRequest) (*wire.OffsetsReply, error) {
	return query(c, func(v *fsm.View) (*wire.OffsetsReply, error) {
		defer c.acquirePageSlot()()
		out := new(wire.OffsetsReply)
		for _, q := range req.Queries {
			out.Offsets = append(out.Offsets, findOffset(v, q))
		}
		return out, nil
	})
}

func findOffset(v *fsm.View, q wire.OffsetQuery) wire.FoundOffset {
	found := wire.FoundOffset{Offset: -1, Time: -1}
	t, err := findPartition(v, q.Topic, q.Partition, q.Refused)
	switch {
	case err != nil:
		found.Err = err
	case q.Time == wire.LatestOffset:
		found.Offset = t.Partitions[q.Partition].Count
	case q.Time == wire.EarliestOffset:
		found.Offset = v.StartOffset(t, q.Partition)
	case q.Time < 0:
		found.Err = api.ErrInvalid.Errorf("%d is not a time", q.Time)
	default:
		if at := v.SeekIn(t, q.Partition, time.UnixMilli(q.Time), api.ByEventTime); at != 0 {
			rec, _ := v.First(log.Range{Topic: t, After: at - 1, Through: at})
			var fields encoded.Fields
			rec.Body.Parse(&fields)
			found.Offset, found.Time = v.Offsets().Of(t, &rec), fields.EventMillis(rec.Time)
		}
	}
	return found
}
