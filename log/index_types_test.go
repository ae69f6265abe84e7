package log

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// scan returns the positions that a scan of topic "t" yields, and those that match.
func (x *fixture) scan(in Range, reverse bool) (yielded, matching []api.Position) {
	x.read(func(r *Reader, topic *Topic) {
		in.Topic, in.Through = topic, End
		for rec, matched := range r.Scan(reverse, in) {
			if yielded = append(yielded, rec.Position); matched {
				matching = append(matching, rec.Position)
			}
		}
	})
	return yielded, matching
}

func (x *fixture) removeSuperseded() {
	x.write(func(w *Writer) {
		if list := slices.Collect(w.Superseded(w.Topic(1))); list != nil {
			w.RemoveObsolete(1, list)
		}
	})
}

// Two replicas start in format 1. They flush, sweep and restart at different times, and must
// still yield the same records of other types, because budgets count those.
func TestTheTypeIndexAgreesWithAScanAndBetweenReplicas(t *testing.T) {
	for seed := range uint64(16) {
		random, kind := rand.New(rand.NewPCG(seed, 0)), []api.TopicKind{api.Events, api.ReadModel}[seed%2]
		a, b := newFormat1Fixture(t, kind, 3), newFormat1Fixture(t, kind, 3)
		a.tailWeight = 1 + random.IntN(60)
		name := func() string { return fmt.Sprint(random.IntN(1 + random.IntN(12))) }
		for step, upgrade := 0, random.IntN(30); step < 60; step++ {
			drafts := make([]api.Draft, 1+random.IntN(8))
			for i := range drafts {
				drafts[i] = api.Draft{Key: name() + name(), Type: name(), Tags: []string{name()}}
			}
			action, removed := random.IntN(8), a.catalog.Topic(1).RemovedThrough+api.Position(1+random.IntN(len(drafts)))
			for _, x := range []*fixture{a, b} {
				switch x.append(drafts...); {
				case step == upgrade:
					x.write((*Writer).StartTypeIndex)
				case action < 2 && x.catalog.Topic(1).TypesAfter != 0:
					x.write(func(w *Writer) { w.IndexOldTypes(1, 100) })
				case action == 2 && kind == api.ReadModel:
					x.removeSuperseded()
				case action == 2:
					x.removeThrough(removed)
				}
			}
			if a.write(func(w *Writer) { w.Sweep(1, 200) }); random.IntN(6) == 0 {
				a.reload()
			}

			for range 6 {
				in, reverse := Range{After: api.Position(random.IntN(int(a.catalog.Head))), Types: []string{name(), name()}[random.IntN(2):]}, random.IntN(2) == 0
				switch random.IntN(5) {
				case 0:
					in.Key = name() + name()
				case 1:
					in.Tags = []string{name()}
				case 2:
					in.Windows = a.catalog.Topic(1).Only(random.IntN(3))
				}
				yielded, got := a.scan(in, reverse)
				if other, _ := b.scan(in, reverse); !slices.Equal(yielded, other) {
					t.Fatalf("seed %d, step %d, %+v, reverse %t: the replicas yield %v and %v", seed, step, in, reverse, yielded, other)
				}
				in.VisitAll = true
				if _, want := a.scan(in, reverse); !slices.Equal(got, want) {
					t.Fatalf("seed %d, step %d, %+v, reverse %t: got %v, want %v", seed, step, in, reverse, got, want)
				}
			}
		}
	}
}

func TestARareTypeIsFoundWithoutAScanOnceOldRecordsAreIndexed(t *testing.T) {
	x := newFormat1Fixture(t, api.Events, 2)
	x.tailWeight = 1000
	common := slices.Repeat([]api.Draft{{Key: "k", Type: "common", Tags: []string{"a", "b"}}}, 1000)
	x.append(common...)
	x.append(api.Draft{Key: "other", Type: "rare"})
	x.append(common...)
	x.write((*Writer).StartTypeIndex)
	x.append(common...)

	steps := 0
	for ; x.catalog.Topic(1).TypesAfter != 0; steps++ {
		x.write(func(w *Writer) { w.IndexOldTypes(1, 500) })
	}
	x.want(steps, "5")
	rare := []string{"rare", "absent"}
	yielded, _ := x.scan(Range{Types: rare}, false)
	x.want(yielded, "[1 1001 1002]")
	yielded, _ = x.scan(Range{Types: rare}, true)
	x.want(yielded, "[3001 1001 1000]")
	for _, c := range []api.Condition{{After: 1001}, {Key: "k"}, {Tags: []string{"a"}}, {Tags: []string{"a", "b"}}} {
		c.Types = rare
		x.write(func(w *Writer) {
			if err := w.Check(w.Topic(1), &c, ConditionScan{}, new(Budget(100))); err != nil {
				t.Errorf("%+v: %v", c, err)
			}
		})
	}
}

func TestTheTypeIndexGoesWithItsRecords(t *testing.T) {
	for name, remove := range map[string]struct {
		kind api.TopicKind
		do   func(*fixture)
		left int
	}{
		"retention":  {api.Events, func(x *fixture) { x.removeThrough(1) }, 1},
		"compaction": {api.ReadModel, (*fixture).removeSuperseded, 1},
		"deletion":   {api.Events, func(x *fixture) { x.write(func(w *Writer) { w.Delete(1) }) }, 0},
	} {
		x := newFixture(t, remove.kind, 1)
		x.tailWeight = 1
		x.append(api.Draft{Key: "k", Type: "old"}, api.Draft{Key: "k", Type: "new"})
		before, _ := x.rows(store.Types)
		if remove.do(x); x.catalog.Topic(1) != nil {
			x.write(func(w *Writer) { w.Sweep(1, 1000) })
		}
		if after, _ := x.rows(store.Types); before != 2 || after != remove.left {
			t.Errorf("%s left %d of %d rows", name, after, before)
		}
	}
}
