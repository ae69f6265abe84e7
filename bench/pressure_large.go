package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/wait"
)

const largeTopic = "uploads"

// latenciesOf returns how long the requests took, in milliseconds.
func latenciesOf(timings []timing) (latencies []float64) {
	for _, t := range timings {
		latencies = append(latencies, milliseconds(t.took))
	}
	return latencies
}

func largeCommits(h *harness) (result, error) {
	p, err := startCounting(h)
	if err != nil {
		return result{}, err
	}
	if _, err := p.client.DeclareTopic(h.ctx, largeTopic, api.TopicSettings{Retention: api.Retention{MaxBytes: new(int64(100 << 20))}}); err != nil {
		return result{}, err
	}
	// This client does not retry, so one refusal of a small append fails the run.
	impatient, err := client.Connect(client.Config{Addrs: p.Addrs(), RetryTimeout: time.Nanosecond, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return result{}, err
	}
	defer impatient.Close()
	small := func(ctx context.Context, drafts []api.Draft) error {
		_, err := impatient.Append(ctx, topic, drafts...)
		return err
	}
	if err := errors.Join(p.write(h.ctx, p.next(batchRecords)), p.catchUp()); err != nil {
		return result{}, err
	}
	before := p.epochs()

	var figures []figure
	for _, writers := range scaled(h.options, []int{8, 30}, []int{2}) {
		phase, err := p.appendBesideLargeCommits(small, writers)
		if err != nil {
			return result{}, err
		}
		figures = append(figures, phase...)
	}
	if err := p.verify(); err != nil {
		return result{}, err
	}
	var lost, memory float64
	for partition, epoch := range p.epochs() {
		if epoch != before[partition] {
			lost++
		}
	}
	for _, n := range p.Nodes {
		peak, err := peakResident(n.PID())
		if err != nil {
			return result{}, err
		}
		memory = max(memory, peak)
	}
	return report(append(figures, single("leases lost", "partitions", lost).atMost(0), single("a node's peak memory", "MiB", memory).under(1024))...), nil
}

// epochs returns the latest lease under which the instance has handled each partition.
func (p *counting) epochs() map[int]api.Epoch {
	p.mu.Lock()
	defer p.mu.Unlock()
	epochs := map[int]api.Epoch{}
	for partition, first := range p.began {
		epochs[partition] = first.epoch
	}
	return epochs
}

// appendBesideLargeCommits times small appends, while writers with a client each send commits
// of the largest size.
func (c *cluster) appendBesideLargeCommits(small writer, writers int) (_ []figure, err error) {
	clients := make([]*client.Client, writers)
	for i := range clients {
		if clients[i], err = c.connect(); err != nil {
			return nil, err
		}
	}
	var written atomic.Int64
	start, drafts := time.Now(), largeRecords(scaled(c.h.options, 8, 3))
	stopLarge := c.h.keepWriting(writers, func(ctx context.Context, i int) error {
		_, err := clients[i].Append(ctx, largeTopic, slices.Clone(drafts)...)
		written.Add(int64(len(drafts)))
		return err
	})
	stopSmall := c.pace(c.h, small, 1, 20*time.Millisecond)
	err = wait.For(c.h.ctx, scaled(c.h.options, 12*time.Second, 200*time.Millisecond))
	latencies := latenciesOf(stopSmall())
	if stopLarge(); err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%d large writers: ", writers)
	return []figure{
		single(name+"small append, median", "ms", median(latencies)).under(200),
		single(name+"small append, p99", "ms", quantile(latencies, 0.99)).under(1000),
		single(name+"their load", "MiB/s", float64(written.Load())/time.Since(start).Seconds()),
	}, nil
}
