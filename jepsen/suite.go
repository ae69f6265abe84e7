package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	clusterSizes = []int{1, 3, 5}
	raftLogs     = []string{"bolt", "segments"}
)

const (
	shortRun = 10 * time.Second
	longRun  = 40 * time.Second
	// faultsInLongRun is about as many as can fire in that time. A few kinds a run
	// meet each other more often than all kinds would.
	faultsInLongRun = 10
	// shortWriters leaves enough of two cores for three clusters.
	shortWriters = 8
	// upgradeOneIn of the long runs are rolling upgrades.
	upgradeOneIn = 8
)

// shortTier gives each fault to one of three clusters that can have it, by the seed.
func shortTier(base plan) iter.Seq[plan] {
	random := rand.New(rand.NewPCG(base.Seed, 0))
	var plans []plan
	for i, nodes := range clusterSizes {
		plans = append(plans, plan{Seed: base.Seed + uint64(i), Nodes: nodes, Duration: shortRun, Writers: min(base.Writers, shortWriters), Workloads: base.Workloads})
	}
	for _, f := range base.faults() {
		fitting := plans[slices.IndexFunc(plans, func(p plan) bool { return p.Nodes >= f.minNodes }):]
		p := &fitting[random.IntN(len(fitting))]
		p.Faults = append(p.Faults, f.name)
	}
	return slices.Values(plans)
}

func longTier(base plan) iter.Seq[plan] {
	return func(yield func(plan) bool) {
		end := time.Now().Add(base.Duration)
		for seed := base.Seed; time.Now().Before(end); seed++ {
			random := rand.New(rand.NewPCG(seed, 0))
			p := plan{Seed: seed, Nodes: []int{1, 3, 3, 3, 5, 5}[random.IntN(6)], Duration: longRun, Writers: base.Writers, Workloads: base.Workloads}
			fitting := slices.DeleteFunc(base.faults(), func(f fault) bool { return f.minNodes > p.Nodes })
			for _, i := range random.Perm(len(fitting))[:min(len(fitting), faultsInLongRun)] {
				p.Faults = append(p.Faults, fitting[i].name)
			}
			if base.Upgrade || random.IntN(upgradeOneIn) == 0 {
				p.Upgrade, p.Duration = true, longRun/time.Duration(p.Nodes+1)
			}
			if !yield(p) {
				return
			}
		}
	}
}

// suite is one call of the program.
type suite struct {
	out  io.Writer
	seed uint64
	// raftLog is empty if each run's seed is to pick one.
	raftLog string
	// parent holds the runs' directories, and scratch what is built.
	parent, scratch string
	keep            bool
	// summaries, if set, is the directory that takes a summary of each run.
	summaries string

	// released returns the last release's binary, which it builds once.
	released func() (string, error)

	probed  bool
	noDisks error
}

// feasible removes the faults that a plan's cluster size, its workloads or this machine
// do not allow.
func (s *suite) feasible(p plan) plan {
	if p.Upgrade {
		p = p.asUpgrade()
	}
	var names []string
	for _, f := range p.faults() {
		if f.minNodes > p.Nodes || f.needs != nil && !slices.ContainsFunc(p.workloads(), f.needs) {
			continue
		}
		if f.needsDisks && !s.probed {
			s.probed, s.noDisks = true, whyNoDisks()
		}
		// With LOGD_TEST_ALL=1 the run goes ahead, and fails for that reason.
		if f.needsDisks && s.noDisks != nil && os.Getenv("LOGD_TEST_ALL") != "1" {
			fmt.Fprintf(s.out, "skipping the fault %s: %v\n", f.name, s.noDisks)
			continue
		}
		names = append(names, f.name)
	}
	p.Faults = names
	return p
}

// runOnce executes and checks one plan. It deletes the run's files if expected accepts
// the verdict, except for the logs of a run that passed with a slow recovery.
func (s *suite) runOnce(ctx context.Context, out io.Writer, p plan, built programs, expected func(*verdict) bool) (summary, error) {
	fmt.Fprintf(out, "run %v\n", p)
	result := summary{Plan: p, Began: time.Now()}
	dir, err := os.MkdirTemp(s.parent, fmt.Sprintf("logd-jepsen-%d-", p.Seed))
	if err != nil {
		return result, err
	}
	if p.Upgrade {
		if built.firstLogd, err = s.released(); err != nil {
			return result, errors.Join(err, os.Remove(dir))
		}
	}
	if err = execute(ctx, p, built, dir); err == nil {
		result.Verdict, err = checkRun(out, dir)
	}
	if err != nil {
		return result, fmt.Errorf("%w; the run's files are in %s", err, dir)
	}
	result.Took = time.Since(result.Began)
	if expected(&result.Verdict) && !s.keep {
		if !result.Verdict.passed() || len(result.Verdict.slowRecoveries()) == 0 {
			return result, os.RemoveAll(dir)
		}
		err = removeData(dir)
	}
	result.Kept = dir
	fmt.Fprintf(out, "  kept in %s\n", dir)
	return result, err
}

// removeData leaves only the logs, the history and the reports in a run's directory.
func removeData(dir string) error {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if !slices.Contains([]string{".log", ".json", ".ndjson", ".html"}, filepath.Ext(file.Name())) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, file.Name())))
		}
	}
	return err
}

// runAll executes atOnce runs at a time, and prints each when it has ended.
func (s *suite) runAll(ctx context.Context, plans iter.Seq[plan], atOnce int, built programs) error {
	var (
		mu      sync.Mutex
		runs    totals
		failure error
		running sync.WaitGroup
	)
	pull, stop := iter.Pull(plans)
	defer stop()
	next := func() (plan, bool) {
		mu.Lock()
		defer mu.Unlock()
		p, more := pull()
		p.RaftLog = cmp.Or(s.raftLog, raftLogs[p.Seed%uint64(len(raftLogs))])
		return s.feasible(p), more && failure == nil
	}
	for range atOnce {
		running.Go(func() {
			for p, more := next(); more; p, more = next() {
				var out strings.Builder
				result, err := s.runOnce(ctx, &out, p, built, (*verdict).passed)
				mu.Lock()
				if fmt.Fprint(s.out, &out); err == nil {
					runs, err = append(runs, result), result.save(s.summaries)
				}
				failure = errors.Join(failure, err)
				mu.Unlock()
			}
		})
	}
	running.Wait()
	fmt.Fprintln(s.out, runs)
	if failures := len(runs.failures()); failures > 0 {
		return errors.Join(failure, fmt.Errorf("%d of %d runs failed", failures, len(runs)))
	}
	return failure
}
