package log

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/logd/logd/api"
)

func TestATermTableAgreesWithAMap(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		terms := make([]term, 1+random.IntN(300))
		for i := range terms {
			terms[i] = term(random.Uint64() >> (seed % 3 * 20)) // Some seeds crowd them into one chain.
		}
		var c termTable
		c.reserve(random.IntN(2) * random.IntN(1000))
		want := map[term][]api.Position{}
		last := api.Position(random.IntN(1000))
		for p := api.Position(1); p <= last; p++ {
			for range random.IntN(4) {
				term := terms[random.IntN(len(terms))]
				fresh := !slices.Contains(want[term], p)
				if c.add(term, p) != fresh {
					t.Fatalf("seed %d: whether %x at %d is new is not %v", seed, term, p, fresh)
				}
				if fresh {
					want[term] = append(want[term], p)
				}
			}
		}

		var order []term
		for term, positions := range c.sorted() {
			if order = append(order, term); !slices.Equal(positions, want[term]) {
				t.Fatalf("seed %d: %x has %v, not %v", seed, term, positions, want[term])
			}
		}
		if !slices.Equal(order, slices.Sorted(maps.Keys(want))) {
			t.Fatalf("seed %d: the terms came as %x", seed, order)
		}
		for _, term := range terms {
			after := api.Position(random.IntN(int(last) + 1))
			i, _ := slices.BinarySearch(want[term], after+1)
			got := slices.Collect(c.above(term, after))
			if slices.Reverse(got); !slices.Equal(got, want[term][i:]) || c.anyAbove(term, after) != (len(got) > 0) {
				t.Fatalf("seed %d: %x has %v above %d, of %v", seed, term, got, after, want[term])
			}
		}
	}
}
