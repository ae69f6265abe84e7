// Command jepsen runs real logd processes under load and faults, records what every
// client was told, and checks that history. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const usage = `Usage:
  jepsen short   [flags]  every fault once, over runs on 1, 3 and 5 nodes
  jepsen long    [flags]  random runs, for -duration in all
  jepsen run     [flags]  one run
  jepsen planted [flags]  show that each planted bug is caught
  jepsen check DIR        check a kept run again
  jepsen totals DIR       add up the runs that were given -summaries DIR

Flags:
`

func main() {
	debug.SetGCPercent(gcPercent)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A closed output must not end the program while it has disks mounted.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := dispatch(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "jepsen:", err)
		os.Exit(1)
	}
}

func namesIn[T any](list []T, name func(T) string) (names []string) {
	for _, item := range list {
		names = append(names, name(item))
	}
	return names
}

// choices adds a flag that takes some of the given names, and defaults to all.
func choices(flags *flag.FlagSet, name string, all []string) *[]string {
	chosen := slices.Clone(all)
	flags.Func(name, "a `list` from "+strings.Join(all, ", ")+" (default all)", func(text string) error {
		chosen = strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
		for _, choice := range chosen {
			if !slices.Contains(all, choice) {
				return fmt.Errorf("there is no %q", choice)
			}
		}
		return nil
	})
	return &chosen
}

func dispatch(ctx context.Context, args []string, out io.Writer) error {
	s := &suite{out: out}
	flags := flag.NewFlagSet("jepsen", flag.ContinueOnError)
	flags.Uint64Var(&s.seed, "seed", rand.Uint64N(1e9), "the seed of the first run; the default is random")
	flags.StringVar(&s.parent, "dir", os.TempDir(), "the `directory` under which runs keep their files")
	flags.StringVar(&s.summaries, "summaries", "", "a `directory` that takes a summary of each run, for totals")
	flags.BoolVar(&s.keep, "keep", false, "keep the files of runs that pass, too")
	flags.StringVar(&s.raftLog, "raft-log", "", "the nodes' `store` for the Raft log, segments or bolt; the default goes by the seed")
	logd := flags.String("logd", "", "a `binary` built with -tags faults; the default is to build one")
	nodes := flags.Int("nodes", 3, "for run: the size of the cluster")
	writers := flags.Int("writers", 4096, "how many writers the flood has")
	upgrade := flags.Bool("upgrade", false, "for run and long: begin on the last release, and upgrade the nodes in turn")
	atOnce := flags.Int("parallel", 0, "how many runs go on at a time; the default is all of short's, and else one")
	duration := flags.Duration("duration", 30*time.Second, "for run and long: the least time under faults")
	chosenWorkloads := choices(flags, "workloads", namesIn(workloads, func(w workload) string { return w.name }))
	chosenFaults := choices(flags, "faults", namesIn(faults, func(f fault) string { return f.name }))
	chosenBugs := choices(flags, "bugs", namesIn(plantedBugs, func(b plantedBug) string { return b.name }))
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}

	switch {
	case len(args) == 3 && args[0] == consumeCommand:
		return consume(ctx, args[1], args[2])
	case len(args) == 2 && args[0] == "check":
		v, err := checkRun(out, args[1])
		if err == nil && !v.passed() {
			err = errors.New("the run failed")
		}
		return err
	case len(args) == 2 && args[0] == "totals":
		runs, err := loadTotals(args[1])
		if err == nil {
			fmt.Fprintln(out, runs)
		}
		return err
	case len(args) == 0 || !slices.Contains([]string{"short", "long", "run", "planted"}, args[0]):
		flags.Usage()
		return errors.New("name one of the commands above")
	}
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if flags.NArg() > 0 || !slices.Contains(clusterSizes, *nodes) || *duration <= 0 || *atOnce < 0 || *writers < 1 || len(*chosenWorkloads) == 0 || len(*chosenBugs) == 0 {
		return errors.New("give only flags, with -nodes of 1, 3 or 5, -duration and -writers above 0, no negative -parallel, and at least one workload and bug")
	}

	var err error
	if s.parent, err = filepath.Abs(s.parent); err != nil {
		return err
	}
	if s.scratch, err = os.MkdirTemp("", "logd-jepsen-build-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.scratch)
	s.released = sync.OnceValues(func() (string, error) { return buildLastRelease(ctx, s.scratch) })
	if args[0] == "planted" {
		return s.runPlanted(ctx, *chosenBugs)
	}
	built := programs{logd: *logd}
	if *logd == "" {
		if built, err = build(ctx, s.scratch, plantedBug{}); err != nil {
			return err
		}
	}
	base := plan{Seed: s.seed, Nodes: *nodes, Duration: *duration, Writers: *writers, Upgrade: *upgrade, Workloads: *chosenWorkloads, Faults: *chosenFaults}
	tiers := map[string]func(func(plan) bool){"run": slices.Values([]plan{base}), "short": shortTier(base), "long": longTier(base)}
	if *atOnce == 0 && args[0] == "short" {
		*atOnce = len(clusterSizes)
	}
	return s.runAll(ctx, tiers[args[0]], max(*atOnce, 1), built)
}
