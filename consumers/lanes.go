package consumers

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// A key's records can be in any of a consumer's topics, and must be applied in position order.
// So the slots that can hold the same key form a lane. A lane has one owner, is read up to one
// position, and is released and fenced as a whole. Each slot keeps its own checkpoint, and the
// checkpoints of a lane can differ.

// laneCount is a number of lanes. Zero means that each slot is its own lane.
type laneCount int

// of returns a slot's lane number, which is below the number of slots.
func (n laneCount) of(p SlotRef) int {
	if n == 0 {
		return p.Index
	}
	return p.Partition % int(n)
}

// keyLanes returns the lanes needed to keep each key in order. Format 1 has no lanes.
func (c *Consumer) keyLanes(env *Env) laneCount {
	if !env.Uses(2) {
		return 0
	}
	return laneCount(partitions.Lanes(c.partitionCounts()))
}

// lanes returns the lanes that pages are read in. A single owner has one.
func (c *Consumer) lanes(env *Env) laneCount {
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

// lanesWith returns the indexes of the slots that share a lane with a matching slot.
func (c *Consumer) lanesWith(env *Env, match func(SlotRef) bool) map[int]bool {
	n, matching, slots := c.keyLanes(env), map[int]bool{}, map[int]bool{}
	for p := range c.SlotRefs(env) {
		if match(p) {
			matching[n.of(p)] = true
		}
	}
	for p := range c.SlotRefs(env) {
		if matching[n.of(p)] {
			slots[p.Index] = true
		}
	}
	return slots
}

// fenceLanes fences the slots that share a lane with one that a reset has moved. Their pages
// could otherwise overtake the records that the reset repeats.
func (c *Consumer) fenceLanes(env *Env, revision uint64) {
	moved := c.lanesWith(env, func(p SlotRef) bool { return p.Revision == revision })
	for i := range c.Slots {
		if moved[i] && c.Slots[i].Revision != revision {
			fence(env, &c.Group.Leases[i])
		}
	}
}

// pagePlan is the positions that an instance's next page may cover.
type pagePlan struct {
	windows []log.Window // by slot
	// oneAtATime limits the page to one suspect record.
	oneAtATime bool
}

// lanePlan is how far a lane may be read.
type lanePlan struct {
	// through is the earliest position at which one of its slots must stop, for a failure or a
	// skip.
	through api.Position
	// closed says that this poll may not read one of its slots.
	closed bool
	// suspect is the last position that is delivered one at a time, or 0.
	suspect api.Position
}

func (c *Consumer) planPage(env *Env, in *partitions.Instance, work inFlightWork) pagePlan {
	n, delivering := c.lanes(env), c.Delivering(env)
	kept := func(p SlotRef) bool { return p.Lease.Owner == in.ID && !p.Lease.Revoking() }
	byLane := slices.Repeat([]lanePlan{{through: c.readLimit()}}, len(c.Slots))
	for p := range c.SlotRefs(env) {
		l := &byLane[n.of(p)]
		l.through, l.closed = min(l.through, p.readableThrough()), l.closed || !delivering || !kept(p) || work.bySlot[p.Index].Busy
	}

	plan := pagePlan{windows: make([]log.Window, len(c.Slots))}
	for p := range c.SlotRefs(env) {
		l := &byLane[n.of(p)]
		through := l.through // Suspects that wait behind a failure must not hold up other lanes.
		if c.singleOwner() {
			through = p.readableThrough()
		}
		if kept(p) && p.Isolating && p.Checkpoint < through {
			l.suspect = max(l.suspect, p.SuspectThrough)
			plan.oneAtATime = plan.oneAtATime || p.SuspectThrough != 0
		}
	}

	for p := range c.SlotRefs(env) {
		w, l := &plan.windows[p.Index], byLane[n.of(p)]
		w.After = max(p.Checkpoint, work.bySlot[p.Index].After)
		switch {
		case l.closed:
		case !plan.oneAtATime:
			w.Through = l.through
		case !work.uncommitted: // With other work in flight, any record could be the cause of a crash.
			w.Through = min(l.through, l.suspect)
		}
	}
	return plan
}
