package partitions

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// Layout says which leases stay together.
type Layout struct {
	// Units lists each set of leases that has one owner, by index.
	Units [][]int
	// SingleOwner says that there is one unit, for a single owner.
	SingleOwner bool
}

// NewLayout lays out the partitions of topics with these counts, numbered one
// topic after another. Same-numbered partitions of topics with equal counts form
// a unit, as format 1 has it.
func NewLayout(counts []int, whole bool) Layout {
	l := Layout{SingleOwner: whole}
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
	if whole && lease > 0 {
		l.Units = [][]int{slices.Concat(l.Units...)}
	}
	return l
}

// Lanes returns how many lanes the partitions of topics with these counts form:
// their greatest common divisor. [Of] is a remainder, so in whichever of the topics a
// key is, its partition leaves the same remainder when divided by that. No finer
// grouping keeps every key together.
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

// share is what one instance holds.
type share struct {
	id InstanceID
	// kept and leaving are units, by whether they are revoking.
	kept, leaving []int
	quota         int
}

// Balance moves towards an even spread of the units, and moves as few as that
// allows. It never takes a lease from a live owner: it marks it as revoking, to
// be lost at revokeBy, and grants a unit only when all of its leases are free.
//
// It keeps no plan between calls. A plan would go stale with each join and
// leave; instead the order of the shares makes every call agree with the last.
func (g *Group) Balance(layout Layout, revokeBy store.Elapsed, nextEpoch func() api.Epoch) {
	shares := make([]*share, len(g.Instances))
	byID := make(map[InstanceID]*share, len(shares))
	for i, in := range g.Instances {
		shares[i] = &share{id: in.ID}
		byID[in.ID] = shares[i]
	}
	var free []int
	for u, unit := range layout.Units {
		first := g.Leases[unit[0]]
		whole := !slices.ContainsFunc(unit, func(i int) bool {
			l := g.Leases[i]
			return l.Owner != first.Owner || l.Owner != 0 && l.SingleOwner != layout.SingleOwner
		})
		switch s := byID[first.Owner]; {
		case !whole: // Partly released, or granted under another layout.
			g.revoke(unit, revokeBy)
		case s == nil:
			free = append(free, u)
		case first.Revoking():
			s.leaving = append(s.leaving, u)
		default:
			s.kept = append(s.kept, u)
		}
	}

	// The remainder goes to those that hold most already.
	slices.SortStableFunc(shares, func(a, b *share) int {
		return cmp.Or(cmp.Compare(len(b.kept), len(a.kept)), cmp.Compare(len(b.leaving), len(a.leaving)))
	})
	for i, s := range shares {
		s.quota = len(layout.Units) / len(shares)
		if i < len(layout.Units)%len(shares) {
			s.quota++
		}
		held := slices.Concat(s.kept, s.leaving)
		for n, u := range held {
			if n < s.quota {
				g.revoke(layout.Units[u], 0)
			} else {
				g.revoke(layout.Units[u], revokeBy)
			}
		}
		s.kept = held[:min(len(held), s.quota)]
	}

	for _, u := range free {
		var taker *share
		for _, s := range shares {
			if len(s.kept) < s.quota && (taker == nil || len(s.kept) < len(taker.kept)) {
				taker = s
			}
		}
		if taker == nil {
			return
		}
		taker.kept = append(taker.kept, u)
		for _, i := range layout.Units[u] {
			g.Leases[i] = Lease{Owner: taker.id, Epoch: nextEpoch(), SingleOwner: layout.SingleOwner}
		}
	}
}

// revoke asks for a unit's leases by a deadline, which an earlier request keeps.
// A zero deadline withdraws the request.
func (g *Group) revoke(unit []int, by store.Elapsed) {
	for _, i := range unit {
		if l := &g.Leases[i]; l.Owner != 0 && (by == 0 || !l.Revoking()) {
			l.RevokeBy = by
		}
	}
}
