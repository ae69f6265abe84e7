package kafkaapi

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() {
	register(4, 11, (*request).fetch)
	register(0, 5, (*request).listOffsets)
}

// replyBuffers holds the buffers in which fetched records are encoded.
var replyBuffers = encoded.BufferPool{MaxBytes: 2 * maxFetchBytes}

// fetch keeps no sessions, so clients name all their partitions each time.
func (r *request) fetch(req *kmsg.FetchRequest) (kmsg.Response, error) {
	if req.SessionID != 0 && req.SessionEpoch > 0 {
		return &kmsg.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code}, nil
	}
	in := fetchRequest(req)
	out, err := wire.KafkaFetch.Call(r.ctx, r.backend, in)
	if err == nil && out.Bytes > freeReplyBytes {
		cost := int64(out.Bytes) * replyCopies
		if !r.replies.TryAcquire(cost) {
			// Slow readers hold the memory. Settle for a small reply, or else wait without the records.
			in.MaxBytes, in.Wait = freeReplyBytes, 0
			if out, err = wire.KafkaFetch.Call(r.ctx, r.backend, in); err == nil && out.Bytes > freeReplyBytes {
				return r.fetchLargeRecord(req.Version, in)
			}
		} else {
			defer r.replies.Release(cost)
		}
	}
	return nil, r.sendFetched(req.Version, in, out, err)
}

// fetchLargeRecord waits for the memory for one record of any size, and then fetches it.
func (r *request) fetchLargeRecord(version int16, in *wire.FetchRequest) (kmsg.Response, error) {
	const cost = (api.MaxValueBytes + freeReplyBytes) * replyCopies
	if err := r.replies.Acquire(r.ctx, cost); err != nil {
		return nil, err
	}
	defer r.replies.Release(cost)
	out, err := wire.KafkaFetch.Call(r.ctx, r.backend, in)
	return nil, r.sendFetched(version, in, out, err)
}

func fetchRequest(req *kmsg.FetchRequest) *wire.FetchRequest {
	in := &wire.FetchRequest{
		MinBytes: int(req.MinBytes), MaxBytes: min(int(req.MaxBytes), maxFetchBytes),
		Wait: min(time.Duration(req.MaxWaitMillis)*time.Millisecond, api.MaxWait),
	}
	for _, t := range req.Topics {
		topic := wire.FetchTopic{Name: t.Topic, Partitions: make([]wire.FetchPartition, len(t.Partitions))}
		numbers := make([]int32, len(t.Partitions))
		for i, p := range t.Partitions {
			numbers[i], topic.Partitions[i] = p.Partition, wire.FetchPartition{Partition: int(p.Partition), Offset: p.FetchOffset, MaxBytes: int(p.PartitionMaxBytes)}
		}
		if slices.Sort(numbers); len(slices.Compact(numbers)) < len(t.Partitions) {
			topic.Refused = api.ErrInvalid.Errorf("a partition is named twice")
		}
		in.Topics = append(in.Topics, topic)
	}
	return in
}

// sendFetched sends out, or else failure for every partition.
func (r *request) sendFetched(version int16, in *wire.FetchRequest, out *wire.FetchReply, failure error) error {
	resp := &kmsg.FetchResponse{Version: version}
	var space []byte
	if failure == nil {
		space = slices.Grow(replyBuffers.Get(), out.Bytes)
	}
	buffer := space
	for i, t := range in.Topics {
		topic := kmsg.FetchResponseTopic{Topic: t.Name, Partitions: make([]kmsg.FetchResponseTopicPartition, len(t.Partitions))}
		var writers []batchWriter
		if failure == nil {
			writers, space = writeBatches(t, &out.Topics[i], space)
		}
		for j, p := range t.Partitions {
			// Some clients cannot read null in place of the records.
			result := kmsg.FetchResponseTopicPartition{Partition: int32(p.Partition), HighWatermark: -1, LastStableOffset: -1, LogStartOffset: -1, PreferredReadReplica: -1, RecordBatches: []byte{}}
			if failure != nil {
				result.ErrorCode = readErrorCode(failure, version >= 6)
			} else if found := out.Topics[i].Partitions[j]; found.Err != nil {
				result.ErrorCode = readErrorCode(found.Err, version >= 6)
			} else {
				result.HighWatermark, result.LastStableOffset, result.LogStartOffset = found.End, found.End, found.Start
				if found.Next > p.Offset {
					result.RecordBatches = writers[j].finish(p.Offset, found.Next)
				}
			}
			topic.Partitions[j] = result
		}
		resp.Topics = append(resp.Topics, topic)
	}
	frame := r.appendReply(slices.Grow(replyBuffers.Get(), cap(buffer)-cap(space)), resp)
	replyBuffers.Put(buffer)
	defer replyBuffers.Put(frame)
	return r.writeFrame(frame)
}

// writeBatches returns a writer for each partition of the request, with its records. It gives each
// its share of an empty buffer, and returns the rest of that.
func writeBatches(req wire.FetchTopic, fetched *wire.FetchedTopic, space []byte) (_ []batchWriter, rest []byte) {
	writers := make([]batchWriter, len(req.Partitions))
	var byPartition []*batchWriter
	for i, p := range req.Partitions {
		if n := fetched.Partitions[i].Bytes; n > 0 {
			byPartition = append(byPartition, make([]*batchWriter, max(p.Partition+1-len(byPartition), 0))...)
			byPartition[p.Partition], writers[i].data, space = &writers[i], space[:0:n], space[n:n]
		}
	}
	i := 0
	for rec := range fetched.Records.All() {
		byPartition[rec.Partition].add(rec, fetched.Offsets[i])
		i++
	}
	fetched.Records.Recycle()
	return writers, space
}

// readErrorCode is errorCode for a read, among the errors that its clients expect and retry.
func readErrorCode(err error, knowsStorageError bool) int16 {
	code := errorCode(err)
	if code == kerr.RequestTimedOut.Code || code == kerr.KafkaStorageError.Code && !knowsStorageError {
		return kerr.NotLeaderForPartition.Code
	}
	return code
}

func (r *request) listOffsets(req *kmsg.ListOffsetsRequest) (kmsg.Response, error) {
	in := new(wire.OffsetsRequest)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			in.Queries = append(in.Queries, wire.OffsetQuery{Topic: t.Topic, Partition: int(p.Partition), Time: p.Timestamp})
		}
	}
	out, failure := wire.KafkaOffsets.Call(r.ctx, r.backend, in)
	resp := new(kmsg.ListOffsetsResponse)
	for _, t := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			found := wire.FoundOffset{Offset: -1, Time: -1}
			if failure == nil {
				found, out.Offsets = out.Offsets[0], out.Offsets[1:]
			}
			result := kmsg.ListOffsetsResponseTopicPartition{
				Partition: p.Partition, Offset: found.Offset, Timestamp: found.Time, LeaderEpoch: -1, ErrorCode: readErrorCode(cmp.Or(failure, found.Err), false),
			}
			if found.Offset >= 0 {
				result.OldStyleOffsets = []int64{found.Offset}
			}
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp, nil
}
