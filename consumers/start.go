package consumers

import (
	"cmp"
	"math"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

// A start time can be later than a partition's last record. The checkpoint then goes to the end,
// and the slot keeps the start as pending. Records from before the start are filtered out like
// those of other types, so an append never has to move a checkpoint.

// deferStart must follow a reset of the slot. It keeps a start time that the partition has not
// reached.
func (p SlotRef) deferStart(env *Env, start api.Start) {
	if env.Uses(2) && start.Kind == api.StartSince && p.latest(env, start.By) <= start.Time.UnixMilli() {
		p.PendingStart = &start
	}
}

// latest returns an upper bound on the times of the partition's records, in Unix milliseconds.
func (p SlotRef) latest(env *Env, by api.Clock) int64 {
	switch partition := p.Topic.Partitions[p.Partition]; {
	case by != api.ByEventTime:
		return env.Time
	case partition.Count > 0:
		return partition.MaxEventTime
	}
	return math.MinInt64
}

// floor returns the position through which records are before the slot's start. Final says that
// no future record can be.
func (p SlotRef) floor(env *Env) (floor api.Position, final bool) {
	if p.PendingStart == nil {
		return p.StartFloor, true
	}
	latest, at := p.latest(env, p.PendingStart.By), p.PendingStart.Time
	if latest >= at.UnixMilli() {
		if first := env.SeekIn(p.Topic, p.Partition, at, p.PendingStart.By); first != 0 {
			return first - 1, true
		}
	}
	return p.Last(), latest > at.UnixMilli()
}

// pastStart advances a position past the records that are before the slot's start.
func (p SlotRef) pastStart(env *Env, position api.Position) api.Position {
	if position < p.ResetTo {
		return position // The start does not apply to records before the reset.
	}
	floor, _ := p.floor(env)
	return max(position, floor)
}

// reconcileStarts clears the pending starts that have been reached.
func (c *Consumer) reconcileStarts(env *Env) {
	for p := range c.SlotRefs(env) {
		if floor, final := p.floor(env); final {
			p.PendingStart, p.StartFloor = nil, floor
		}
	}
}

// pendingStartOf returns the earliest pending start of a topic's partitions, or nil if any of
// them has reached its start.
func (c *Consumer) pendingStartOf(env *Env, t *log.Topic) (start *api.Start) {
	for p := range c.SlotRefs(env) {
		if p.Topic.ID != t.ID {
			continue
		}
		if _, final := p.floor(env); final {
			return nil
		}
		if start == nil || p.PendingStart.Time.Before(start.Time) {
			start = p.PendingStart
		}
	}
	return start
}

// deferStart keeps a reset's start time for a source whose topic is deleted.
func (s *Source) deferStart(env *Env, req *command.Reset) {
	if s.PendingStart = nil; env.Uses(2) && s.Topic == 0 && req.Partition == nil && req.To.Kind == api.StartSince {
		s.PendingStart = new(req.To)
	}
}

// startCheckpoints returns, for each partition, the checkpoint from which delivery begins at
// start.
func startCheckpoints(env *Env, t *log.Topic, start api.Start) []api.Position {
	var all api.Position
	switch start.Kind {
	case api.StartLatest:
		all = t.HighWaterMark
	case api.StartAfter:
		all = start.Position
	case api.StartFrom:
		all = max(start.Position, 1) - 1
	case api.StartSince:
		at := env.Seek(t, start.Time, start.By)
		for p, first := range at {
			at[p] = cmp.Or(first, t.HighWaterMark+1) - 1
		}
		return at
	default:
		all = t.RemovedThrough
	}
	return slices.Repeat([]api.Position{all}, len(t.Partitions))
}

// checkReachable refuses a start that is beyond the head, or whose records have been removed.
func checkReachable(env *Env, t *log.Topic, partition int, field string, start api.Start) *api.Error {
	removed := t.Partitions[partition].RemovedThrough
	if t.IsReadModel() {
		removed = 0
	}
	var missing bool
	switch start.Kind {
	case api.StartAfter:
		missing = start.Position < removed
	case api.StartFrom:
		missing = max(start.Position, 1) <= removed
	case api.StartSince:
		missing = removed != 0 && t.RemovedSince(start.Time)
	}
	if missing {
		return env.HistoryMissing(t, `%s: topic %q no longer holds the records through position %d; start later, or at "earliest"`, field, t.Name, t.RemovedThrough)
	}
	return env.CheckPosition(field, start.Position)
}
