package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// summary is what the totals need of one run.
type summary struct {
	Plan    plan          `json:"plan"`
	Began   time.Time     `json:"began"`
	Took    time.Duration `json:"took"`
	Verdict verdict       `json:"verdict"`
	// Kept is the run's directory, unless that was deleted.
	Kept string `json:"kept,omitzero"`
}

// save adds a file to dir, unless that is empty.
func (s summary) save(dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, fmt.Sprintf("%d-%d.json", s.Began.UnixMilli(), s.Plan.Seed)), s)
}

// totals are some runs.
type totals []summary

func loadTotals(dir string) (totals, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var runs totals
	for _, file := range files {
		var s summary
		path := filepath.Join(dir, file.Name())
		if err := readJSON(path, &s); err != nil {
			return nil, fmt.Errorf("%s is not the summary of a run: %w", path, err)
		}
		if s.Took <= 0 {
			return nil, fmt.Errorf("%s is not the summary of a run: it has no duration", path)
		}
		runs = append(runs, s)
	}
	return runs, nil
}

func (t totals) failures() totals {
	return slices.DeleteFunc(slices.Clone(t), func(s summary) bool { return s.Verdict.passed() })
}

// times returns the sum of the runs' times, and for how long at least one was running.
func (t totals) times() (sum, elapsed time.Duration) {
	var covered time.Time
	for _, s := range slices.SortedFunc(slices.Values(t), func(a, b summary) int { return a.Began.Compare(b.Began) }) {
		sum += s.Took
		if end := s.Began.Add(s.Took); end.After(covered) {
			elapsed, covered = elapsed+min(s.Took, end.Sub(covered)), end
		}
	}
	return sum, elapsed
}

func (t totals) String() string {
	operations, faults, clusters, anomalies := map[outcome]int{}, map[string]int{}, map[string]int{}, 0
	var all load
	bySize := map[int]load{}
	for _, s := range t {
		addCounts(operations, s.Verdict.Operations)
		addCounts(faults, s.Verdict.Faults)
		clusters[fmt.Sprintf("%d-node %s", s.Plan.Nodes, s.Plan.RaftLog)]++
		anomalies += len(s.Verdict.Anomalies)
		all, bySize[s.Plan.Nodes] = all.plus(s.Verdict.Load), bySize[s.Plan.Nodes].plus(s.Verdict.Load)
	}
	sum, elapsed := t.times()
	lines := []string{
		describeCounts("runs", clusters),
		fmt.Sprintf("%v of running, in %v by the clock", sum.Round(time.Second), elapsed.Round(time.Second)),
		describeOperations(operations),
		all.String(),
	}
	for _, nodes := range slices.Sorted(maps.Keys(bySize)) {
		lines = append(lines, fmt.Sprintf("  %d-node: %v", nodes, bySize[nodes]))
	}
	lines = append(lines, describeCounts("faults", faults))
	lines = append(lines, t.describeRecoveries()...)
	lines = append(lines, fmt.Sprintf("%d runs failed, %d anomalies", len(t.failures()), anomalies))
	for _, s := range t.failures() {
		lines = append(lines, fmt.Sprintf("! seed %d: %.200s", s.Plan.Seed, s.Verdict.problems()[0]))
	}
	return strings.Join(lines, "\n")
}

// describeRecoveries gives a median only for each run's last recovery. Of the others, the
// longer ones are cut short by the next fault.
func (t totals) describeRecoveries() []string {
	var (
		count, unfinished int
		last              []time.Duration
		slow              []string
	)
	for _, s := range t {
		for _, r := range s.Verdict.Recoveries {
			if count++; !r.Finished {
				unfinished++
			}
			if r.slow() {
				slow = append(slow, fmt.Sprintf("  seed %d: %v; logs in %s", s.Plan.Seed, r, s.Kept))
			}
		}
		if took, finished := s.Verdict.lastRecovery(); finished {
			last = append(last, took)
		}
	}
	lines := []string{fmt.Sprintf("%d recoveries (%d cut short), %d over %v", count, unfinished, len(slow), slowRecovery)}
	lines = append(lines, slow...)
	if slices.Sort(last); len(last) > 0 {
		lines = append(lines, fmt.Sprintf("recovery from a run's last fault: median %s, slowest %s", tenths(last[len(last)/2]), tenths(last[len(last)-1])))
	}
	return lines
}

func addCounts[K comparable](to, from map[K]int) {
	for key, n := range from {
		to[key] += n
	}
}

func describeCounts(noun string, counts map[string]int) string {
	var parts []string
	total := 0
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts, total = append(parts, fmt.Sprintf("%s %d", name, counts[name])), total+counts[name]
	}
	return fmt.Sprintf("%d %s (%s)", total, noun, strings.Join(parts, ", "))
}
