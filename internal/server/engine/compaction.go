package engine

import (
	"context"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/compaction"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

// The leader proposes what time has made due. These commands decide everything
// when they are applied, so it does no harm if a deposed leader sends one, or if
// one is lost: errors are left to the next turn.

// runCompaction gives each topic with work a step in turn.
func (e *Engine) runCompaction() {
	for e.sleep(upkeepInterval, nil) {
		if !e.replica.Leading() {
			continue
		}
		e.correctClock(e.running)
		// Looking again now and then lets in topics that have become due.
		for again := true; again; {
			busy := e.dueTopics()
			for until := time.Now().Add(upkeepInterval); len(busy) > 0 && time.Now().Before(until); {
				busy = e.stepEach(busy)
			}
			again = len(busy) > 0
		}
	}
}

// upkeep is a topic that is being worked on.
type upkeep struct {
	topic log.TopicID
	// appended is how many records the topic had been given at its last step.
	appended int64
}

func (e *Engine) dueTopics() (due []upkeep) {
	_ = e.view(func(v *fsm.View) error {
		now := *v.Timeline // as the next entry will find it
		now.Advance(e.replica.Now().UnixMilli(), v.Age)
		for _, t := range v.All() {
			if !compaction.Removes(t) {
				continue
			}
			p := compaction.Planner{Log: v.Reader, Topic: t, Readers: v.Consumers.Readers(t.Name), Clock: &now}
			if _, ok := p.Next(); ok {
				due = append(due, upkeep{t.ID, t.Appended()})
			}
		}
		return nil
	})
	return due
}

// stepEach takes one step on each topic, and returns those that had work.
func (e *Engine) stepEach(topics []upkeep) (busy []upkeep) {
	began, head, largest := time.Now(), e.head(), 0
	for _, u := range topics {
		before := u.appended
		_ = e.view(func(v *fsm.View) error {
			if t := v.Topic(u.topic); t != nil {
				u.appended = t.Appended()
			}
			return nil
		})
		if !e.replica.Leading() {
			return nil
		}
		step := &command.Compact{Topic: uint64(u.topic), Scale: compaction.ScaleFor(u.appended - before)}
		if result, _, err := propose(e.running, e, fsm.Compact, step, command.RequestID{}); err == nil && result.More {
			busy, largest = append(busy, u), max(largest, step.Scale)
		}
	}
	if len(busy) > 0 && largest < hurriedScale && e.head() != head {
		e.sleep(min(3*time.Since(began), maxStepPause), nil)
	}
	return busy
}

// Steps that follow each other at once would hold appends up, so while there are any,
// the leader pauses between them. A pause makes the next step larger, by what was
// appended meanwhile. From hurriedScale on, keeping up matters more.
const (
	maxStepPause = 25 * time.Millisecond
	hurriedScale = 8
)

func (e *Engine) head() (head api.Position) {
	_ = e.view(func(v *fsm.View) error {
		head = v.Head
		return nil
	})
	return head
}

func (e *Engine) runReclaim() {
	for e.sleep(upkeepInterval, nil) {
		e.reclaim(e.running)
	}
}

func (e *Engine) reclaim(ctx context.Context) {
	if err := e.machine.Reclaim(ctx); err != nil && ctx.Err() == nil && e.running.Err() == nil {
		e.logger.Warn("cannot give disk space back yet", "error", err)
	}
}

func (c *call) compactTopic(req *wire.TopicRequest) (*api.Topic, error) {
	step, err := inTopic(c, req.Topic, &wire.Freshness{}, func(v *fsm.View, t *log.Topic) (*command.Compact, error) {
		return &command.Compact{Topic: uint64(t.ID), Force: v.Head, Scale: forcedScale}, nil
	})
	if err != nil {
		return nil, err
	}
	// Under steady writes something is always due. A sweep that was under way may
	// have missed some of what goes now, but the second one has not.
	for sweeps := 0; sweeps < 2; {
		result, err := writeHere(c, fsm.Compact, step)
		if err != nil {
			return nil, err
		}
		if !result.More {
			break
		}
		if result.Swept {
			sweeps++
		}
	}
	c.reclaim(c.ctx)
	return afterWrite(c, describeNamed(req.Topic))
}
