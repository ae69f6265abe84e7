package runner_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// setUp starts a node whose topic "t" has n records in one partition, and returns the
// position of the last.
func setUp(t *testing.T, consumerType api.ConsumerType, n int) (*client.Client, runner.Config, api.Position) {
	t.Parallel()
	c := logdtest.New(t)
	testkit.Must(c.DeclareTopic(t.Context(), "t", api.TopicSettings{Partitions: 1}))
	last := testkit.Must(c.Append(t.Context(), "t", make([]api.Draft, n)...))
	conn := (*rpc.Conn)(c)
	return c, runner.Config{
		Conn: conn, Coordinator: conn, Log: slog.New(slog.DiscardHandler),
		Declaration: &wire.DeclareRequest{
			ConsumerKey:      api.ConsumerKey{Type: consumerType, Name: "c"},
			ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, Start: api.Earliest(), Version: 1, MaxAttempts: 1},
		},
		LeaseTTL: time.Minute, PageTimeout: time.Minute, DrainTimeout: time.Minute, PageSize: 8, Concurrency: 2,
	}, last
}

// background runs f until the test ends.
func background(t *testing.T, f func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := f(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
}

// observed is a coordinator that reports the outcome of each call.
type observed struct {
	wire.Backend
	after func(*wire.Op, error)
}

func (o observed) Call(ctx context.Context, req wire.Request) (any, error) {
	out, err := o.Backend.Call(ctx, req)
	o.after(req.Op, err)
	return out, err
}

func TestLeaveHandsOverAtOnceAndALatePollDoesNotUndoIt(t *testing.T) {
	_, cfg, _ := setUp(t, api.Group, 3)
	ctx := t.Context()
	first, second := runner.NewSession(cfg, runner.NewIdentity()), runner.NewSession(cfg, runner.NewIdentity())
	testkit.Check(t, first.Declare(ctx))
	before := testkit.Must(first.Poll(ctx, first.NewPoll()))
	late := first.NewPoll()
	testkit.Check(t, first.Leave(ctx))
	testkit.Check(t, first.Leave(ctx))
	if reply := testkit.Must(first.Poll(ctx, late)); len(reply.Leases) > 0 {
		t.Fatalf("a late poll got %+v", reply.Leases)
	}
	if after := testkit.Must(second.Poll(ctx, second.NewPoll())); after.Records.Len() != 3 || after.Leases[0].Epoch <= before.Leases[0].Epoch {
		t.Fatalf("the next owner got %d records under %+v", after.Records.Len(), after.Leases)
	}
}

func TestHeartbeatsStopWhenFencedAndResumeAfterAPoll(t *testing.T) {
	_, cfg, _ := setUp(t, api.Group, 1)
	ctx := t.Context()
	var renewed, fenced atomic.Int64
	cfg.Coordinator = observed{cfg.Conn, func(op *wire.Op, err error) {
		if op == wire.Heartbeat.Op && err == nil {
			renewed.Add(1)
		} else if op == wire.Heartbeat.Op && runner.IsOwnershipLost(err) {
			fenced.Add(1)
		}
	}}
	s := runner.NewSession(cfg, runner.NewIdentity())
	testkit.Check(t, s.Declare(ctx))
	background(t, func(ctx context.Context) error { s.KeepAlive(ctx); return nil })
	for round := range int64(2) {
		before := renewed.Load()
		testkit.Must(s.Poll(ctx, s.NewPoll()))
		testkit.Eventually(t, "a heartbeat succeeds", func() bool { return renewed.Load() > before })
		testkit.Check(t, s.Leave(ctx))
		testkit.Eventually(t, "a heartbeat is fenced", func() bool { return fenced.Load() > round })
	}
	if n := fenced.Load(); n != 2 {
		t.Errorf("%d heartbeats were fenced, want one for each leave", n)
	}
}

func TestRunHalvesAFailingPageUntilOneRecordFails(t *testing.T) {
	c, cfg, last := setUp(t, api.Route, 8)
	var mu sync.Mutex
	var pages []string
	sink := runner.Sink{Apply: func(_ context.Context, p *runner.Page) (int, error) {
		mu.Lock()
		defer mu.Unlock()
		pages = append(pages, fmt.Sprintf("%d+%d", p.Records[0].Position+7-last, len(p.Records)))
		if slices.ContainsFunc(p.Records, func(r runner.Record) bool { return r.Position == last-5 }) {
			return 0, errors.New("boom")
		}
		_, err := cfg.Conn.Commit(p.CommitContext(), &api.Commit{Checkpoints: p.Checkpoints(len(p.Records))})
		return len(p.Records), err
	}}
	testkit.Check(t, runner.NewSession(cfg, runner.Identity{}).Declare(t.Context()))
	background(t, func(ctx context.Context) error { return runner.Run(ctx, cfg, runner.NewIdentity(), sink) })

	route := c.Consumer(api.Route, "c")
	testkit.WantCode(t, route.Wait(t.Context(), last), api.ErrWrongState)
	mu.Lock()
	defer mu.Unlock()
	if halt := testkit.Must(route.Report(t.Context())).Halt; halt.Position != last-5 || fmt.Sprint(pages) != "[0+8 0+4 0+2 2+4 2+2 2+1]" {
		t.Errorf("it halted with %+v after the pages %v", halt, pages)
	}
}

func TestWorkAcknowledgesAJobOnlyIfItsHandlerSucceeds(t *testing.T) {
	c, cfg, last := setUp(t, api.Queue, 5)
	testkit.Must(c.DeclareTopic(t.Context(), "out", api.TopicSettings{}))
	testkit.Check(t, runner.NewSession(cfg, runner.Identity{}).Declare(t.Context()))
	background(t, func(ctx context.Context) error {
		return runner.Work(ctx, cfg, runner.NewIdentity(), func(_ context.Context, job *runner.Job) error {
			if job.Finish([]api.Draft{{Topic: "out"}}); job.Position == last {
				return errors.New("boom")
			}
			return nil
		})
	})
	queue := c.Consumer(api.Queue, "c")
	testkit.Check(t, queue.Wait(t.Context(), last))
	written, dead := testkit.Must(c.Topic(t.Context(), "out")).Records, testkit.Must(queue.Report(t.Context())).Queue.DeadLetters
	if written != 4 || dead != 1 {
		t.Errorf("%d records were written, and there are %d dead letters", written, dead)
	}
}
