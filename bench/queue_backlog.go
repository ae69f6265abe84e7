package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// maxGrowth is how many times its figure at a small size a figure may be at a large one.
const maxGrowth = 1.5

// queueBacklog sets two queues on one topic, so that only their backlogs differ.
func queueBacklog(h *harness) (result, error) {
	long, short := scaled[int64](h.options, 1_000_000, 20_000), scaled[int64](h.options, 10_000, 1000)
	c, err := startCluster(h, 1, api.TopicSettings{})
	if err != nil {
		return result{}, err
	}
	if err := c.fill(h.ctx, c.write, long); err != nil {
		return result{}, err
	}
	var costs, memory [2][]float64
	for range h.rounds {
		for i, backlog := range [2]int64{long, short} {
			// A new process has no memory left over from earlier work.
			if err := errors.Join(c.Nodes[0].Stop(), c.restartStopped()); err != nil {
				return result{}, err
			}
			cost, err := c.work(api.After(api.Position(long-backlog)), short)
			if err != nil {
				return result{}, err
			}
			peak, err := peakResident(c.Nodes[0].PID())
			if err != nil {
				return result{}, err
			}
			costs[i], memory[i] = append(costs[i], cost), append(memory[i], peak)
		}
	}
	pair := func(name, unit string, samples [2][]float64) []figure {
		a := medianOf(fmt.Sprintf("%s, backlog of %d", name, long), unit, samples[0])
		b := medianOf(fmt.Sprintf("%s, backlog of %d", name, short), unit, samples[1])
		return []figure{a, b, ratioOf(name+", long over short", a, b).atMost(maxGrowth)}
	}
	return report(append(pair("receive", "ms", costs), pair("peak resident", "MiB", memory)...)...), c.verify()
}

// jobQueue is the queue that the workloads take from.
var jobQueue = api.ConsumerKey{Type: api.Queue, Name: "jobs"}

// work takes count records from a new queue, and returns the median time of a
// receive. It calls the operations itself, since the client's worker hides them.
func (c *cluster) work(start api.Start, count int64) (float64, error) {
	ctx := c.h.ctx
	if err := c.declareQueue(api.ConsumerSettings{Start: start}); err != nil {
		return 0, err
	}
	var costs []float64
	done := &jobs{verifier: newVerifier(c.taken.Load())}
	for range count / batchRecords {
		cost, err := c.workBatch(ctx, done)
		if err != nil {
			return 0, err
		}
		costs = append(costs, milliseconds(cost))
	}
	return median(costs), errors.Join(done.expect(count), c.client.Consumer(jobQueue.Type, jobQueue.Name).Delete(ctx))
}

func (c *cluster) declareQueue(settings api.ConsumerSettings) error {
	settings.Topics = []string{topic}
	_, err := wire.Declare.Call(c.h.ctx, (*rpc.Conn)(c.client), &wire.DeclareRequest{ConsumerKey: jobQueue, ConsumerSettings: settings})
	return err
}

// workBatch receives, does and acknowledges a batch, and returns the receive's time.
func (c *cluster) workBatch(ctx context.Context, done *jobs) (time.Duration, error) {
	conn, began := (*rpc.Conn)(c.client), time.Now()
	reply, err := wire.Receive.Call(ctx, conn, &wire.ReceiveRequest{ConsumerKey: jobQueue, Instance: "bench", Limit: batchRecords})
	if err != nil {
		return 0, err
	}
	cost, ack := time.Since(began), &wire.AckRequest{ConsumerKey: jobQueue}
	for _, d := range reply.Deliveries {
		record := d.Record.Decode()
		if err := done.do(record.Key, record.Value); err != nil {
			return 0, err
		}
		ack.Receipts = append(ack.Receipts, d.Receipt)
	}
	_, err = wire.Ack.Call(ctx, conn, ack)
	return cost, err
}
