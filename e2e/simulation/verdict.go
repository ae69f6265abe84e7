package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// maxAnomalies is how many of one name a run reports.
const maxAnomalies = 3

// anomaly is a broken guarantee.
type anomaly struct{ Name, Detail string }

// verdict is the result of one seed.
type verdict struct {
	Seed  uint64
	Nodes int
	// Operations counts the clients' calls that were checked, by outcome. Effects counts the
	// records that consumers wrote, and Hashes the comparisons of the replicas.
	Operations      counts
	Effects, Hashes int
	// Faults counts those that took effect.
	Faults         counts
	Simulated, CPU time.Duration
	// Slow describes each recovery over slowRecovery, and Causes counts them by cause.
	Slow      []string
	Causes    counts
	Slowest   time.Duration
	Anomalies []anomaly
	// Timeline has the faults, if the run failed.
	Timeline []string
	// Dir holds the history, if it was kept.
	Dir string
}

func (v *verdict) String() string {
	lines := []string{fmt.Sprintf("seed %d: %d nodes, %v simulated, %d operations, %d faults, slowest recovery %v",
		v.Seed, v.Nodes, v.Simulated.Round(time.Second), v.Operations.sum(), v.Faults.sum(), v.Slowest.Round(time.Millisecond))}
	lines = append(lines, v.Timeline...)
	for _, slow := range v.Slow {
		lines = append(lines, "SLOW "+slow)
	}
	for _, a := range v.Anomalies {
		lines = append(lines, fmt.Sprintf("FAILED %s: %s", a.Name, a.Detail))
	}
	if v.Dir != "" {
		lines = append(lines, "The whole history is in "+v.Dir)
	}
	return strings.Join(lines, "\n  ")
}

type counts map[string]int

func (c *counts) add(name string, n int) {
	if *c == nil {
		*c = counts{}
	}
	(*c)[name] += n
}

func (c counts) sum() (total int) {
	for _, n := range c {
		total += n
	}
	return total
}

func (c counts) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprint(name, " ", c[name]))
	}
	return strings.Join(parts, ", ")
}

// totals is the sum of some verdicts.
type totals struct {
	verdict
	runs   int
	failed []uint64
}

func (t *totals) add(v *verdict) {
	for name, n := range v.Operations {
		t.Operations.add(name, n)
	}
	for name, n := range v.Faults {
		t.Faults.add(name, n)
	}
	for cause, n := range v.Causes {
		t.Causes.add(cause, n)
	}
	t.runs, t.Effects, t.Hashes = t.runs+1, t.Effects+v.Effects, t.Hashes+v.Hashes
	t.Simulated, t.CPU, t.Slowest = t.Simulated+v.Simulated, t.CPU+v.CPU, max(t.Slowest, v.Slowest)
	if len(v.Anomalies) > 0 {
		t.failed = append(t.failed, v.Seed)
	}
}

func (t *totals) String() string {
	return strings.Join([]string{
		fmt.Sprintf("%d runs, %v simulated, in %v of CPU", t.runs, t.Simulated.Round(time.Second), t.CPU.Round(time.Second)),
		fmt.Sprintf("%d checked operations (%v), %.0f for each CPU second", t.Operations.sum(), t.Operations, float64(t.Operations.sum())/max(t.CPU.Seconds(), 0.001)),
		fmt.Sprintf("%d checked effects of consumers, %d comparisons of replica hashes", t.Effects, t.Hashes),
		fmt.Sprintf("%d faults (%v)", t.Faults.sum(), t.Faults),
		strings.TrimSuffix(fmt.Sprintf("The slowest recovery took %v, and %d took over %v (%v)", t.Slowest.Round(time.Millisecond), t.Causes.sum(), slowRecovery, t.Causes), " ()"),
		strings.TrimSuffix(fmt.Sprintf("%d runs failed %v", len(t.failed), t.failed), " []"),
	}, "\n")
}
