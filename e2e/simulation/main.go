// Command simulation runs whole clusters on fake time, with a simulated network and disks, injects
// faults and checks what the clients saw. Start it with "make simulate". README.md describes it.
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
)

func main() {
	s := suite{out: os.Stdout}
	flag.Uint64Var(&s.firstSeed, "seed", 0, "the first seed (default: a random one)")
	flag.IntVar(&s.seeds, "seeds", 0, "how many seeds to run, counting up (default: 1 with -seed, and otherwise 10)")
	flag.DurationVar(&s.duration, "duration", 0, "start seeds for this long, instead of -seeds")
	flag.BoolVar(&s.repeat, "repeat", false, "run the first seed each time")
	flag.IntVar(&s.parallel, "parallel", runtime.GOMAXPROCS(0), "how many seeds run at once")
	flag.StringVar(&s.dir, "out", "bin/simulation", "where to keep the histories of seeds that fail or recover slowly")
	flag.StringVar(&s.faults, "faults", "", "use only these faults, separated by commas: "+strings.Join(faultNames(), ", "))
	flag.IntVar(&s.workers, "workers", 0, "how many calls are made at once (default: each seed chooses)")
	flag.IntVar(&s.nodes, "nodes", 0, "the size of the cluster (default: each seed chooses)")
	planted := flag.String("planted", "", "show that the planted bugs with these `names`, or all, are caught")
	child := flag.Bool("child", false, "run one seed in this process, and print its verdict as JSON")
	profile := flag.String("cpuprofile", "", "with -child, write a CPU profile to this `file`")
	flag.Parse()

	if s.seeds == 0 {
		if s.seeds = 10; s.firstSeed != 0 && !s.repeat {
			s.seeds = 1
		}
	}
	if s.firstSeed == 0 {
		s.firstSeed = 1 + rand.Uint64N(1e12)
	}
	err := s.check(flag.Args())
	if err == nil && *child {
		err = runChild(newPlan(s.firstSeed, s.overrides), s.dir, *profile)
	} else if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		if *planted != "" {
			err = s.runPlanted(ctx, *planted)
		} else {
			err = s.run(ctx)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "simulation:", err)
		os.Exit(1)
	}
}
