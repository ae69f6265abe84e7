package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// appendToEachPartition appends one record to each partition, and returns the last position.
func (e *env) appendToEachPartition(topic string, partitions, n int) api.Position {
	drafts := make([]api.Draft, partitions)
	for i := range drafts {
		drafts[i] = client.NewEvent("", Added{n})
		drafts[i].Partition = new(i)
	}
	return e.append(topic, drafts...)
}

func TestASlowPartitionDoesNotStopTheOthers(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 2)
		held := e.gate()
		cfg := reading(topic)
		cfg.PageSize = 3
		var seen [2]trail
		route := client.Route(e.c, e.name("r"), cfg, onAdded(func(ctx context.Context, ev added) error {
			if ev.Partition == 0 {
				held.pass()
			}
			return seen[ev.Partition].add(ctx, ev)
		}))
		e.run(route)
		var want [2][]api.Position
		for i := range 30 {
			last := e.appendToEachPartition(topic, 2, i)
			want[0], want[1] = append(want[0], last-1), append(want[1], last)
		}
		e.until(route, func(r api.Report) bool { return *r.Topics[0].Partitions[1].Pending == 0 })
		e.equal(len(seen[0].list()), 0)
		held.open()
		e.caughtUp(route)
		e.equal([2][]api.Position{seen[0].list(), seen[1].list()}, want)
	})
}

func TestAFourthInstanceMovesThreeOfTwelvePartitionsAndStopsNoOther(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 12)
		var seen trail
		route := client.Route(e.c, e.name("r"), reading(topic), onAdded(seen.add))
		for range 3 {
			e.run(route)
		}
		before := e.spread(route, 3).Topics[0].Partitions

		// The new instance joins but its reply is withheld, so the handover stays unfinished.
		withheld := e.gate()
		late := client.Route(e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
			out, err := send()
			if req.Op == wire.Poll.Op {
				withheld.pass()
			}
			return out, err
		}), e.name("r"), reading(topic), onAdded(seen.add))
		want := run(e.appendToEachPartition(topic, 12, 0)-11, 12)
		e.run(late)
		receive(e, withheld.reached)
		after := e.spread(route, 4).Topics[0].Partitions
		var stayed []int
		for i := range after {
			if after[i].Instance == before[i].Instance && after[i].Epoch == before[i].Epoch {
				stayed = append(stayed, i)
			}
		}
		e.equal(len(stayed), 9)
		last := e.appendToEachPartition(topic, 12, 1)
		e.until(route, func(r api.Report) bool {
			return !slices.ContainsFunc(stayed, func(i int) bool { return checkpoint(r, i) < last })
		})

		withheld.open()
		e.caughtUp(route)
		e.equal(seen.sorted(), append(want, run(last-11, 12)...))
		hosts := 0
		for _, in := range testkit.Must(e.c.Instances(e.ctx)) {
			if slices.Contains(in.Consumers, route.Key()) && len(in.Partitions) == 3 && in.Host != "" {
				hosts++
			}
		}
		e.equal(hosts, 4)
	})
}

func TestHandoversUnderLoadRepeatNothingAndKeepOrder(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 6)
		var mu sync.Mutex
		last, total := map[int]api.Position{}, 0
		cfg := reading(topic)
		cfg.PageSize = 20
		route := client.Route(e.c, e.name("r"), cfg, onAdded(func(_ context.Context, ev added) error {
			mu.Lock()
			defer mu.Unlock()
			if total++; ev.Position <= last[ev.Partition] {
				e.Errorf("%d came after %d", ev.Position, last[ev.Partition])
			}
			last[ev.Partition] = ev.Position
			return nil
		}))
		stops := []func(){e.run(route)}
		for i := range 8 {
			e.fill(topic, 500, 50)
			if stops = append(stops, e.run(route)); i >= 2 {
				stops[i-2]()
			}
		}
		e.caughtUp(route)
		mu.Lock()
		defer mu.Unlock()
		e.equal(total, 4000)
	})
}

func TestASingleOwnerAppliesInPositionOrderAcrossTopics(t *testing.T) {
	both(t, func(e *env) {
		a, b := e.topic("a", 4), e.topic("b", 3)
		cfg := reading(a, b)
		cfg.Distribution, cfg.PageSize = api.SingleOwner, 7
		var seen trail
		var want []api.Position
		route := client.Route(e.c, e.name("r"), cfg, onAdded(func(ctx context.Context, ev added) error {
			if ev.Data.N == 11 && ev.Attempt == 1 {
				return errBoom
			}
			return seen.add(ctx, ev)
		}))
		stop := e.run(route)
		for i := range 6 {
			want = append(want, run(e.fill([]string{a, b}[i%2], 30, 9), 30)...)
			if i == 2 {
				e.run(route)
				stop()
			}
		}
		e.caughtUp(route)
		e.equal(seen.list(), want)

		// Switching keeps the progress, and the running instance follows.
		for _, cfg.Distribution = range []api.Distribution{api.Partitioned, api.SingleOwner} {
			e.ok(client.Route(e.c, e.name("r"), cfg, onAdded(seen.add)).Declare(e.ctx))
			want = append(want, run(e.fill(a, 10, 9), 10)...)
			e.caughtUp(route)
		}
		e.equal(seen.sorted(), want)
		e.equal(seen.list()[len(want)-10:], want[len(want)-10:])
	})
}

func TestALeaseOutlivesItsTTLWhileAHandlerRuns(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		cfg := reading(topic)
		cfg.LeaseTTL = 3 * time.Second
		var beats atomic.Int64
		outlived := make(chan struct{})
		c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
			if req.Op == wire.KeepAlive.Op && beats.Add(1) == 7 {
				close(outlived)
			}
			return send()
		})
		var seen trail
		route := client.Route(c, e.name("r"), cfg, onAdded(func(ctx context.Context, ev added) error {
			<-outlived
			return errors.Join(ctx.Err(), seen.add(ctx, ev))
		}))
		e.run(route)
		first := e.fill(topic, 1, 1)
		e.caughtUp(route)
		e.equal(seen.list(), run(first, 1))
	})
}

func TestLosingALeaseCancelsTheHandlerAndRaisesTheEpoch(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 1, 1)
		epochs := make(chan api.Epoch, 10)
		var calls atomic.Int64
		cfg := reading(topic)
		cfg.MaxAttempts = 1
		route := client.Route(e.c, e.name("r"), cfg, onAdded(func(ctx context.Context, ev added) error {
			if epochs <- ev.Epoch; calls.Add(1) == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		}))
		e.run(route)
		old := receive(e, epochs)
		testkit.Must(route.Reset(e.ctx, api.Reset{To: api.Earliest()}))
		e.equal(receive(e, epochs) > old, true)
		e.caughtUp(route)
	})
}

func TestAHandlerThatNeverReturnsLosesItsPartition(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		cfg := reading(topic)
		cfg.LeaseTTL, cfg.MaxPollInterval, cfg.MaxAttempts = time.Second, time.Second, 100
		held := e.gate()
		count, table := e.counter(e.c, cfg, held.at(0))
		e.run(count)
		e.fill(topic, 3, 1)
		receive(e, held.reached)
		e.run(count)
		e.caughtUp(count)
		held.open()
		e.equal(rows(e, table), map[string]int{"k0": 3})
	})
}

const (
	crashAddrEnv  = "LOGD_TEST_CRASH_ADDR"
	crashTopicEnv = "LOGD_TEST_CRASH_TOPIC"
	crashExitCode = 7
)

func crashingConsumer(c *client.Client, topic string) (*client.Consumer, *client.Table[int]) {
	cfg := reading(topic)
	cfg.LeaseTTL, cfg.MaxAttempts = 2*time.Second, 2
	table := client.NewTable[int](c, topic+".counts")
	return client.Project(c, topic, client.Tables(table), cfg, counting(table, func(_ context.Context, ev added) error {
		if ev.Data.N == 399 {
			os.Exit(crashExitCode)
		}
		return nil
	})), table
}

// runCrashingConsumer is the main function of a process that the 400th record kills.
func runCrashingConsumer(addrs string) {
	c := testkit.Must(client.Connect(client.Config{Addrs: strings.Fields(addrs)}))
	consumer, _ := crashingConsumer(c, os.Getenv(crashTopicEnv))
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	log.Panic(client.Run(ctx, consumer))
}

// Record 400 of a page kills the consumer's process every time.
func TestOnlyTheRecordThatKillsTheProcessBecomesPoison(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs subprocesses")
	}
	t.Parallel()
	e := newEnv(t, cluster().Client())
	topic := e.topic("t", 4)
	first := e.fill(topic, 500, 20)
	consumer, table := crashingConsumer(e.c, topic)
	e.ok(consumer.Declare(e.ctx))

	ctx, stop := context.WithCancel(e.ctx)
	var restarting sync.WaitGroup
	defer restarting.Wait()
	defer stop()
	restarting.Go(func() {
		for ctx.Err() == nil {
			cmd := exec.CommandContext(ctx, os.Args[0])
			cmd.Env = append(os.Environ(), crashAddrEnv+"="+strings.Join(cluster().Addrs(), " "), crashTopicEnv+"="+topic)
			if out, err := cmd.CombinedOutput(); ctx.Err() == nil && cmd.ProcessState.ExitCode() != crashExitCode {
				e.Errorf("the consumer ended with %v: %s", err, out)
				return
			}
		}
	})
	report := e.reaches(consumer, api.Halted)
	e.equal([]any{report.Halt.Reason, report.Halt.Position}, []any{api.HaltPoison, first + 399})
	e.ok(consumer.Wait(e.ctx, first+398))
	e.equal(rows(e, table)[fmt.Sprint("k", 399%20)], 19)
}
