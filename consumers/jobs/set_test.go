package jobs

import (
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

func list(jobs iter.Seq[*Job]) (all []Job) {
	for j := range jobs {
		all = append(all, *j)
	}
	return all
}

var testKeys = []string{"", "a", "b", "c"}

// checkSet compares everything that a set answers with a scan of the jobs that it should hold.
func checkSet(t *testing.T, s Set, model map[api.Position]Job) {
	t.Helper()
	var all []Job
	var totals Totals
	groups := map[Group]Group{}
	for _, p := range slices.Sorted(maps.Keys(model)) {
		j := model[p]
		all = append(all, j)
		totals.addJob(&j)
		id := Group{Topic: j.Topic, Partition: j.Partition, Redriven: j.Redriven}
		g, seen := groups[id]
		if !seen {
			g = id
			g.First = p
		}
		g.Jobs, g.Blocked = g.Jobs+1, g.Blocked+j.Blocked
		groups[id] = g
		if _, next := model[p+1]; *s.At(p) != j || (s.At(p+1) != nil) != next {
			t.Fatalf("at %d and after it: got %+v and %+v", p, s.At(p), s.At(p+1))
		}
	}
	want := func(what string, got iter.Seq[*Job], match func(Job) bool) {
		if want := slices.DeleteFunc(slices.Clone(all), func(j Job) bool { return !match(j) }); !slices.Equal(list(got), want) {
			t.Fatalf("%s: got %+v, want %+v", what, list(got), want)
		}
	}
	want("all", s.All(), func(Job) bool { return true })
	want("ready", s.Where(func(t Totals) bool { return t.Ready > 0 }), func(j Job) bool { return j.Receipt == 0 && j.Due == 0 })
	want("due", s.Where(func(t Totals) bool { return t.Due.Due(1) }), func(j Job) bool { return j.Due == 1 })
	for _, key := range testKeys {
		want("key "+key, s.OfKey(key), func(j Job) bool { return j.Key == key && j.holdsKey() })
	}
	sorted := slices.SortedFunc(maps.Values(groups), func(a, b Group) int { return a.compare(&b) })
	if s.Totals() != totals || !slices.Equal(s.Groups(), sorted) {
		t.Fatalf("got %+v and %+v, want %+v and %+v", s.Totals(), s.Groups(), totals, sorted)
	}
}

func TestASetMatchesItsModelAndLeavesEarlierSetsAlone(t *testing.T) {
	b, random := newBatch(t), rand.New(rand.NewPCG(1, 0))
	var s Set
	model := map[api.Position]Job{}
	for range 200 {
		old, oldModel := s, maps.Clone(model)
		changed := map[api.Position]Job{}
		for range random.IntN(40) {
			p := api.Position(random.IntN(3)<<40 + random.IntN(4*blockPositions) + 1)
			changed[p] = Job{
				Position: p, Topic: log.TopicID(random.IntN(2)), Partition: random.IntN(3), Key: testKeys[random.IntN(len(testKeys))],
				Blocked: random.Int64N(3), Receipt: random.Uint64N(2), Due: store.Elapsed(random.IntN(3)), Redriven: random.IntN(4) == 0,
			}
		}
		if random.IntN(3) == 0 {
			s = s.With(slices.Collect(maps.Values(changed))...)
			maps.Copy(model, changed)
		} else {
			s = s.Without(slices.Sorted(maps.Keys(changed))...)
			maps.DeleteFunc(model, func(p api.Position, _ Job) bool { return changed[p].Position != 0 })
		}
		checkSet(t, s, model)
		checkSet(t, old, oldModel)

		SaveJobs(b, 7, old, s)
		var loaded Queue
		loaded.Load(b.Reader, 7, "queue/q")
		checkSet(t, loaded.Jobs, model)
	}
}

func TestASearchSkipsTheJobsInFlight(t *testing.T) {
	held := make([]Job, 100_000)
	for i := range held {
		held[i] = Job{Position: api.Position(i + 1), Receipt: 1}
	}
	s, looks := Set{}.With(held...).With(Job{Position: 77_777}), 0
	ready := list(s.Where(func(t Totals) bool {
		looks++
		return t.Ready > 0
	}))
	if len(ready) != 1 || looks > 100 {
		t.Errorf("found %+v in %d looks", ready, looks)
	}
}
