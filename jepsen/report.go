package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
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

// checkRun checks the run whose files are in dir, and saves its verdict there.
func checkRun(out io.Writer, dir string) (verdict, error) {
	var p plan
	if err := readJSON(filepath.Join(dir, planFile), &p); err != nil {
		return verdict{}, fmt.Errorf("%s is not the directory of a run: %w", dir, err)
	}
	h, err := loadHistory(filepath.Join(dir, historyFile))
	if err != nil {
		return verdict{}, err
	}
	v := checkHistory(p, h, dir)
	fmt.Fprintf(out, "  %s; %s\n  %v\n", describeOperations(v.Operations), describeCounts("faults", v.Faults), v.Load)
	if took, finished := v.lastRecovery(); finished {
		fmt.Fprintf(out, "  recovered from the last fault in %s\n", tenths(took))
	}
	for _, r := range v.slowRecoveries() {
		fmt.Fprintf(out, "  slow: %v\n", r)
	}
	if v.Stalled > 0 {
		fmt.Fprintf(out, "  the machine is overloaded: the suite itself stood still for %v\n", v.Stalled.Round(time.Millisecond))
	}
	for _, line := range v.problems() {
		fmt.Fprintf(out, "  ! %s\n", line)
	}
	if err := writeTimeline(filepath.Join(dir, timelineFile), p, h, v); err != nil {
		return v, err
	}
	return v, writeJSON(filepath.Join(dir, verdictFile), v)
}

func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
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
