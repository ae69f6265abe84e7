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
func handover(t *testing.T, leases []Lease, members []InstanceID, layout Layout, rng *rand.Rand, epoch *api.Epoch) (moved int) {
	before := slices.Clone(leases)
	for {
		layout.Balance(leases, members, 1, func() api.Epoch { *epoch++; return *epoch })
		var revoking []int
		for i := range leases {
			if leases[i].Revoking() {
				revoking = append(revoking, i)
			}
		}
		if revoking == nil {
			break
		}
		leases[revoking[rng.IntN(len(revoking))]].Release()
	}
	for i, l := range leases {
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
		leases, layout := make([]Lease, count), NewLayout([]int{count}, false)
		var members []InstanceID
		var epoch api.Epoch
		held := func(id InstanceID) (n int) {
			for _, l := range leases {
				if l.Owner == id {
					n++
				}
			}
			return n
		}
		for id := InstanceID(1); id < 20; id++ {
			var want int
			if len(members) > 1 && rng.IntN(3) == 0 {
				leaver := members[rng.IntN(len(members))]
				want = held(leaver)
				members = slices.DeleteFunc(members, func(id InstanceID) bool { return id == leaver })
				for i := range leases {
					if leases[i].Owner == leaver {
						leases[i].Release()
					}
				}
			} else {
				members = append(members, id)
				want = count / len(members)
			}
			if moved := handover(t, leases, members, layout, rng, &epoch); moved != want {
				t.Fatalf("seed %d: %d of %d partitions moved among %d instances, want %d", seed, moved, count, len(members), want)
			}
			for _, id := range members {
				if n := held(id) - count/len(members); n < 0 || n > 1 || held(0) > 0 {
					t.Fatalf("seed %d: uneven: %+v", seed, leases)
				}
			}
		}
	}
}

func TestAKeyIsInTheSameUnitInEveryTopic(t *testing.T) {
	counts := []int{4, 6, 12}
	units := LaneLayout(counts).Units
	if len(units) != 2 {
		t.Fatalf("got the units %v, want two", units)
	}
	for n := range 100 {
		key, firstLease := fmt.Append(nil, n), 0
		for _, count := range counts {
			if unit := units[Of(key, len(units))]; !slices.Contains(unit, firstLease+Of(key, count)) {
				t.Fatalf("key %s is outside unit %v in the topic with %d partitions", key, unit, count)
			}
			firstLease += count
		}
	}
}
