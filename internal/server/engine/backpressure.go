package engine

import (
	"context"
	"math/rand/v2"

	"github.com/logd/logd/compaction"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// offsetAppends holds back a write to topics whose retention or compaction is behind. The
// write first proposes steps that remove at least twice as much as it will add. So such a topic
// shrinks however many writers it has, and yet no writer waits for the whole of a large backlog,
// as after an outage or a lowered limit.
func (c *call) offsetAppends(appends []encoded.TopicAppend) {
	for topic, scale := range c.scalesToOffset(appends) {
		for ; scale > 0; scale -= forcedScale {
			result, err := c.proposeWriterStep(c.ctx, topic, min(scale, forcedScale))
			if err != nil {
				return // If the cause lasts, the write itself reports it.
			}
			if !result.More {
				break
			}
		}
	}
}

// proposeWriterStep proposes one step for a writer, once the node has room for it. A step is a
// few bytes, so the size of an entry does not limit how many it holds.
func (e *Engine) proposeWriterStep(ctx context.Context, topic log.TopicID, scale int) (*command.CompactResult, error) {
	if err := e.writerSteps.Acquire(ctx, int64(scale)); err != nil {
		return nil, err
	}
	defer e.writerSteps.Release(int64(scale))
	return compactionNode{e}.Compact(ctx, &command.Compact{Topic: uint64(topic), Scale: scale})
}

// scalesToOffset returns the total scale of the steps to propose for each topic that is behind.
func (e *Engine) scalesToOffset(appends []encoded.TopicAppend) (scales map[log.TopicID]int) {
	for _, a := range appends {
		// Rounding at random makes small appends pay their share on average, and lets most of
		// them pass without a look at the topic.
		scale := int(compaction.ScaleToOffset(a.Records, a.Bytes) + rand.Float64())
		if scale == 0 {
			continue
		}
		_ = e.view(func(v *fsm.View) error { // The write itself reports a failed node.
			if t := v.Named(a.Topic); t != nil && compaction.IsBehind(v.Reader, v.Consumers, v.Timeline, t) {
				if scales == nil {
					scales = map[log.TopicID]int{}
				}
				if compaction.IsFarBehind(v.Reader, v.Timeline, t) {
					scale *= compaction.CatchUpFactor
				}
				scales[t.ID] += scale
			}
			return nil
		})
	}
	return scales
}
