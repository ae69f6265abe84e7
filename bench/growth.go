package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/wait"
)

// manyConditions in one commit take long enough to show beside its round trip.
const (
	manyConditions     = 100
	manyConditionsName = "100 conditions"
)

// stage is what was measured at one size.
type stage struct {
	rate, cpu, written figure
	times              []figure
}

// growth measures one cluster when it is small, and again at ten times the size.
func (s shape) growth(h *harness) (result, error) {
	small := scaled[int64](h.options, 2_000_000, 2000)
	g, err := s.start(h)
	if err != nil {
		return result{}, err
	}
	m := &measurer{growingLog: g, step: max(small*3/4/int64(h.rounds)/batchRecords, 1) * batchRecords, unflushed: small / 20}
	before, err := m.stageAt(small)
	if err != nil {
		return result{}, err
	}
	after, err := m.stageAt(10 * small)
	if err == nil {
		err = errors.Join(m.stallReaders(), g.verify(), m.notePeak())
	}
	if err != nil {
		return result{}, err
	}
	var disk float64
	for _, n := range g.Nodes {
		used, err := diskUsage(n.Dir)
		if err != nil {
			return result{}, err
		}
		disk = max(disk, used.total())
	}

	compare := func(before, after figure) []figure {
		ratio := ratioOf(after.Name+", large over small", after, before)
		before.Name, after.Name = before.Name+", small", after.Name+", large"
		return []figure{after, before, ratio}
	}
	figures := compare(before.rate, after.rate)
	figures[2] = figures[2].atLeast(0.75)
	figures = append(figures, compare(before.cpu, after.cpu)[:2]...)
	for i := range before.times {
		three := compare(before.times[i], after.times[i])
		if before.times[i].Name != manyConditionsName {
			three[2] = three[2].atMost(maxGrowth)
		}
		figures = append(figures, three...)
	}
	return report(slices.Concat(figures, compare(before.written, after.written)[:2], []figure{
		single("peak resident of any node", "MiB", m.peak).under(1024),
		single("data directory over raw bytes", "x", disk/mebibytes(g.raw)).under(1.3),
		single("held", "records", float64(g.taken.Load())),
	})...), nil
}

// measurer takes the same measurements at each size.
type measurer struct {
	*growingLog
	// step is the records of a round of appends, and unflushed those before a crash.
	step, unflushed int64
	// peak is the most memory that any node has had, in MiB.
	peak float64
}

func (m *measurer) stageAt(size int64) (s stage, err error) {
	if s, err = m.growTo(size); err != nil {
		return s, err
	}
	if err := m.awaitCompactions(); err != nil {
		return s, err
	}
	for _, probe := range []struct {
		name  string
		calls int
		timed func() (time.Duration, error)
	}{
		{"read by key", 300, m.readByKey},
		{"a rare type", 300, m.readRareType},
		{"a condition", 300, func() (time.Duration, error) { return m.conditions(1) }},
		{"seek", 100, m.seek},
		{manyConditionsName, 30, func() (time.Duration, error) { return m.conditions(manyConditions) }},
		{"restart", 1, m.restart},
	} {
		medians, err := m.h.repeat(func() (float64, error) {
			return medianTime(scaled(m.h.options, probe.calls, min(probe.calls, 3)), probe.timed)
		})
		if err != nil {
			return s, fmt.Errorf("%s, with %d records: %w", probe.name, size, err)
		}
		s.times = append(s.times, medianOf(probe.name, "ms", medians))
	}
	return s, m.refusesStale()
}

// awaitCompactions waits for those that the appends left. Until they end, three nodes
// keep the cores busy, and a read's time is mostly its wait for one.
func (m *measurer) awaitCompactions() error {
	const idleShare = 0.1 // of a core, for each node
	interval := scaled(m.h.options, 500*time.Millisecond, 100*time.Millisecond)
	share, err := m.h.awaitAtMost(idleShare, roundTimeout, func() (float64, error) {
		before, beforeErr := m.resourcesUsed()
		waitErr := wait.For(m.h.ctx, interval)
		after, err := m.resourcesUsed()
		return float64(after.cpu-before.cpu) / float64(interval), errors.Join(beforeErr, waitErr, err)
	})
	if err == nil && share > idleShare {
		err = fmt.Errorf("the nodes are still busy %v after the appends", roundTimeout)
	}
	return err
}

// medianTime is in milliseconds.
func medianTime(calls int, timed func() (time.Duration, error)) (float64, error) {
	times := make([]float64, calls)
	for i := range times {
		took, err := timed()
		if err != nil {
			return 0, err
		}
		times[i] = milliseconds(took)
	}
	return median(times), nil
}

// growTo appends without a pause, so that the rounds, which come last, pay for the
// compactions that the records before them left to do.
func (m *measurer) growTo(size int64) (s stage, _ error) {
	raw := m.raw
	began, err := m.resourcesUsed()
	if err == nil {
		err = m.fill(m.h.ctx, m.write, size-m.taken.Load()-int64(m.h.rounds)*m.step)
	}
	if err != nil {
		return s, err
	}
	var costs []float64
	var ended resourceUse
	rates, err := m.h.repeat(func() (_ float64, err error) {
		before, err := m.resourcesUsed()
		if err != nil {
			return 0, err
		}
		start := time.Now()
		if err := m.fill(m.h.ctx, m.write, m.step); err != nil {
			return 0, err
		}
		took := time.Since(start)
		ended, err = m.resourcesUsed()
		costs = append(costs, (ended.cpu-before.cpu).Seconds()*1e6/float64(m.step))
		return float64(m.step) / took.Seconds(), err
	})
	if err != nil {
		return s, err
	}
	return stage{
		rate: medianOf("appends", "records/s", rates), cpu: medianOf("a node's CPU for a record", "us", costs),
		written: single("written over raw bytes", "x", (ended.written-began.written)/float64(m.raw-raw)),
	}, nil
}

// resourceUse is what a node has used since it started, as a mean over the nodes.
type resourceUse struct {
	cpu time.Duration
	// written is the bytes sent to the disk.
	written float64
}

func (c *cluster) resourcesUsed() (s resourceUse, _ error) {
	for _, n := range c.Nodes {
		cpu, cpuErr := cpuTime(n.PID())
		written, err := writtenBytes(n.PID())
		if err := errors.Join(cpuErr, err); err != nil {
			return s, err
		}
		s.cpu, s.written = s.cpu+cpu/time.Duration(len(c.Nodes)), s.written+written/float64(len(c.Nodes))
	}
	return s, nil
}

func (m *measurer) notePeak() error {
	for _, n := range m.Nodes {
		peak, err := peakResident(n.PID())
		if err != nil {
			return err
		}
		m.peak = max(m.peak, peak)
	}
	return nil
}

// readByKey asks for a key's next record, from anywhere before one that it has.
// That is the same work however many records the key has gained.
func (m *measurer) readByKey() (time.Duration, error) {
	want, _ := m.sample()
	from := 1 + rand.N(want.Position)
	start := time.Now()
	page, err := m.client.Page(m.h.ctx, client.Query{Topic: want.Topic, Key: want.Key, Start: api.From(from), Limit: 1})
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	if got := page.Records; len(got) != 1 || got[0].Key != want.Key || got[0].Position < from || got[0].Position > want.Position {
		return 0, fmt.Errorf("key %s is at %d, and a read from %d gave %v", want.Key, want.Position, from, got)
	}
	return took, m.check(page.Records[0], nil)
}

// readRareType reads backwards from any record to the first, which alone has that type.
func (m *measurer) readRareType() (time.Duration, error) {
	want := m.expected(0, nil)
	from, _ := m.sample()
	start := time.Now()
	page, err := m.client.Page(m.h.ctx, client.Query{
		Topic: want.Topic, Types: []string{rareType}, Start: api.From(max(from.Position, want.Position)), Reverse: true, Limit: 1,
	})
	took := time.Since(start)
	if err == nil && (len(page.Records) != 1 || page.Records[0].Position != want.Position) {
		err = fmt.Errorf("the rare type is at %d, and a read gave %v", want.Position, page.Records)
	}
	return took, err
}

// stallReaders starts readers on one node that never read their replies. Half of them follow
// the log from its start, and half ask for a page of the largest size.
func (m *measurer) stallReaders() error {
	for range scaled(m.h.options, 200, 5) {
		for _, path := range []string{"/follow?start=earliest", fmt.Sprint("/records?limit=", api.MaxPageRecords)} {
			reply, err := m.get(m.h.ctx, "/v1/topics/"+topic+path)
			if err != nil {
				return err
			}
			m.h.cleanup(func() { _ = reply.Close() }) // Nothing was read from it.
		}
	}
	return nil
}

// conditions commits a record, on condition that some keys have not changed.
func (m *measurer) conditions(count int) (time.Duration, error) {
	commit := api.Commit{Records: []api.Draft{{Topic: otherTopic}}}
	for range count {
		r, latest := m.sample()
		commit.Conditions = append(commit.Conditions, api.Condition{Topic: r.Topic, Key: r.Key, After: latest})
	}
	start := time.Now()
	_, err := m.client.Commit(m.h.ctx, commit)
	return time.Since(start), err
}

func (m *measurer) refusesStale() error {
	r, latest := m.sample()
	_, err := m.client.Commit(m.h.ctx, api.Commit{
		Records: []api.Draft{{Topic: otherTopic}}, Conditions: []api.Condition{{Topic: r.Topic, Key: r.Key, After: latest - 1}},
	})
	if !errors.Is(err, api.ErrConflict) {
		return errors.Join(fmt.Errorf("key %s changed at %d, and a condition from before that did not conflict", r.Key, latest), err)
	}
	return nil
}

// seek looks for the time of any record.
func (m *measurer) seek() (time.Duration, error) {
	want, _ := m.sample()
	want, err := m.client.Record(m.h.ctx, want.Topic, want.Position)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	found, err := m.client.Seek(m.h.ctx, want.Topic, want.Time, "")
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	at := found[want.Partition].Position
	if at == nil || *at > want.Position {
		return 0, fmt.Errorf("a seek to %v passed position %d, which has that time", want.Time, want.Position)
	}
	got, err := m.client.Record(m.h.ctx, want.Topic, *at)
	if err == nil && !got.Time.Equal(want.Time) {
		err = fmt.Errorf("a seek to %v found position %d, from %v", want.Time, *at, got.Time)
	}
	return took, err
}

// restart times a node's start after SIGKILL. A clean stop and some appends come
// first, so that it has as much of its Raft log to replay at either size.
func (m *measurer) restart() (time.Duration, error) {
	leader, err := m.Leader()
	if err != nil {
		return 0, err
	}
	node := m.Nodes[(slices.Index(m.Nodes, leader)+1)%len(m.Nodes)] // A follower.
	if err := errors.Join(m.notePeak(), node.Stop(), m.restartStopped(), m.fill(m.h.ctx, m.write, m.unflushed), m.notePeak()); err != nil {
		return 0, err
	}
	node.Kill()
	start := time.Now()
	err = m.restartStopped()
	return time.Since(start), err
}
