package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/wait"
)

func instances(h *harness) (result, error) {
	var contenders []contender
	for _, count := range scaled(h.options, []int{1, 4, 16}, []int{4}) {
		contenders = append(contenders, contender{name: fmt.Sprint("instances: ", count), trial: projectOn(count)})
	}
	rates, err := alternate(h, "records/s", contenders)
	if err != nil {
		return result{}, err
	}
	return report(rates...), nil
}

// projectOn has the instances join first, and holds them back while the backlog is written.
func projectOn(count int) trial {
	return func(h *harness) (float64, error) {
		backlog := scaled[int64](h.options, 320_000, 1000)
		c, err := startCluster(h, 3, api.TopicSettings{Partitions: 64})
		if err != nil {
			return 0, err
		}
		all := make([]*counting, count)
		for i := range all {
			if all[i], err = c.count(); err != nil {
				return 0, err
			}
		}
		p := all[0]
		if _, err := p.awaitOwners(count); err != nil {
			return 0, err
		}
		if err := errors.Join(p.projection.Pause(h.ctx, waitTimeout/2), c.fill(h.ctx, c.write, backlog)); err != nil {
			return 0, err
		}
		if err := errors.Join(p.projection.Resume(h.ctx), p.catchUp()); err != nil {
			return 0, err
		}
		return float64(backlog) / time.Since(firstHandled(all)).Seconds(), p.verify()
	}
}

func firstHandled(instances []*counting) time.Time {
	first := time.Now()
	for _, p := range instances {
		p.mu.Lock()
		for _, began := range p.began {
			if began.since.Before(first) {
				first = began.since
			}
		}
		p.mu.Unlock()
	}
	return first
}

func idleConsumers(h *harness) (result, error) {
	c, err := startThree(h)
	if err != nil {
		return result{}, err
	}
	if _, err := c.client.DeclareTopic(h.ctx, otherTopic, api.TopicSettings{}); err != nil {
		return result{}, err
	}
	without, err := c.idleCost("with none")
	if err != nil {
		return result{}, err
	}
	conn, err := c.connect()
	if err != nil {
		return result{}, err
	}
	consumers := make([]*client.Consumer, scaled(h.options, 1000, 20))
	// handled counts, for each consumer, the records that it has been given in order.
	handled := make([]atomic.Int64, len(consumers))
	for i := range consumers {
		consumers[i] = client.Route(conn, fmt.Sprint("route-", i), client.ConsumerConfig{Topics: []string{topic}, Start: api.Earliest()},
			client.OnRecord(func(_ context.Context, _ *client.Tx, m client.Message) error {
				n := numberOf(m.Value)
				handled[i].CompareAndSwap(n, n+1)
				return nil
			}))
	}
	h.background(func(ctx context.Context) error { return client.Run(ctx, consumers...) })
	wake := func() (float64, error) {
		start := time.Now()
		err := c.write(h.ctx, c.next(1))
		for i := 0; i < len(handled) && err == nil; {
			if handled[i].Load() == c.taken.Load() {
				i++
			} else if err = wait.For(h.ctx, time.Millisecond); time.Since(start) > waitTimeout {
				err = fmt.Errorf("consumer %d was not given record %d", i, c.taken.Load()-1)
			}
		}
		took := time.Since(start)
		last, topicErr := c.client.Topic(h.ctx, topic)
		for i := 0; i < len(consumers) && errors.Join(err, topicErr) == nil; i++ {
			err = consumers[i].Wait(h.ctx, last.HighWaterMark)
		}
		return milliseconds(took), errors.Join(err, topicErr)
	}
	if _, err := wake(); err != nil { // All of them are running.
		return result{}, err
	}
	figures, err := c.idleCost("with them")
	if err != nil {
		return result{}, err
	}
	figures[0], figures[1] = figures[0].atMost(3), figures[1].atMost(0)
	wakes, err := h.repeat(wake)
	if err != nil {
		return result{}, err
	}
	return report(append(append(figures, without...), medianOf("an append, until all have it", "ms", wakes))...), c.verify()
}

// lastEntry returns the index of the last Raft entry that any node has applied.
func (c *cluster) lastEntry() (index uint64, _ error) {
	status, err := c.client.ClusterStatus(c.h.ctx)
	for _, m := range status.Members {
		index = max(index, m.AppliedIndex)
	}
	return index, err
}

// idleCost measures a cluster that has nothing to deliver. Its first figures are the CPU and
// the Raft entries.
func (c *cluster) idleCost(label string) ([]figure, error) {
	start := time.Now()
	first, firstErr := c.lastEntry()
	before, beforeErr := c.resourcesUsed()
	busiest, busiestErr := c.busiestWhenIdle()
	after, err := c.resourcesUsed()
	last, lastErr := c.lastEntry()
	if err := errors.Join(firstErr, beforeErr, busiestErr, lastErr, err); err != nil {
		return nil, err
	}
	written := (after.written - before.written) / 1024 / time.Since(start).Seconds()
	var memory float64
	for _, n := range c.Nodes {
		now, err := resident(n.PID())
		if err != nil {
			return nil, err
		}
		memory = max(memory, now)
	}
	appends, err := c.h.repeat(func() (float64, error) {
		return medianTime(scaled(c.h.options, 200, 5), func() (time.Duration, error) {
			start := time.Now()
			_, err := c.client.Append(c.h.ctx, otherTopic, api.Draft{})
			return time.Since(start), err
		})
	})
	if err != nil {
		return nil, err
	}
	return []figure{
		medianOf("busiest node, "+label, "% of core", busiest),
		single("Raft entries, "+label, "entries", float64(last-first)),
		single("largest node, "+label, "MiB", memory),
		single("a node writes, "+label, "KiB/s", written),
		medianOf("an append to another topic, "+label, "ms", appends),
	}, nil
}
