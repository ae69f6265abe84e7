package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	busyWriters = 4
	// maxStoreMebibytes ends a run early, before a node that cannot keep up fills the disk.
	maxStoreMebibytes = 3 << 10
)

// largeRecords returns records of almost the largest size, which do not compress.
func largeRecords(count int) []api.Draft {
	random, drafts := rand.NewChaCha8([32]byte{}), make([]api.Draft, count)
	for i := range drafts {
		drafts[i].Value = make([]byte, api.MaxValueBytes-64)
		_, _ = random.Read(drafts[i].Value) // It cannot fail.
	}
	return drafts
}

// keepWriting has each of the writers write again and again, until stop is called. Stop waits
// for the writes in flight.
func (h *harness) keepWriting(writers int, write func(ctx context.Context, writer int) error) (stop func()) {
	return h.background(func(running context.Context) error {
		group, ctx := errgroup.WithContext(h.ctx)
		for i := range writers {
			group.Go(func() (err error) {
				for err == nil && running.Err() == nil {
					err = write(ctx, i)
				}
				return err
			})
		}
		return group.Wait()
	})
}

// watchTopic passes the topic to observe again and again, and returns the peak size of a
// node's store.
func (c *cluster) watchTopic(length time.Duration, observe func(api.Topic)) (peak float64, _ error) {
	for start := time.Now(); time.Since(start) < length && peak < maxStoreMebibytes; {
		sleepErr := wait.For(c.h.ctx, 2*pollInterval)
		t, topicErr := c.client.Topic(c.h.ctx, topic)
		disk, diskErr := diskUsage(c.Nodes[0].Dir)
		if err := errors.Join(sleepErr, topicErr, diskErr); err != nil {
			return 0, err
		}
		observe(t)
		peak = max(peak, disk.store)
	}
	return peak, nil
}

func busyRetention(h *harness) (result, error) {
	maxBytes := scaled[int64](h.options, 100<<20, 2<<20)
	c, err := startCluster(h, 3, api.TopicSettings{Retention: api.Retention{MaxBytes: &maxBytes}})
	if err != nil {
		return result{}, err
	}
	var written atomic.Int64
	start, drafts := time.Now(), largeRecords(1)
	stop := h.keepWriting(busyWriters, func(ctx context.Context, _ int) error {
		written.Add(1)
		return c.write(ctx, drafts)
	})
	var held int64
	store, err := c.watchTopic(scaled(h.options, 30*time.Second, 300*time.Millisecond), func(t api.Topic) { held = max(held, t.Bytes) })
	if stop(); err != nil {
		return result{}, err
	}
	rate := float64(written.Load()) / time.Since(start).Seconds()
	t, err := c.client.Topic(h.ctx, topic)
	if err == nil && int64(t.HighWaterMark) != written.Load() {
		err = fmt.Errorf("the topic ends at %d, after %d records", t.HighWaterMark, written.Load())
	}
	return report(
		single("peak size over max_bytes", "x", float64(held)/float64(maxBytes)).atMost(1.5),
		single("peak store", "MiB", store).under(1024), single("load", "MiB/s", rate),
	), err
}

func busyCompaction(h *harness) (result, error) {
	m, err := startReadModel(h, 3)
	if err != nil {
		return result{}, err
	}
	start := time.Now()
	stop := h.keepWriting(busyWriters, func(ctx context.Context, _ int) error { return m.write(ctx, m.next(1000)) })
	// At times[i], superseded[i] records had been superseded. They are removed in that order.
	var times []time.Time
	var superseded []int64
	var longest time.Duration
	var held int64
	store, err := m.watchTopic(scaled(h.options, 3*compactionLag, 300*time.Millisecond), func(t api.Topic) {
		times, superseded = append(times, time.Now()), append(superseded, int64(t.HighWaterMark)-*t.Keys)
		if oldest, _ := slices.BinarySearch(superseded, int64(t.HighWaterMark)-t.Records+1); oldest < len(times) {
			longest = max(longest, time.Since(times[oldest]))
		}
		held = max(held, t.Records)
	})
	if stop(); err != nil {
		return result{}, err
	}
	return report(
		single("longest that a superseded record stayed", "s", longest.Seconds()).atMost(compactionLag.Seconds()+10),
		single("peak store", "MiB", store).under(maxStoreMebibytes), single("peak size", "records", float64(held)),
		single("load", "records/s", float64(m.taken.Load())/time.Since(start).Seconds()),
	), m.verify()
}
