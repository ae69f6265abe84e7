package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// shownAnomalies is how many of each name are printed. The verdict's file has all.
const shownAnomalies = 3

func (v *verdict) problems() []string {
	var lines []string
	counts := map[string]int{}
	for _, a := range v.Anomalies {
		if counts[a.Name]++; counts[a.Name] <= shownAnomalies {
			lines = append(lines, a.String())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if more := counts[name] - shownAnomalies; more > 0 {
			lines = append(lines, fmt.Sprintf("%d more of %s", more, name))
		}
	}
	return append(lines, v.Shortfalls...)
}

// review checks the run whose files are in dir, and adds its verdict to them.
func review(out io.Writer, dir string) (verdict, error) {
	var p plan
	text, err := os.ReadFile(filepath.Join(dir, planFile))
	if err == nil {
		err = json.Unmarshal(text, &p)
	}
	if err != nil {
		return verdict{}, fmt.Errorf("%s is not the directory of a run: %w", dir, err)
	}
	h, err := loadHistory(filepath.Join(dir, historyFile))
	if err != nil {
		return verdict{}, err
	}
	v := judge(p, h, dir)
	fmt.Fprintf(out, "  %s; %s; recovered in %v\n", describeOperations(v.Operations), describeFaults(v.Faults), v.Recovery.Round(time.Millisecond))
	for _, line := range v.problems() {
		fmt.Fprintf(out, "  ! %s\n", line)
	}
	if err := writeTimeline(filepath.Join(dir, timelineFile), p, h, v); err != nil {
		return v, err
	}
	return v, writeJSON(filepath.Join(dir, verdictFile), v)
}

func writeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o600)
}

func describeOperations(n map[outcome]int) string {
	return fmt.Sprintf("%d operations (%d ok, %d failed, %d unknown)", n[ok]+n[failed]+n[unknown], n[ok], n[failed], n[unknown])
}

func describeFaults(counts map[string]int) string {
	var parts []string
	total := 0
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts, total = append(parts, fmt.Sprintf("%s %d", name, counts[name])), total+counts[name]
	}
	return fmt.Sprintf("%d faults (%s)", total, strings.Join(parts, ", "))
}

// totals adds up the runs of one call of the suite.
type totals struct {
	runs, failures, anomalies int
	time, slowestRecovery     time.Duration
	operations                map[outcome]int
	faults                    map[string]int
}

func (t *totals) add(v verdict, took time.Duration) {
	if t.runs++; t.runs == 1 {
		t.operations, t.faults = map[outcome]int{}, map[string]int{}
	}
	if !v.passed() {
		t.failures++
	}
	t.anomalies += len(v.Anomalies)
	t.time, t.slowestRecovery = t.time+took, max(t.slowestRecovery, v.Recovery)
	for o, n := range v.Operations {
		t.operations[o] += n
	}
	for name, n := range v.Faults {
		t.faults[name] += n
	}
}

func (t *totals) String() string {
	return fmt.Sprintf("%d runs in %v, %d failed, %d anomalies, slowest recovery %v\n%s\n%s", t.runs, t.time.Round(time.Second),
		t.failures, t.anomalies, t.slowestRecovery.Round(time.Millisecond), describeOperations(t.operations), describeFaults(t.faults))
}
