package main

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestEachPlantedBugStillFitsTheSource(t *testing.T) {
	for _, bug := range plantedBugs {
		if _, _, err := bug.source(".."); err != nil {
			t.Error(err)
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

func TestThePageNamesEveryWorkloadFaultAndBug(t *testing.T) {
	page, err := os.ReadFile("../docs/internals/fault-tests.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Concat(
		namesIn(workloads, func(w workload) string { return w.name }),
		namesIn(faults, func(f fault) string { return f.name }),
		namesIn(plantedBugs, func(b plantedBug) string { return b.name }),
	) {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("%s is missing", name)
		}
	}
}
