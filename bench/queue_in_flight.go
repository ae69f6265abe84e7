package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// queueInFlight times a worker while other workers hold few jobs, and while they hold many.
func queueInFlight(h *harness) (result, error) {
	few, many, batches := scaled(h.options, 1000, 100), scaled(h.options, 99_000, 2000), scaled(h.options, 100, 3)
	c, err := startCluster(h, 1, api.TopicSettings{})
	if err != nil {
		return result{}, err
	}
	// Each job has its own key, so that an ordered queue can have them all in flight.
	for first := 0; first < many+batches*batchRecords; first += batchRecords {
		drafts := make([]api.Draft, batchRecords)
		for i := range drafts {
			drafts[i] = api.Draft{Key: strconv.Itoa(first + i), Value: []byte("job")}
		}
		if err := c.write(h.ctx, drafts); err != nil {
			return result{}, err
		}
	}
	var figures []figure
	for _, ordered := range []bool{false, true} {
		var receives, acks [2][]float64
		for range h.rounds {
			for i, held := range [2]int{many, few} {
				receive, ack, err := c.workBeside(h.ctx, held, batches, ordered)
				if err != nil {
					return result{}, err
				}
				receives[i], acks[i] = append(receives[i], receive), append(acks[i], ack)
			}
		}
		pair := func(name string, samples [2][]float64) []figure {
			if ordered {
				name = "ordered " + name
			}
			a := medianOf(fmt.Sprintf("%s, %d in flight", name, many), "ms", samples[0])
			b := medianOf(fmt.Sprintf("%s, %d in flight", name, few), "ms", samples[1])
			return []figure{a, b, ratioOf(name+", many over few", a, b).atMost(maxGrowth)}
		}
		figures = slices.Concat(figures, pair("receive", receives), pair("ack", acks))
	}
	return report(figures...), nil
}

// workBeside leaves held jobs of a new queue in flight, and works through some batches of the
// rest. It returns the median times of a receive and of an ack.
func (c *cluster) workBeside(ctx context.Context, held, batches int, ordered bool) (receive, ack float64, _ error) {
	settings := api.ConsumerSettings{Start: api.Earliest(), MaxInFlight: held + batchRecords, AckTimeout: time.Hour, OrderedByKey: &ordered}
	if err := c.declareQueue(settings); err != nil {
		return 0, 0, err
	}
	conn, next := (*rpc.Conn)(c.client), 0
	var receives, acks []float64
	for len(acks) < batches {
		began := time.Now()
		reply, err := wire.Receive.Call(ctx, conn, &wire.ReceiveRequest{ConsumerKey: jobQueue, Instance: "bench", Limit: batchRecords})
		if err != nil {
			return 0, 0, err
		}
		took, done := time.Since(began), &wire.AckRequest{ConsumerKey: jobQueue}
		if len(reply.Deliveries) != batchRecords {
			return 0, 0, fmt.Errorf("a receive after %d jobs gave %d, not %d", next, len(reply.Deliveries), batchRecords)
		}
		for _, d := range reply.Deliveries {
			if key := d.Record.Decode().Key; key != strconv.Itoa(next) {
				return 0, 0, fmt.Errorf("job %d has the key %q", next, key)
			}
			next, done.Receipts = next+1, append(done.Receipts, d.Receipt)
		}
		if next <= held {
			continue
		}
		began = time.Now()
		if _, err := wire.Ack.Call(ctx, conn, done); err != nil {
			return 0, 0, err
		}
		receives, acks = append(receives, milliseconds(took)), append(acks, milliseconds(time.Since(began)))
	}
	return median(receives), median(acks), c.client.Consumer(jobQueue.Type, jobQueue.Name).Delete(ctx)
}
