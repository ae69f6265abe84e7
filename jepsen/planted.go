package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A plantedBug is a change to logd's source that the suite must catch. It is put in
// by a build overlay, and never touches the source itself.
type plantedBug struct {
	name, file string
	// edits are pairs: a text that the file has once, and what takes its place.
	edits [][2]string
	// The run that is to catch it, and the anomalies that count as doing so.
	nodes             int
	workloads, faults []string
	caughtAs          []string
}

var plantedBugs = []plantedBug{
	{
		name: "no-sync", file: "internal/replica/logstore/bolt.go",
		// Votes and markers are still synced. Otherwise no node would even start.
		edits: [][2]string{
			{"MsgpackUseNewTimeFormat: true,", "MsgpackUseNewTimeFormat: true, NoSync: true,"},
			{"return b.db.Set(stateKey, value)", "return errors.Join(b.db.Set(stateKey, value), b.db.Sync())"},
		},
		nodes: 3, workloads: []string{"log"}, faults: []string{"power-loss-all"},
		caughtAs: []string{"lost"},
	},
	{
		name: "no-fencing", file: "consumers/lease.go",
		edits: [][2]string{{"l.Owner != 0 && uint64(l.Epoch) == t.Serial", "l.Owner != 0"}},
		nodes: 1, workloads: []string{"lease"}, caughtAs: []string{"not-linearizable"},
	},
	{
		name: "no-deduplication", file: "fsm/receipts.go",
		edits: [][2]string{{"if prior, ok := s.batch.Get(key); ok {", "if prior, ok := s.batch.Get(key); ok && false {"}},
		nodes: 1, workloads: []string{"log"}, faults: []string{"drop-replies"}, caughtAs: []string{"duplicate"},
	},
	{
		name: "early-checkpoint", file: "fsm/commit.go",
		edits: [][2]string{{"	spans, err := s.spans(c.Records, parties)\n", "	for _, p := range parties {\n		s.put(p.Consumer.Clone())\n	}\n	spans, err := s.spans(c.Records, parties)\n"}},
		nodes: 1, workloads: []string{"projection"}, faults: []string{"late-requests"}, caughtAs: []string{"wrong-projection", "lost"},
	},
	{
		name: "stale-read", file: "internal/engine/await.go",
		edits: [][2]string{{"if cmp.Or(f.Consistency, api.Linearizable) == api.Linearizable {", "if false {"}},
		nodes: 3, workloads: []string{"log", "register"}, faults: []string{"isolate", "delay"}, caughtAs: []string{"stale-read", "not-linearizable"},
	},
	{
		name: "early-tombstone", file: "compaction/compaction.go",
		edits: [][2]string{{"!p.passed(o.Partition(p.Topic), o.Since) {", "false {"}},
		nodes: 1, workloads: []string{"compaction"}, caughtAs: []string{"wrong-mirror"},
	},
}

const (
	plantedDuration = 8 * time.Second
	// plantedTries allows for a run in which the bug happens to do no harm.
	plantedTries = 3
)

// sourceRoot returns the directory of logd's module.
func sourceRoot() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/logd/logd").Output()
	if err != nil {
		return "", fmt.Errorf("find logd's source; run this from the jepsen directory: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// source returns the path of the bug's file, and its text with the bug in it.
func (b *plantedBug) source(root string) (path, text string, _ error) {
	path = filepath.Join(root, b.file)
	data, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	text = string(data)
	for _, edit := range b.edits {
		if n := strings.Count(text, edit[0]); n != 1 {
			return "", "", fmt.Errorf("the bug %s replaces %q, which %s has %d times; update planted.go", b.name, edit[0], b.file, n)
		}
		text = strings.Replace(text, edit[0], edit[1], 1)
	}
	return path, text, nil
}

// build makes logd in dir, with its crash points, and with a bug if one is given.
func build(ctx context.Context, dir string, bug *plantedBug) (string, error) {
	root, err := sourceRoot()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, "logd")
	args := []string{"build", "-tags", "faults", "-ldflags=-w", "-o", binary}
	if bug != nil {
		path, text, err := bug.source(root)
		if err != nil {
			return "", err
		}
		patched, overlay := filepath.Join(dir, "planted.txt"), filepath.Join(dir, "overlay.json")
		err = errors.Join(os.WriteFile(patched, []byte(text), 0o600), writeJSON(overlay, map[string]any{"Replace": map[string]string{path: patched}}))
		if err != nil {
			return "", err
		}
		args = append(args, "-overlay", overlay)
	}
	cmd := exec.CommandContext(ctx, "go", append(args, "./cmd/logd")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build logd: %w\n%s", err, out)
	}
	return binary, nil
}

// hunt runs against each of the named bugs, and fails unless all are caught.
func (s *suite) hunt(ctx context.Context, names []string) error {
	var errs []error
	for _, bug := range plantedBugs {
		p := plan{Nodes: bug.nodes, RaftLog: "bolt", Duration: plantedDuration, Workloads: bug.workloads, Faults: bug.faults}
		if !slices.Contains(names, bug.name) || len(s.feasible(p).Faults) < len(p.Faults) {
			continue
		}
		fmt.Fprintf(s.out, "planted bug %s\n", bug.name)
		logd, err := build(ctx, s.scratch, &bug)
		if err != nil {
			return err
		}
		caught := false
		for try := 0; try < plantedTries && !caught; try++ {
			p.Seed = s.seed + uint64(try)
			v, dir, err := s.runOnce(ctx, p, logd)
			if err != nil {
				return err
			}
			caught = slices.ContainsFunc(v.Anomalies, func(a anomaly) bool { return slices.Contains(bug.caughtAs, a.Name) })
			s.dispose(dir, caught || v.passed())
		}
		if caught {
			fmt.Fprintf(s.out, "  caught %s\n", bug.name)
		} else {
			errs = append(errs, fmt.Errorf("the planted bug %s was not caught", bug.name))
		}
	}
	return errors.Join(errs...)
}
