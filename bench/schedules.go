package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

const (
	// timerTopic takes the schedules whose lateness is measured, timersPerSecond of them.
	timerTopic      = "timers"
	timersPerSecond = 1000
)

// scheduled fills three nodes with schedules that are due tomorrow, and then measures short ones.
func scheduled(h *harness) (result, error) {
	many := scaled[int64](h.options, 1_000_000, 4000)
	c, err := startCluster(h, 3, api.TopicSettings{})
	if err != nil {
		return result{}, err
	}
	if _, err := c.client.DeclareTopic(h.ctx, timerTopic, api.TopicSettings{}); err != nil {
		return result{}, err
	}
	tomorrow := time.Now().Add(24 * time.Hour)
	setFar := func(ctx context.Context, drafts []api.Draft) error {
		return c.schedule(ctx, topic, drafts, func(n int64) time.Time { return tomorrow.Add(time.Duration(n) * time.Millisecond) })
	}
	var memory [2]figure
	var filling time.Duration
	for i := range memory {
		began := time.Now()
		if err := c.fill(h.ctx, setFar, many/2); err != nil {
			return result{}, err
		}
		filling += time.Since(began)
		peak, err := peakResident(c.Nodes[0].PID())
		if err != nil {
			return result{}, err
		}
		memory[i] = single(fmt.Sprintf("peak resident, %d pending", c.taken.Load()), "MiB", peak)
	}
	var p50, p99 []float64
	for range h.rounds {
		lateness, err := c.lateness(int64(h.runLength().Seconds() * timersPerSecond))
		if err != nil {
			return result{}, err
		}
		p50, p99 = append(p50, median(lateness)), append(p99, quantile(lateness, 0.99))
	}
	return report(
		worstOf("lateness p99", "ms", p99).under(100), medianOf("lateness p50", "ms", p50),
		single("schedules set", "/s", float64(many)/filling.Seconds()),
		memory[0], memory[1], ratioOf("peak resident, all over half", memory[1], memory[0]).atMost(maxScheduleGrowth),
	), c.verifyPending(many)
}

// maxScheduleGrowth is how much twice as many pending schedules may raise a node's memory.
const maxScheduleGrowth = 1.25

// schedule sets a schedule for each record, named and timed by the record's number.
func (c *cluster) schedule(ctx context.Context, topic string, drafts []api.Draft, due func(n int64) time.Time) error {
	var commit api.Commit
	for _, d := range drafts {
		n := numberOf(d.Value)
		commit.Schedules = append(commit.Schedules, api.Schedule{ScheduleKey: api.ScheduleKey{Topic: topic, Name: fmt.Sprint("timer/", n)}, At: due(n), Record: d})
	}
	_, err := c.client.Commit(ctx, commit)
	return err
}

// lateness sets count schedules, and returns how long after its time a follower got each record.
func (c *cluster) lateness(count int64) (lateness []float64, _ error) {
	before, err := c.client.Topic(c.h.ctx, timerTopic)
	if err != nil {
		return nil, err
	}
	first := time.Now().Add(time.Second).Truncate(time.Millisecond)
	due := func(n int64) time.Time { return first.Add(time.Duration(n) * time.Second / timersPerSecond) }
	if err := c.schedule(c.h.ctx, timerTopic, records(0, int(count)), due); err != nil {
		return nil, err
	}
	seen := newVerifier(count)
	for r, err := range c.client.Follow(c.h.ctx, client.Query{Topic: timerTopic, Start: api.After(before.HighWaterMark)}) {
		if err == nil {
			err = seen.add(r.Key, r.Value)
		}
		if err != nil {
			return nil, err
		}
		late := time.Since(due(numberOf(r.Value)))
		if late < 0 {
			return nil, fmt.Errorf("a record came %v early", -late)
		}
		if lateness = append(lateness, milliseconds(late)); seen.count == count {
			break
		}
	}
	return lateness, seen.expect(count)
}

// verifyPending checks the count of the pending schedules, and the records of the earliest.
func (c *cluster) verifyPending(count int64) error {
	const sample = 2000
	seen := newVerifier(count)
	for s, err := range c.client.Schedules(c.h.ctx, topic, "") {
		if err == nil {
			err = seen.add(s.Record.Key, s.Record.Value)
		}
		if err != nil {
			return err
		}
		if seen.count == sample {
			break
		}
	}
	t, err := c.client.Topic(c.h.ctx, topic)
	if err == nil && (t.Schedules.Pending != count || t.Records != 0) {
		err = fmt.Errorf("of %d schedules, %d are pending and %d have fired", count, t.Schedules.Pending, t.Records)
	}
	return errors.Join(err, seen.expect(sample))
}
