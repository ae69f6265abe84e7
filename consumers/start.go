package consumers

import (
	"math"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

// A start by time may lie beyond a partition's last record. The checkpoint is then put
// at the end, and the slot awaits the start: the records that come before it are left
// out like those of another type, so no append has to move a checkpoint.

// await must follow the reset of a slot to a start.
func (p Part) await(env *Env, start api.Start) {
	if env.Uses(2) && start.Kind == api.StartSince && p.latest(env, start.By) <= start.Time.UnixMilli() {
		p.Awaits = &start
	}
}

// latest returns a time, in Unix milliseconds, that no record of the partition is after.
func (p Part) latest(env *Env, by api.Clock) int64 {
	switch partition := p.Topic.Partitions[p.Partition]; {
	case by != api.ByEventTime:
		return env.Time
	case partition.Count > 0:
		return partition.MaxEventTime
	}
	return math.MinInt64
}

// floor returns the position through which records come before the slot's start, and
// whether no later one can.
func (p Part) floor(env *Env) (floor api.Position, final bool) {
	if p.Awaits == nil {
		return p.Floor, true
	}
	latest, at := p.latest(env, p.Awaits.By), p.Awaits.Time
	if latest >= at.UnixMilli() {
		if first := env.SeekIn(p.Topic, p.Partition, at, p.Awaits.By); first != 0 {
			return first - 1, true
		}
	}
	return p.Last(), latest > at.UnixMilli()
}

// pastStart moves a position that the slot has come to over the records before its start.
func (p Part) pastStart(env *Env, position api.Position) api.Position {
	if position < p.ResetTo {
		return position // What lies there has nothing to do with this start.
	}
	floor, _ := p.floor(env)
	return max(position, floor)
}

// settleStarts notes the starts that have come.
func (c *Consumer) settleStarts(env *Env) {
	for p := range c.Parts(env) {
		if floor, final := p.floor(env); final {
			p.Awaits, p.Floor = nil, floor
		}
	}
}

// awaited returns the start that all of a topic's partitions still await, or nil.
func (c *Consumer) awaited(env *Env, t *log.Topic) (start *api.Start) {
	for p := range c.Parts(env) {
		if p.Topic.ID != t.ID {
			continue
		}
		if _, final := p.floor(env); final {
			return nil
		}
		if start == nil || p.Awaits.Time.Before(start.Time) {
			start = p.Awaits
		}
	}
	return start
}

// await is what a reset means to a source whose topic is gone.
func (s *Source) await(env *Env, req *command.Reset) {
	if s.Awaits = nil; env.Uses(2) && s.Topic == 0 && req.Partition == nil && req.To.Kind == api.StartSince {
		s.Awaits = new(req.To)
	}
}
