package engine

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/compaction"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

// compactionNode is the engine as a [scheduler.Node].
type compactionNode struct{ *Engine }

func (n compactionNode) Leading() bool { return n.replica.Leading() }

func (n compactionNode) DueTopics() []log.TopicID {
	return peek(n.Engine, func(v *fsm.View) []log.TopicID {
		return compaction.DueTopics(v.Reader, v.Consumers, n.nextClock(v))
	})
}

func (n compactionNode) Appended(topic log.TopicID) int64 {
	return peek(n.Engine, func(v *fsm.View) int64 {
		if t := v.Topic(topic); t != nil {
			return t.Appended()
		}
		return 0
	})
}

func (n compactionNode) Head() api.Position { return n.head() }

func (n compactionNode) Compact(ctx context.Context, step *command.Compact) (*command.CompactResult, error) {
	result, _, err := propose(ctx, n.Engine, fsm.Compact, step, command.RequestID{})
	return result, err
}

// compactTopic removes everything that is due, without waiting for compaction.Lag, and
// frees its disk space.
func (c *call) compactTopic(req *wire.TopicRequest) (*api.Topic, error) {
	step, err := readFromTopic(c, req.Topic, &wire.Freshness{}, func(v *fsm.View, t *log.Topic) (*command.Compact, error) {
		return &command.Compact{Topic: uint64(t.ID), Force: v.Head, Scale: forcedScale}, nil
	})
	if err != nil {
		return nil, err
	}
	// Under steady writes something is always due, so stop after two sweeps. The first may
	// have been under way and missed some of what is removed now, but the second has not.
	for sweeps := 0; sweeps < 2; {
		result, err := writeAndWait(c, fsm.Compact, step)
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
	return readAfterWrite(c, describeNamed(req.Topic))
}

// reclaim frees the disk space of deleted records.
func (e *Engine) reclaim(ctx context.Context) {
	if err := e.machine.Reclaim(ctx); err != nil && ctx.Err() == nil && e.running.Err() == nil {
		e.logger.Warn("cannot give disk space back yet", "error", err)
	}
}
