package partitions

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// Layout groups leases into units. All the leases of a unit have one owner.
type Layout struct {
	// Units lists each unit's leases, by index.
	Units [][]int
	// SingleOwner says that all leases form one unit.
	SingleOwner bool
}

// NewLayout returns the layout for topics with these partition counts. Leases are numbered one
// topic after another. Unless singleOwner is set, it uses format 1's rule: partitions with the
// same number, in topics with the same count, form a unit.
func NewLayout(counts []int, singleOwner bool) Layout {
	l := Layout{SingleOwner: singleOwner}
	firstUnit := map[int]int{}
	lease := 0
	for _, count := range counts {
		if _, ok := firstUnit[count]; !ok {
			firstUnit[count] = len(l.Units)
			l.Units = append(l.Units, make([][]int, count)...)
		}
		for p := range count {
			unit := &l.Units[firstUnit[count]+p]
			*unit = append(*unit, lease)
			lease++
		}
	}
	if singleOwner && lease > 0 {
		l.Units = [][]int{slices.Concat(l.Units...)}
	}
	return l
}

// Lanes returns how many lanes topics with these partition counts have: the counts' greatest
// common divisor. [Of] is a hash modulo the count, so a key's partition modulo the number of
// lanes is the same in every topic. No finer grouping keeps each key in one group.
func Lanes(counts []int) (n int) {
	for _, count := range counts {
		for count != 0 {
			n, count = count, n%count
		}
	}
	return n
}

// LaneLayout is like [NewLayout], with a unit for each of the [Lanes].
func LaneLayout(counts []int) Layout {
	units := make([][]int, Lanes(counts))
	lease := 0
	for _, count := range counts {
		for p := range count {
			units[p%len(units)] = append(units[p%len(units)], lease)
			lease++
		}
	}
	return Layout{Units: units}
}

// share is the units that one member holds.
type share struct {
	id InstanceID
	// kept and revoking are indexes of units.
	kept, revoking []int
	quota          int
}

// Balance moves the leases towards an even spread of units over the members, and moves as few
// units as it can. Members must be in the order in which they joined. Balance never takes a
// lease from its owner. It marks the lease as revoking, with the deadline revokeBy, and grants a
// unit only once all of its leases are free.
//
// It keeps no plan between calls, because every join and leave would make the plan stale. The
// order of the shares makes each call agree with the previous one instead.
func (layout Layout) Balance(leases []Lease, members []InstanceID, revokeBy store.Elapsed, nextEpoch func() api.Epoch) {
	shares := make([]share, len(members))
	byID := make(map[InstanceID]*share, len(shares))
	for i, id := range members {
		shares[i].id, byID[id] = id, &shares[i]
	}
	var free []int
	for u, unit := range layout.Units {
		first := leases[unit[0]]
		intact := !slices.ContainsFunc(unit, func(i int) bool {
			l := leases[i]
			return l.Owner != first.Owner || l.Owner != 0 && l.SingleOwner != layout.SingleOwner
		})
		switch s := byID[first.Owner]; {
		case !intact: // Partly released, or granted under another layout.
			revoke(leases, unit, revokeBy)
		case s == nil:
			free = append(free, u)
		case first.Revoking():
			s.revoking = append(s.revoking, u)
		default:
			s.kept = append(s.kept, u)
		}
	}

	// If the units do not divide evenly, the members that hold the most keep the extra ones.
	slices.SortStableFunc(shares, func(a, b share) int {
		return cmp.Or(cmp.Compare(len(b.kept), len(a.kept)), cmp.Compare(len(b.revoking), len(a.revoking)))
	})
	for i := range shares {
		s := &shares[i]
		s.quota = len(layout.Units) / len(shares)
		if i < len(layout.Units)%len(shares) {
			s.quota++
		}
		held := slices.Concat(s.kept, s.revoking)
		for n, u := range held {
			if n < s.quota {
				revoke(leases, layout.Units[u], 0)
			} else {
				revoke(leases, layout.Units[u], revokeBy)
			}
		}
		s.kept = held[:min(len(held), s.quota)]
	}

	for _, u := range free {
		var taker *share
		for i := range shares {
			if s := &shares[i]; len(s.kept) < s.quota && (taker == nil || len(s.kept) < len(taker.kept)) {
				taker = s
			}
		}
		if taker == nil {
			return
		}
		taker.kept = append(taker.kept, u)
		for _, i := range layout.Units[u] {
			leases[i] = Lease{Owner: taker.id, Epoch: nextEpoch(), SingleOwner: layout.SingleOwner}
		}
	}
}

// revoke asks the owner to release a unit's leases by a deadline. A lease that is already
// revoking keeps its deadline. A zero deadline cancels the request.
func revoke(leases []Lease, unit []int, by store.Elapsed) {
	for _, i := range unit {
		if l := &leases[i]; l.Owner != 0 && (by == 0 || !l.Revoking()) {
			l.RevokeBy = by
		}
	}
}
