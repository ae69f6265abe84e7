package kafkaapi

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wait"
)

// Versions before 3 carry an old record format, which is refused. They are advertised because
// librdkafka would otherwise not compress.
func init() { register(0, 8, (*request).produce) }

// produceQueue is a connection's Produce requests that have not been answered. Those that arrive
// during one commit share the next, and only one is in flight, so they are appended in order.
type produceQueue struct {
	// replies have this many results, one for each topic and partition.
	replies []produceReply
	results int
	// batches await their commit. They have this many bytes and commits.
	batches        []producedBatch
	bytes, commits int
	// stopped is set once a commit has found the cluster unable to take it. The rest of the
	// queue is then refused, so that it does not overtake the retry.
	stopped error
}

func (q *produceQueue) full() bool {
	return len(q.replies) >= maxQueuedFrames || q.results >= maxQueuedResults
}

type produceReply struct {
	*request
	resp *kmsg.ProduceResponse
	// silent is set for acks=0.
	silent bool
}

// producedBatch is one partition's records in one request.
type producedBatch struct {
	encoded.Batch
	header kmsg.RecordBatch
	result *kmsg.ProduceResponseTopicPartition
}

var batchBuffers encoded.BufferPool

// checkProduceCounts refuses a request whose arrays would take far more memory than its frame does.
func checkProduceCounts(req *kmsg.ProduceRequest, body []byte) error {
	in := kbin.Reader{Src: body}
	if req.Version >= 3 {
		in.NullableString()
	}
	in.Span(6) // acks and timeout
	left := min(maxProduceBatches, freeProduceBatches+len(body)/minProduceEntryBytes)
	for topics := in.ArrayLen(); topics > 0 && left >= 0; topics, left = topics-1, left-1 {
		in.Span(int(in.Int16()))
		for partitions := in.ArrayLen(); partitions > 0 && left >= 0; partitions, left = partitions-1, left-1 {
			in.Int32()
			in.NullableBytes()
		}
	}
	if left < 0 {
		return errors.New("it has too many topics and partitions")
	}
	return in.Complete()
}

// produce queues a request. [conn.answerProduces] sends its response.
func (r *request) produce(req *kmsg.ProduceRequest) (kmsg.Response, error) {
	var refused error
	switch {
	case req.Acks != 0 && r.open.Err() != nil: // The client has gone, and will send these records again.
		return nil, nil
	case req.Acks < -1 || req.Acks > 1:
		refused = refusal(kerr.InvalidRequiredAcks, "acks is %d, and must be -1, 0 or 1", req.Acks)
	case req.TransactionID != nil:
		refused = errTransactions
	}
	resp := &kmsg.ProduceResponse{Version: req.Version, Topics: make([]kmsg.ProduceResponseTopic, len(req.Topics))}
	for i, t := range req.Topics {
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: t.Topic, Partitions: make([]kmsg.ProduceResponseTopicPartition, len(t.Partitions))}
		r.produces.results += 1 + len(t.Partitions)
		for j, p := range t.Partitions {
			b := producedBatch{result: &resp.Topics[i].Partitions[j]}
			*b.result = kmsg.ProduceResponseTopicPartition{Partition: p.Partition, BaseOffset: -1, LogAppendTime: -1, LogStartOffset: -1}
			if refused != nil {
				b.fail(refused)
			} else if err := r.queueBatch(b, t.Topic, p); err != nil {
				b.fail(err)
			}
		}
	}
	r.produces.replies = append(r.produces.replies, produceReply{r, resp, req.Acks == 0})
	return nil, nil
}

func (c *conn) queueBatch(b producedBatch, topic string, p kmsg.ProduceRequestTopicPartition) (err error) {
	q := &c.produces
	switch {
	case q.stopped != nil:
		return q.stopped
	case c.running.Err() != nil: // Decompressing the rest of a request can take minutes.
		return kerr.NotLeaderForPartition
	case validate.Name("topic", topic) != nil:
		return kerr.InvalidTopicException
	case p.Partition < 0 || p.Partition >= api.MaxPartitions:
		return kerr.UnknownTopicOrPartition
	}
	if b.header, err = parseBatch(p.Records); err != nil {
		return err
	}
	if err := c.convertBatch(&b, topic, int(p.Partition)); err != nil {
		return err
	}
	b.header.Records = nil // The frame's memory has been given back by the time of the commit.

	if q.bytes+len(b.Data) > combinedBytes || q.commits+b.Len() > validate.MaxBatchCommits {
		c.commitQueued()
	}
	q.batches, q.bytes, q.commits = append(q.batches, b), q.bytes+len(b.Data), q.commits+b.Len()
	return nil
}

// convertBatch holds a slot, which bounds the memory of a conversion, until its result has been charged.
func (c *conn) convertBatch(b *producedBatch, topic string, partition int) error {
	if err := c.acquireForProduce(c.conversions, 1); err != nil {
		return err
	}
	defer c.conversions.Release(1)
	b.Data = batchBuffers.Get()
	converter := converters.Get().(*converter)
	defer converters.Put(converter)
	if err := converter.convert(&b.Batch, topic, partition, &b.header); err != nil {
		return err
	}
	return c.acquireForProduce(c.converted, cap(b.Data))
}

// acquireForProduce commits what the connection holds before it waits, so that no two wait for each other.
func (c *conn) acquireForProduce(budget *semaphore.Weighted, n int) error {
	if budget.TryAcquire(int64(n)) {
		return nil
	}
	c.commitQueued()
	return budget.Acquire(c.running, int64(n))
}

// commitQueued appends the queued batches, and fills in their results.
func (c *conn) commitQueued() {
	q := &c.produces
	if len(q.batches) == 0 {
		return
	}
	ctx, cancel := wait.Either(context.WithoutCancel(c.caller), c.running)
	defer cancel()
	c.commit(ctx, q.batches)
	c.releaseQueued()
}

func (c *conn) releaseQueued() {
	q := &c.produces
	for _, b := range q.batches {
		c.converted.Release(int64(cap(b.Data)))
		batchBuffers.Put(b.Data)
	}
	q.batches, q.bytes, q.commits = nil, 0, 0
}

func (c *conn) commit(ctx context.Context, batches []producedBatch) {
	var out any
	err := c.produces.stopped
	if err == nil {
		out, err = c.backend.Call(ctx, commitRequest(batches))
	}
	switch code := api.CodeOf(err); {
	case err == nil:
		outcomes := out.(*encoded.Outcomes).Outcomes
		for _, b := range batches {
			if first := outcomes[0]; first.Error != nil {
				b.fail(first.Error)
			} else {
				b.result.BaseOffset = first.Offsets[0].Offset
			}
			outcomes = outcomes[b.Len():]
		}
		return
	case code == api.ErrInvalid || code == api.ErrTooLarge:
		if half := len(batches) / 2; half > 0 { // One bad record refuses the whole request.
			c.commit(ctx, batches[:half])
			c.commit(ctx, batches[half:])
			return
		}
	case code == "" || code == api.ErrUnavailable || code == api.ErrOverloaded || code == api.ErrOutcomeUnknown:
		c.produces.stopped = api.ErrUnavailable.Errorf("an earlier batch of this connection has failed; send both again")
	}
	for _, b := range batches {
		b.fail(err)
	}
}

func commitRequest(batches []producedBatch) wire.Request {
	req := wire.Request{Op: wire.Commit.Op}
	parts := make([]encoded.Batch, len(batches))
	for i, b := range batches {
		parts[i] = b.Batch
		req.Produced = append(req.Produced, encoded.Produced{Commits: b.Len(), Producer: b.header.ProducerID, Epoch: b.header.ProducerEpoch, Sequence: b.header.FirstSequence})
	}
	req.In = new(encoded.JoinBatches(parts))
	return req
}

func (b producedBatch) fail(err error) {
	b.result.ErrorCode, b.result.ErrorMessage = errorCode(err), errorMessage(err)
	if b.result.ErrorCode == kerr.UnknownProducerID.Code {
		b.result.LogStartOffset = 0 // Given -1, Java's client sends the same batch again, and starts no new epoch.
	}
	if refused, ok := errors.AsType[*api.Error](err); ok && b.result.ErrorCode == kerr.InvalidRequest.Code {
		if b.result.ErrorCode = kerr.InvalidRecord.Code; refused.Field == "partition" {
			b.result.ErrorCode = kerr.UnknownTopicOrPartition.Code
		}
	}
}

// answerProduces commits the queue, and sends its responses.
func (c *conn) answerProduces() error {
	c.commitQueued()
	replies := c.produces.replies
	c.produces = produceQueue{}
	for _, r := range replies {
		if err := r.send(); err != nil {
			return err
		}
	}
	return nil
}

// send reports a failure under acks=0 by closing the connection, which is all that such a client can notice.
func (r produceReply) send() error {
	if !r.silent {
		return r.reply(r.resp)
	}
	for _, t := range r.resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 {
				return fmt.Errorf("%w: records for topic %.200q with acks=0: %s", errProtocol, t.Topic, *p.ErrorMessage)
			}
		}
	}
	return nil
}
