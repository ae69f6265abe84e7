package consumers

import "github.com/logd/logd/partitions"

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
			fence(env, &c.Leases[i])
		}
	}
}
