// Command bench measures real logd processes on loopback against their targets,
// and beside NATS JetStream. README.md gives the method.
//
// It reads /proc, so it runs only on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A workload returns its figures, logd's headline first. It fails if what it
// reads back is not what it wrote.
type workload struct {
	name, summary string
	run           func(*harness) (result, error)
}

var workloads = []workload{
	{"append-batch", "16 writers, 100 records a request, beside JetStream", appendBatch},
	{"append-many", "256 goroutines, one record a call, beside JetStream", appendMany},
	{"append-one", "one writer's latency, beside JetStream", appendOne},
	{"append-json", "append-batch as NDJSON over plain HTTP, beside the Go client", appendJSON},
	{"append-conditional", "64 writers, a condition on each record's key, beside JetStream", appendConditional},
	{"append-topics", "commits of 5,000 records over 100, 1,000 and 5,000 topics", appendTopics},
	{"archive", "append-batch with an archive, against without", archived},
	{"replay", "a million records read from the start, beside JetStream", replay},
	{"project", "a count by key, exactly once, beside JetStream", project},
	{"queue", "16 workers with confirmed acknowledgements, beside JetStream", queue},
	{"embedded", "append-batch on one node in this process, beside JetStream", embedded},
	{"kafka-produce", "append-batch through franz-go, beside the Go client", kafkaProduce},
	{"kafka-fetch", "replay through franz-go, beside the Go client", kafkaFetch},
	{"aggregate", "loading a key with 100,000 events, against one with 100", aggregateLoad},
	{"applied", "from an append until a projection has applied it", applied},
	{"handover", "an instance stops, and another resumes its partitions", handover},
	{"takeover", "an instance is killed, and another resumes its partitions", takeover},
	{"followers", "1,000 followers on one node, one of which never reads", followers},
	{"queue-backlog", "a queue with a million records waiting, against a short one", queueBacklog},
	{"queue-in-flight", "a worker with 99,000 other jobs in flight, against 1,000", queueInFlight},
	{"schedules", "the lateness of timers while a million are pending", scheduled},
	{"compaction-disk", "the disk that 2 million updates to 10,000 keys end in", compactionDisk},
	{"compaction-latency", "append p99 with and without compaction", compactionLatency},
	{"retention", "disk and memory under a steady load and max_bytes", retention},
	{"busy-retention", "max_bytes under 4 writers of 1 MiB values", busyRetention},
	{"busy-compaction", "a read model that 4 writers overwrite without pause", busyCompaction},
	{"large-commits", "small appends and leases among 8 and 30 writers of 8 MiB", largeCommits},
	{"costly-conditions", "small appends among conditions on a rare type", costlyConditions},
	{"failover", "from the leader's SIGKILL until writes resume", failover},
	{"restart", "a node with 10 million records starts after SIGKILL", restart},
	{"idle", "the CPU of a node with nothing to do", idle},
	{"idle-consumers", "what 1,000 consumers cost while they wait", idleConsumers},
	{"many-partitions", "35 appends a second to 50 instances on 1,024 partitions", manyPartitions},
	{"instances", "a projection over 64 partitions, on 1, 4 and 16 instances", instances},
	{"cold-replay", "a million records read from an archive 30 ms away, against from the disk", coldReplay},
	{"cold-growth", "disk and memory at 10 times a topic's local limit", coldGrowth},
	{"growth", "20 million records against 2 million", shape{topics: 1}.growth},
	{"growth-keys", "the same with every key distinct", shape{topics: 1, distinct: true}.growth},
	{"growth-topics", "the same over 100 topics", shape{topics: 100}.growth},
}

type options struct {
	rounds int
	quick  bool
	// screening is set for the brief runs that pick the peer's best modes.
	screening bool
}

// runLength is the least time over which a rate or a latency is measured.
func (o options) runLength() time.Duration {
	if o.screening {
		return 1500 * time.Millisecond
	}
	return scaled(o, 5*time.Second, 200*time.Millisecond)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	var err error
	if addrs := os.Getenv(instanceVariable); addrs != "" {
		err = runInstance(ctx, addrs)
	} else {
		err = run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var opt options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.IntVar(&opt.rounds, "rounds", 0, "how often to repeat a measurement (default 3, or 1 with -quick)")
	flags.BoolVar(&opt.quick, "quick", false, "run at a small scale, to show that everything works; the figures mean nothing")
	only := flags.String("only", "", "run only these `workloads`, separated by commas")
	asJSON := flags.Bool("json", false, "print one line of JSON for each workload")
	chart := flags.Bool("chart", false, "run nothing, but read the lines of -json from standard input, and print a chart in SVG")
	dir := flags.String("dir", os.TempDir(), "the `directory` under which nodes keep their data; a full run needs 12 GiB")
	binary := flags.String("logd", "../bin/logd", "the `binary` to measure")
	flags.Usage = func() {
		fmt.Fprintln(stderr, "Workloads:")
		for _, w := range workloads {
			fmt.Fprintf(stderr, "  %-20s%s\n", w.name, w.summary)
		}
		fmt.Fprintln(stderr, "\nOptions:")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; name workloads with -only", flags.Arg(0))
	case *chart:
		return printChart(stdout, os.Stdin)
	case opt.rounds < 0:
		return fmt.Errorf("-rounds %d is negative", opt.rounds)
	case opt.rounds == 0:
		opt.rounds = scaled(opt, 3, 1)
	}
	chosen, err := choose(*only)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(*binary); err != nil {
		return fmt.Errorf("%w; run `make build`, or name a binary with -logd", err)
	}
	if err := os.Setenv("LOGD_TEST_BINARY", *binary); err != nil { // Package proctest runs it.
		return err
	}
	machine, err := describeMachine(*dir)
	if err != nil {
		return err
	}
	if opt.quick {
		machine += "\nThis is a quick run, at a small scale: its figures and verdicts mean nothing."
	}
	show := printRows
	if *asJSON {
		show = printJSON
		fmt.Fprintln(stderr, machine)
	} else {
		fmt.Fprintf(stdout, "%s\n\n", machine)
		printHeading(stdout)
	}

	var failed, missed []string
	root := &harness{options: opt, ctx: ctx, dir: *dir}
	for _, w := range chosen {
		r, err := runIsolated(root, time.Duration(max(opt.rounds, 3))*roundTimeout, w.run)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil {
			r.Workload, r.Quick = w.name, opt.quick
			err = show(stdout, r)
		}
		if err != nil {
			fmt.Fprintf(stderr, "%s: %v\n", w.name, err)
			failed = append(failed, w.name)
		} else if !r.Met && !opt.quick {
			missed = append(missed, w.name)
		}
	}
	return errors.Join(listError("failed", failed), listError("missed a target", missed))
}

func listError(what string, workloads []string) error {
	if len(workloads) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", what, strings.Join(workloads, ", "))
}

func choose(only string) (chosen []workload, _ error) {
	if only == "" {
		return workloads, nil
	}
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q; -h lists them", name)
		}
		chosen = append(chosen, workloads[i])
	}
	return chosen, nil
}

// scaled picks a size by whether the run is quick.
func scaled[T any](opt options, full, quick T) T {
	if opt.quick {
		return quick
	}
	return full
}
