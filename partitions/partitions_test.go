package partitions

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/logd/logd/api"
)

func TestKeysGoWhereKafkaPutsThem(t *testing.T) {
	for key, want := range map[string]int{"ci": 2, "nc": 0, "account-7": 3, "foobar": 6, "Zürich": 1} {
		if got := Of([]byte(key), 8); got != want {
			t.Errorf("%q goes to partition %d, want %d", key, got, want)
		}
	}
}

// handover balances until every revoking lease is released, one at a time in any
// order, and returns how many leases changed owner.
func handover(t *testing.T, g *Group, layout Layout, rng *rand.Rand, epoch *api.Epoch) (moved int) {
	before := slices.Clone(g.Leases)
	for {
		g.Balance(layout, 1, func() api.Epoch { *epoch++; return *epoch })
		var revoking []int
		for i := range g.Leases {
			if g.Leases[i].Revoking() {
				revoking = append(revoking, i)
			}
		}
		if revoking == nil {
			break
		}
		g.Leases[revoking[rng.IntN(len(revoking))]].Release()
	}
	for i, l := range g.Leases {
		if l.Owner != before[i].Owner {
			moved++
		}
		if (l.Owner == before[i].Owner) != (l.Epoch == before[i].Epoch) || l.Epoch < before[i].Epoch {
			t.Fatalf("lease %d went from %+v to %+v", i, before[i], l)
		}
	}
	return moved
}

func TestAsFewPartitionsMoveAsBalanceAllows(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		count := 1 + rng.IntN(24)
		g, layout := &Group{Leases: make([]Lease, count)}, NewLayout([]int{count}, false)
		var epoch api.Epoch
		held := func(id InstanceID) (n int) {
			for _, l := range g.Leases {
				if l.Owner == id {
					n++
				}
			}
			return n
		}
		for id := InstanceID(1); id < 20; id++ {
			var want int
			if len(g.Instances) > 1 && rng.IntN(3) == 0 {
				leaver := g.Instances[rng.IntN(len(g.Instances))].ID
				want = held(leaver)
				g.Drop(leaver, false)
			} else {
				g.Join(id, fmt.Sprint(id))
				want = count / len(g.Instances)
			}
			if moved := handover(t, g, layout, rng, &epoch); moved != want {
				t.Fatalf("seed %d: %d of %d partitions moved among %d instances, want %d", seed, moved, count, len(g.Instances), want)
			}
			for _, in := range g.Instances {
				if n := held(in.ID) - count/len(g.Instances); n < 0 || n > 1 || held(0) > 0 {
					t.Fatalf("seed %d: uneven: %+v", seed, g.Leases)
				}
			}
		}
	}
}
