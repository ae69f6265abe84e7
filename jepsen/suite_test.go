package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
)

func TestEachPlantedBugStillFitsTheSource(t *testing.T) {
	raft, err := moduleDir(raftModule)
	if err != nil {
		t.Fatal(err)
	}
	for _, bug := range plantedBugs {
		for root, edits := range map[string][]edit{"..": bug.edits, raft: bug.inRaft} {
			if _, err := edited(root, edits); err != nil {
				t.Errorf("%s: %v", bug.name, err)
			}
		}
	}
}

func TestTheShortTierHasEveryFaultOnce(t *testing.T) {
	all := namesIn(faults, func(f fault) string { return f.name })
	for seed := range uint64(50) {
		var dealt []string
		for p := range shortTier(plan{Seed: seed, Faults: all}) {
			for _, f := range p.faults() {
				if dealt = append(dealt, f.name); f.minNodes > p.Nodes {
					t.Errorf("seed %d gives %s to %d nodes", seed, f.name, p.Nodes)
				}
			}
		}
		if slices.Sort(dealt); !slices.Equal(dealt, slices.Sorted(slices.Values(all))) {
			t.Errorf("seed %d deals %v", seed, dealt)
		}
	}
}

func TestTotalsCountOverlappingRunsOnceByTheClock(t *testing.T) {
	dir, noon := t.TempDir(), time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)
	for i, span := range [][2]time.Duration{{10 * time.Minute, time.Minute}, {0, 3 * time.Minute}, {time.Minute, time.Minute}, {2 * time.Minute, 2 * time.Minute}} {
		s := summary{
			Plan: plan{Seed: uint64(i), Nodes: 3, RaftLog: "bolt"}, Began: noon.Add(span[0]), Took: span[1],
			Verdict: verdict{Operations: map[outcome]int{ok: 2, unknown: 1}, Faults: map[string]int{"kill": i}},
		}
		s.Verdict.Load = load{Time: time.Second, Operations: 1000 * i, OK: 100 * i}
		s.Verdict.Recoveries = []recovery{{Took: time.Second}, {Took: span[1] / 60, Finished: true}}
		if i == 3 {
			s.Plan.Nodes, s.Kept = 5, "/runs/3"
			s.Verdict.Recoveries[0] = recovery{After: "kill", Took: 6 * time.Second, Stages: []stage{{Node: "n2", Name: "election", Took: 5 * time.Second}}}
		}
		if i == 2 {
			s.Verdict.Shortfalls = []string{"too little"}
		}
		if err := s.save(dir); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	want := `4 runs (3-node bolt 3, 5-node bolt 1)
7m0s of running, in 5m0s by the clock
12 operations (8 ok, 0 failed, 4 unknown)
1500 operations a second (150 ok) in 4s under faults
  3-node: 1000 operations a second (100 ok) in 3s under faults
  5-node: 3000 operations a second (300 ok) in 1s under faults
6 faults (kill 6)
8 recoveries (4 cut short), 1 over 5s
  seed 3: over 6.0s to recover from kill at 0.0s: n2 election 5.0s; the suite never stood still; logs in /runs/3
recovery from a run's last fault: median 2.0s, slowest 3.0s
1 runs failed, 0 anomalies
! seed 2: too little
`
	if err := dispatch(t.Context(), []string{"totals", dir}, &out); err != nil || out.String() != want {
		t.Errorf("the totals are %q, with error %v", &out, err)
	}
}

func TestTheReadmeNamesEveryWorkloadFaultAndBug(t *testing.T) {
	page := testkit.Read("jepsen/README.md")
	for _, name := range slices.Concat(
		namesIn(workloads, func(w workload) string { return w.name }),
		namesIn(faults, func(f fault) string { return f.name }),
		namesIn(plantedBugs, func(b plantedBug) string { return b.name }),
	) {
		if !strings.Contains(page, "`"+name+"`") {
			t.Errorf("%s is missing", name)
		}
	}
}
