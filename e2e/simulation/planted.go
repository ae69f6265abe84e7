package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/v1"
)

// plantedBug replaces a text that one of logd's files has once. In the new text, PLANTED is true if
// this bug is the chosen one, so one build serves for all.
type plantedBug struct {
	name, file, old, new string
	// The runs that are to catch it, and the anomaly that counts as doing so.
	nodes            int
	faults, caughtAs string
}

// slowRecoveryName stands for a report of a slow recovery, which is no anomaly.
const slowRecoveryName = "slow"

var plantedBugs = []plantedBug{
	{
		name: "no-sync", file: "internal/cluster/logstore/segments.go",
		old: "err := s.file.SyncData()", new: "var err error\nif !PLANTED || f.kind() == headFrame {\nerr = s.file.SyncData()\n}",
		// Some power loss of a run tears the log, and the node then refuses to start.
		nodes: 1, faults: "power-loss", caughtAs: "node-stopped",
	},
	{
		name: "dropped-append", file: "fsm/commit.go",
		old: "done.First = s.log.Head + 1\n", new: "done.First = s.log.Head + 1\nif PLANTED && len(changes) == 0 && s.Time%64 == 0 {\nruns = nil\n}\n",
		nodes: 1, faults: "delay", caughtAs: "lost",
	},
	{
		name: "count-before-sync", file: "internal/cluster/logstore/segments.go",
		old: "f.seal(s.marker, l.head.writes+1)\n", new: "f.seal(s.marker, l.head.writes+1)\nif PLANTED {\n_ = l.syncCounter.set(l.head.writes + 1)\n}\n",
		nodes: 3, faults: "torn-write", caughtAs: "node-stopped",
	},
	{
		name: "no-deduplication", file: "fsm/requests.go",
		old: "if prior, ok := s.batch.Get(key); ok {", new: "if prior, ok := s.batch.Get(key); ok && !PLANTED {",
		nodes: 3, faults: "reset-connections", caughtAs: "duplicate",
	},
	{
		name: "false-refusal", file: "internal/rpc/errors.go",
		old: "if !unknown {", new: "if !unknown || PLANTED {",
		nodes: 3, faults: "slow-disk,kill", caughtAs: "refused-but-written",
	},
	{
		name: "stale-read", file: "internal/server/engine/consistency.go",
		old: "== api.Linearizable {", new: "== api.Linearizable && !PLANTED {",
		nodes: 3, faults: "partition", caughtAs: "not-linearizable",
	},
	{
		name: "no-conditions", file: "fsm/commit.go",
		old: "if err == nil {\n\t\terr = s.checkConditions(", new: "if err == nil && !PLANTED {\n\t\terr = s.checkConditions(",
		nodes: 1, faults: "delay", caughtAs: "not-linearizable",
	},
	{
		name: "no-fencing", file: "fsm/commit.go",
		old: "if lostLeases != nil || lostReceipts != nil {", new: "if !PLANTED && (lostLeases != nil || lostReceipts != nil) {",
		nodes: 1, faults: "consumer-stall,delay", caughtAs: "repeated-effect",
	},
	{
		name: "checkpoint-alone", file: "fsm/commit.go",
		old: "if len(runs) > 0 {", new: "if len(runs) > 0 && !(PLANTED && len(c.Checkpoints) > 0 && s.log.Head%64 == 0) {",
		nodes: 1, faults: "consumer-crash", caughtAs: "lost-effect",
	},
	{
		name: "replicas-own-time", file: "fsm/commit.go",
		old: "s.log.Append(run.topic, s.Time, run.drafts)", new: "at := s.Time\nif PLANTED {\nat = plantedNow()\n}\ns.log.Append(run.topic, at, run.drafts)",
		nodes: 3, faults: "delay", caughtAs: "replicas-differ",
	},
	{
		name: "short-restore", file: "internal/archive/restore/plan.go",
		old: "return plan{base, logs}, nil", new: "if PLANTED {\nlogs = nil\n}\nreturn plan{base, logs}, nil",
		nodes: 1, faults: "restore,delay", caughtAs: "bad-restore",
	},
	{
		name: "disk-stays-low", file: "internal/cluster/replica/disk.go",
		old: "floor += floor / 8", new: "if PLANTED {\nfloor *= 1000\n}\nfloor += floor / 8",
		nodes: 3, faults: "full-disk", caughtAs: "no-progress",
	},
	{
		name: "late-election", file: "internal/cluster/replica/config.go",
		old: "c.LeaderWait = cmp.Or(", new: "if PLANTED {\nc.ElectionTimeout *= 12\n}\nc.LeaderWait = cmp.Or(",
		nodes: 3, faults: "power-loss", caughtAs: slowRecoveryName,
	},
}

const (
	plantedVariable = "LOGD_PLANTED"
	// plantedSeeds allows for runs in which a bug happens to do no harm.
	plantedSeeds = 8
	// plantedHelpers is added to each package with a bug.
	plantedHelpers = `
import ("os"; "time")
var planted = os.Getenv("` + plantedVariable + `")
func plantedNow() int64 { return time.Now().UnixMilli() }
`
)

var packageClause = regexp.MustCompile(`(?m)^package \w+$`)

// plantedSource returns, by path, the files that put every bug into the module at root.
func plantedSource(root string) (map[string]string, error) {
	texts := map[string]string{}
	for _, bug := range plantedBugs {
		path := filepath.Join(root, bug.file)
		if texts[path] == "" {
			data, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			texts[path] = string(data)
		}
		if n := strings.Count(texts[path], bug.old); n != 1 {
			return nil, fmt.Errorf("a planted bug replaces %q, which %s has %d times; update e2e/simulation/planted.go", bug.old, bug.file, n)
		}
		texts[path] = strings.Replace(texts[path], bug.old, strings.ReplaceAll(bug.new, "PLANTED", fmt.Sprintf("(planted == %q)", bug.name)), 1)
		texts[filepath.Join(filepath.Dir(path), "planted.go")] = packageClause.FindString(texts[path]) + plantedHelpers
	}
	return texts, nil
}

// buildPlanted builds this program in dir with an overlay, so the source is never touched.
func buildPlanted(ctx context.Context, dir string) (program string, _ error) {
	root, err := os.Getwd()
	if err != nil {
		return "", err
	}
	texts, err := plantedSource(root)
	if err != nil {
		return "", err
	}
	program, overlay, replaced := filepath.Join(dir, "simulation"), filepath.Join(dir, "overlay.json"), map[string]string{}
	for path, text := range texts {
		replaced[path] = filepath.Join(dir, fmt.Sprint(len(replaced)))
		err = errors.Join(err, os.WriteFile(replaced[path], []byte(text), 0o600))
	}
	listing, _ := json.Marshal(map[string]any{"Replace": replaced}) // Strings cannot fail.
	if err := errors.Join(err, os.WriteFile(overlay, listing, 0o600)); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-tags=simulation", "-ldflags=-w -checklinkname=0", "-overlay", overlay, "-o", program, "./e2e/simulation")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build with planted bugs: %w\n%s", err, out)
	}
	return program, nil
}

// runPlanted fails unless each of the named bugs is caught.
func (s *suite) runPlanted(ctx context.Context, list string) error {
	names := strings.Split(list, ",")
	bugs := slices.DeleteFunc(slices.Clone(plantedBugs), func(b plantedBug) bool { return list != "all" && !slices.Contains(names, b.name) })
	if len(bugs) < len(names) {
		return fmt.Errorf("%q has a name that is no planted bug's; e2e/simulation/planted.go lists them", list)
	}
	dir, err := os.MkdirTemp("", "logd-planted-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program, err := buildPlanted(ctx, dir)
	if err != nil {
		return err
	}
	for _, bug := range bugs {
		tries := suite{
			firstSeed: s.firstSeed, seeds: plantedSeeds, parallel: s.parallel, dir: dir, planted: bug.name,
			overrides: overrides{faults: bug.faults, nodes: bug.nodes, workers: mixedWorkers},
		}
		caught, others := false, []string{}
		failure := tries.each(ctx, program, func(v *verdict) bool {
			for _, slow := range v.Slow {
				v.Anomalies = append(v.Anomalies, anomaly{slowRecoveryName, slow})
			}
			if i := slices.IndexFunc(v.Anomalies, func(a anomaly) bool { return a.Name == bug.caughtAs }); i >= 0 {
				fmt.Fprintf(s.out, "caught %s with seed %d, as %s: %.200s\n", bug.name, v.Seed, bug.caughtAs, v.Anomalies[i].Detail)
				caught = true
			}
			for _, a := range v.Anomalies {
				others = append(others, a.Name)
			}
			return !caught
		})
		if !caught {
			err = errors.Join(err, failure, fmt.Errorf("the planted bug %s was not caught as %s; its runs showed %v", bug.name, bug.caughtAs, others))
		}
	}
	return err
}
