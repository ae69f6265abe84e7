package log

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

func TestScansAgreeWithAFilterOverAllRecords(t *testing.T) {
	const partitions = 4
	for seed := range uint64(12) {
		x, random := newFixture(t, api.Events, partitions), rand.New(rand.NewPCG(seed, 0))
		x.tailWeight = 1 + random.IntN(100)
		name := func() string { return string(rune('a' + random.IntN(5))) }
		var drafts []api.Draft // by position, from 1
		var removed api.Position
		for step := range 40 {
			for range 1 + random.IntN(6) {
				drafts = append(drafts, api.Draft{Key: name(), Type: name(), Tags: []string{name(), name()}})
			}
			x.append(drafts[x.catalog.Head:]...)
			switch random.IntN(10) {
			case 0:
				x.reload()
			case 1:
				removed += 1 + api.Position(random.IntN(int(x.catalog.Head-removed)))
				x.removeThrough(removed)
			case 2:
				x.write(func(w *Writer) { w.Sweep(1, 5) })
			}

			x.read(func(r *Reader, topic *Topic) {
				in := Range{Topic: topic, After: api.Position(random.IntN(len(drafts))), Through: End}
				switch random.IntN(4) {
				case 0:
					in.Key = name()
				case 1:
					in.Tags = []string{name(), name()}
				case 2:
					in.Windows = topic.Only(random.IntN(partitions))
				case 3:
					in.Types = []string{name()}
				}
				var want []api.Position
				for i, d := range drafts {
					p := api.Position(i + 1)
					lacksTag := slices.ContainsFunc(in.Tags, func(tag string) bool { return !slices.Contains(d.Tags, tag) })
					if p > max(in.After, removed) && (in.Key == "" || in.Key == d.Key) && !lacksTag && (in.Types == nil || in.Types[0] == d.Type) &&
						(in.Windows == nil || in.Windows[topic.PartitionOf(d.Key)].Through != 0) {
						want = append(want, p)
					}
				}
				for _, reverse := range []bool{false, true} {
					var got []api.Position
					for rec, matched := range r.Scan(reverse, in) {
						if matched {
							got = append(got, rec.Position)
						}
					}
					if !slices.Equal(got, want) {
						t.Fatalf("seed %d, step %d, %+v, reverse %t: got %v, want %v", seed, step, in, reverse, got, want)
					}
					slices.Reverse(want)
				}
			})
		}
	}
}

func TestAnEarlierCatalogDoesNotSeeLaterAppends(t *testing.T) {
	x := newFixture(t, api.Events, 1)
	x.appendKeys("a")
	x.read(func(r *Reader, topic *Topic) {
		x.appendKeys("a") // It goes into the tail that both catalogs share.
		last, _ := r.Last(Range{Topic: topic, Through: End, Key: "a"})
		x.want(last.Position, "1")
		x.want(r.Backlog(topic, 0, 0).Records, "1")
	})
}

func TestSeeksFindTheFirstRecordAtOrAfterATime(t *testing.T) {
	for _, tailWeight := range []int{1, DefaultTailWeight} {
		x := newFixture(t, api.Events, 1)
		x.tailWeight = tailWeight
		at := func(seconds int) time.Time { return testStart.Add(time.Duration(seconds) * time.Second) }
		for _, seconds := range []int{50, 10, 70, 60} {
			x.append(api.Draft{EventTime: at(seconds)})
		}
		x.read(func(r *Reader, topic *Topic) {
			x.want(r.Seek(topic, at(2), api.ByTime), "[3]")
			x.want(r.Seek(topic, at(4), api.ByTime), "[0]")
			x.want(r.Seek(topic, at(10), api.ByEventTime), "[1]")
			x.want(r.Seek(topic, at(60), api.ByEventTime), "[3]")
			x.want(r.Seek(topic, at(70).Add(time.Microsecond), api.ByEventTime), "[0]")
		})
		x.removeThrough(3)
		x.read(func(r *Reader, topic *Topic) { x.want(r.Seek(topic, at(55), api.ByEventTime), "[4]") })
	}
}

func TestConditionsFailOnLaterRecordsAndOnRemovedOnes(t *testing.T) {
	x := newFixture(t, api.Events, 1)
	x.append(api.Draft{Key: "a", Type: "opened", Tags: []string{"x"}}, api.Draft{Key: "b", Tags: []string{"x", "y"}}, api.Draft{Key: "a", Type: "paid"})
	check := func(c api.Condition, budget Budget) (text string) {
		x.write(func(w *Writer) {
			if err := w.Check(w.Topic(1), &c, ConditionScan{}, &budget); err != nil {
				text = err.Error()
			}
		})
		return text
	}
	for _, holds := range []api.Condition{{Key: "a", After: 3}, {Key: "c"}, {Key: "a", After: 1, Types: []string{"opened"}}, {Tags: []string{"x", "y"}, After: 2}} {
		x.want(check(holds, NewBudget()), "")
	}
	testkit.WantText(t, check(api.Condition{Key: "a", After: 1}, NewBudget()), "changed at position 3")
	testkit.WantText(t, check(api.Condition{Tags: []string{"x", "y"}}, NewBudget()), "changed at position 2")
	testkit.WantText(t, check(api.Condition{After: 4}, NewBudget()), "beyond the head")
	testkit.WantText(t, check(api.Condition{Types: []string{"paid"}}, 1), "a later position")

	x.removeThrough(2)
	testkit.WantText(t, check(api.Condition{Key: "b", After: 1}, NewBudget()), "may have changed")
}

func TestCompactionKeepsEachKeysLatestRecord(t *testing.T) {
	x := newFixture(t, api.ReadModel, 2)
	x.appendKeys("b", "a", "b", "c")
	x.append(api.Draft{Key: "c", Tombstone: true})
	state := func(until api.Position) (positions []api.Position) {
		x.read(func(r *Reader, topic *Topic) {
			for rec := range r.State(topic, "", "", until) {
				positions = append(positions, rec.Position)
			}
		})
		return positions
	}
	x.want(state(2), "[2 1]")
	x.want(state(End), "[2 3]")

	x.write(func(w *Writer) {
		x.want(w.DedupedThrough(w.Topic(1)), "2")
		w.RemoveObsolete(1, slices.Collect(w.Superseded(w.Topic(1))))
		w.RemoveObsolete(1, slices.Collect(w.Tombstones(w.Topic(1))))
	})
	x.reload()
	x.want(state(End), "[2 3]")
	x.read(func(r *Reader, topic *Topic) {
		x.want([]int64{topic.Records, topic.Keys}, "[2 2]")
		testkit.WantCode(t, r.CheckAsOf(topic, 0, 2), api.ErrHistoryMissing)
	})
}

func TestAKeysPostingsInOnePartitionLeaveOutTheOthers(t *testing.T) {
	const partitions = 3
	for seed := range uint64(8) {
		x, random := newFixture(t, api.Events, partitions), rand.New(rand.NewPCG(seed, 0))
		x.tailWeight = 1 + random.IntN(60)
		home := x.catalog.Named("t").PartitionOf("k")
		var want [partitions][]api.Position
		for step := range 40 {
			partition := home
			if step > int(seed) {
				partition = random.IntN(partitions)
			}
			x.append(api.Draft{Key: "other"}, api.Draft{Key: "k", Partition: &partition})
			want[partition] = append(want[partition], x.catalog.Head)
			if random.IntN(10) == 0 {
				x.reload()
			}
		}
		x.read(func(r *Reader, topic *Topic) {
			for partition, positions := range want {
				s := r.newScanner(Range{Topic: topic, Through: End, Key: "k", Windows: topic.Only(partition)}, false)
				for p := api.Position(1); p <= r.Head; p++ {
					for _, reverse := range []bool{false, true} {
						if got, want := s.terms.seek(p, reverse), nearest(positions, p, reverse); got != want {
							t.Fatalf("seed %d, partition %d, from %d, reverse %t: got %d, want %d", seed, partition, p, reverse, got, want)
						}
					}
				}
			}
		})
	}
}
