package consumers

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// A key's records may be in any of a consumer's topics, and must be applied in
// position order. So the slots that can hold the same key form a lane, which has one
// owner, is read up to one position, and is released and fenced as a whole. Each slot
// keeps its own checkpoint, and the checkpoints of a lane need not agree.

// lanes is a number of lanes. With none, each slot stands alone.
type lanes int

// of returns a slot's lane, which is below the number of slots.
func (n lanes) of(p Part) int {
	if n == 0 {
		return p.Index
	}
	return p.Partition % int(n)
}

// keyLanes returns the lanes that keys need. Format 1 has none.
func (c *Consumer) keyLanes(env *Env) lanes {
	if !env.Uses(2) {
		return 0
	}
	return lanes(partitions.Lanes(c.partitionCounts()))
}

// lanes returns those that pages are read in.
func (c *Consumer) lanes(env *Env) lanes {
	if c.singleOwner() {
		return 1
	}
	return c.keyLanes(env)
}

func (c *Consumer) partitionCounts() []int {
	counts := make([]int, len(c.Sources))
	for i, s := range c.Sources {
		counts[i] = s.Partitions
	}
	return counts
}

func (c *Consumer) layout(env *Env) partitions.Layout {
	if c.singleOwner() || !env.Uses(2) {
		return partitions.NewLayout(c.partitionCounts(), c.singleOwner())
	}
	return partitions.LaneLayout(c.partitionCounts())
}

// lanesWith returns the set of slots in whose lane some slot matches.
func (c *Consumer) lanesWith(env *Env, match func(Part) bool) map[int]bool {
	n, matching, slots := c.keyLanes(env), map[int]bool{}, map[int]bool{}
	for p := range c.Parts(env) {
		if match(p) {
			matching[n.of(p)] = true
		}
	}
	for p := range c.Parts(env) {
		if matching[n.of(p)] {
			slots[p.Index] = true
		}
	}
	return slots
}

// fenceLanes fences the slots that share a lane with those that a reset has moved.
// Their pages would overtake the records that it brings back.
func (c *Consumer) fenceLanes(env *Env, revision uint64) {
	moved := c.lanesWith(env, func(p Part) bool { return p.Revision == revision })
	for i := range c.Slots {
		if moved[i] && c.Slots[i].Revision != revision {
			fence(env, &c.Group.Leases[i])
		}
	}
}

// plan is where an instance's next page may come from.
type plan struct {
	windows []log.Window // by slot
	// careful limits the page to one record, which is on trial.
	careful bool
}

// lanePlan is how far a lane may be read.
type lanePlan struct {
	// through is where the first of its slots must stop, for a failure or a skip.
	through api.Position
	// closed says that one of its slots is not to be read by this poll.
	closed bool
	// suspect is the last of its records that are on trial, or 0.
	suspect api.Position
}

func (c *Consumer) plan(env *Env, in *partitions.Instance, h hand) plan {
	n, delivering := c.lanes(env), c.Delivering(env)
	kept := func(p Part) bool { return p.Lease.Owner == in.ID && !p.Lease.Revoking() }
	byLane := slices.Repeat([]lanePlan{{through: c.ceiling()}}, len(c.Slots))
	for p := range c.Parts(env) {
		l := &byLane[n.of(p)]
		l.through, l.closed = min(l.through, p.through()), l.closed || !delivering || !kept(p) || h.bySlot[p.Index].Busy
	}

	pl := plan{windows: make([]log.Window, len(c.Slots))}
	for p := range c.Parts(env) {
		l := &byLane[n.of(p)]
		through := l.through // A trial that waits for a failure must not hold up other lanes.
		if c.singleOwner() {
			through = p.through()
		}
		if kept(p) && p.OnTrial && p.Checkpoint < through {
			l.suspect = max(l.suspect, p.Suspect)
			pl.careful = pl.careful || p.Suspect != 0
		}
	}

	for p := range c.Parts(env) {
		w, l := &pl.windows[p.Index], byLane[n.of(p)]
		w.After = max(p.Checkpoint, h.bySlot[p.Index].After)
		switch {
		case l.closed:
		case !pl.careful:
			w.Through = l.through
		case !h.working: // Otherwise a crash could be any record's doing.
			w.Through = min(l.through, l.suspect)
		}
	}
	return pl
}
