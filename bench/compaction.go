package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	// compactionLag is how long logd keeps a superseded record.
	compactionLag = time.Minute
	// maxDrift is how many times its peak in the middle third of a run a figure may
	// be in the last third.
	maxDrift = 1.2
)

// readModel is a cluster whose topic keeps the latest record of each key.
type readModel struct {
	*cluster

	mu     sync.Mutex
	latest map[string]api.Record // as acknowledged
}

func startReadModel(h *harness, nodes int) (*readModel, error) {
	c, err := startCluster(h, nodes, api.TopicSettings{Kind: api.ReadModel})
	return &readModel{cluster: c, latest: map[string]api.Record{}}, err
}

func (m *readModel) write(ctx context.Context, drafts []api.Draft) error {
	last, err := m.client.Append(ctx, topic, drafts...)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, d := range drafts {
		if position := last - api.Position(len(drafts)-1-i); position > m.latest[d.Key].Position {
			m.latest[d.Key] = api.Record{Position: position, Value: d.Value}
		}
	}
	return nil
}

// verify fails unless the topic's state is the last update of every key.
func (m *readModel) verify() error {
	count := 0
	for record, err := range m.client.State(m.h.ctx, topic, "") {
		if err != nil {
			return err
		}
		if want := m.latest[record.Key]; record.Position != want.Position || !bytes.Equal(record.Value, want.Value) {
			return fmt.Errorf("key %q is %q at %d, and was last written as %s at %d", record.Key, record.Value, record.Position, want.Value, want.Position)
		}
		count++
	}
	if count != len(m.latest) {
		return fmt.Errorf("read back %d keys, and wrote %d", count, len(m.latest))
	}
	return nil
}

func compactionDisk(h *harness) (result, error) {
	const target = 3
	m, err := startReadModel(h, 1)
	if err != nil {
		return result{}, err
	}
	if err := m.fill(h.ctx, m.write, scaled[int64](h.options, 2_000_000, 30_000)); err != nil {
		return result{}, err
	}
	start := time.Now()
	if _, err := m.client.CompactTopic(h.ctx, topic); err != nil {
		return result{}, err
	}
	took := single("time to compact", "s", time.Since(start).Seconds())
	live := single("live keys and values", "MiB", mebibytes(int64(len(m.latest)*(len(keys[0])+valueBytes))))
	var disk usage
	// Files are deleted in the background.
	_, err = h.awaitAtMost(target*live.Value, scaled(h.options, 10*time.Second, time.Second), func() (_ float64, err error) {
		disk, err = diskUsage(m.Nodes[0].Dir)
		return disk.store, err
	})
	if err := errors.Join(err, m.Nodes[0].Stop()); err != nil {
		return result{}, err
	}
	// The stop writes out what was only in memory, which would flatter the store.
	flushed, err := diskUsage(m.Nodes[0].Dir)
	store := single("store", "MiB", max(disk.store, flushed.store))
	return report(
		ratioOf("store over live data", store, live).atMost(target), store, live,
		single("fixed: Raft log", "MiB", disk.raftLog), single("fixed: reserve for a full disk", "MiB", disk.reserve), took,
	), errors.Join(err, m.restartStopped(), m.verify(), m.readBack(int64(len(m.latest))))
}

// compactionLatency keeps up one steady load of updates. Nothing is old enough to
// compact in its first minute; after that, records go as fast as they come.
func compactionLatency(h *harness) (result, error) {
	length, margin := scaled(h.options, 30*time.Second, time.Second), scaled(h.options, 3*time.Second, 0)
	lag := scaled(h.options, compactionLag, length)
	m, err := startReadModel(h, 3)
	if err != nil {
		return result{}, err
	}
	// However slow the machine, some of these are superseded.
	if err := m.fill(h.ctx, m.write, 1000); err != nil {
		return result{}, err
	}
	start := time.Now()
	stop := m.pace(h, m.write, 10, 2*time.Millisecond)
	// observe waits out a phase, and returns how many records have gone by its end.
	observe := func(from time.Time) (int64, error) {
		if err := wait.For(h.ctx, time.Until(from.Add(length))); err != nil {
			return 0, err
		}
		t, err := m.client.Topic(h.ctx, topic)
		return int64(t.HighWaterMark) - t.Records, err
	}

	beforeFrom := start.Add(lag - margin - length)
	if removed, err := observe(beforeFrom); err != nil || removed != 0 {
		return result{}, errors.Join(fmt.Errorf("%d records went in the phase without compaction", removed), err)
	}
	duringFrom := start.Add(lag + margin)
	if h.quick { // It cannot wait a minute, so it asks.
		if _, err := m.client.CompactTopic(h.ctx, topic); err != nil {
			return result{}, err
		}
	}
	removed, err := observe(duringFrom)
	if err != nil || removed == 0 {
		return result{}, errors.Join(errors.New("no record went in the phase with compaction"), err)
	}
	timings := stop()

	p99 := func(name string, from time.Time) (figure, error) {
		rounds := make([][]float64, h.rounds)
		for _, t := range timings {
			if offset := t.due.Sub(from); offset >= 0 && offset < length {
				i := offset * time.Duration(h.rounds) / length
				rounds[i] = append(rounds[i], milliseconds(t.took))
			}
		}
		var tails []float64
		for _, latencies := range rounds {
			if latencies == nil {
				return figure{}, errors.New("the cluster fell a whole round behind the load")
			}
			tails = append(tails, quantile(latencies, 0.99))
		}
		return medianOf(name, "ms", tails), nil
	}
	before, beforeErr := p99("append p99 without compaction", beforeFrom)
	during, duringErr := p99("append p99 with compaction", duringFrom)
	return report(
		ratioOf("append p99, with over without", during, before).atMost(1.5), during, before,
		single("compacted meanwhile", "records", float64(removed)),
	), errors.Join(beforeErr, duringErr, m.verify())
}

func retention(h *harness) (result, error) {
	const readings = 40 // in each third of the run
	maxBytes := scaled[int64](h.options, 64<<20, 1<<20)
	third, interval := scaled(h.options, 20*time.Second, 500*time.Millisecond), scaled(h.options, 2*time.Millisecond, 10*time.Millisecond)
	c, err := startCluster(h, 1, api.TopicSettings{Retention: api.Retention{MaxBytes: &maxBytes}})
	if err != nil {
		return result{}, err
	}
	start := time.Now()
	stop := c.pace(h, c.write, batchRecords, interval)
	var disk, memory []float64
	for range 3 * readings {
		u, diskErr := diskUsage(c.Nodes[0].Dir)
		rss, memoryErr := resident(c.Nodes[0].PID())
		if err := errors.Join(diskErr, memoryErr, wait.For(h.ctx, third/readings)); err != nil {
			return result{}, err
		}
		disk, memory = append(disk, u.total()), append(memory, rss)
	}
	stop()
	load := single("load", "records/s", float64(c.taken.Load())/time.Since(start).Seconds())
	growth := func(name string, samples []float64) []figure {
		middle := single(name+", peak in the middle third", "MiB", slices.Max(samples[readings:2*readings]))
		last := single(name+", peak in the last third", "MiB", slices.Max(samples[2*readings:]))
		return []figure{ratioOf(name+", last third over middle", last, middle).atMost(maxDrift), middle, last}
	}
	return report(slices.Concat(growth("disk", disk), growth("resident", memory), []figure{load})...), c.verifyRetained(maxBytes)
}

// verifyRetained fails unless the topic holds its newest records, as many as fit.
func (c *cluster) verifyRetained(maxBytes int64) error {
	t, err := c.client.CompactTopic(c.h.ctx, topic)
	if err != nil {
		return err
	}
	if t.Bytes > maxBytes || t.Bytes < maxBytes-2*valueBytes {
		return fmt.Errorf("the topic holds %d bytes under a limit of %d", t.Bytes, maxBytes)
	}
	if written := c.taken.Load(); int64(t.HighWaterMark) != written {
		return fmt.Errorf("the topic ends at %d, after %d records", t.HighWaterMark, written)
	}
	return c.readBack(int64(t.HighWaterMark-t.Oldest) + 1)
}
