// Package logdtest runs real logd nodes inside a test. They keep their data in the
// test's temporary directory, log warnings to its output, and stop when it ends.
package logdtest

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/rpc"
)

// patience bounds each thing that this package waits for, so that a test which
// would hang fails with a reason instead.
const patience = 2 * time.Minute

// New starts an embedded node with the given topics, and returns its client.
func New(t testing.TB, topics ...string) *client.Client {
	t.Helper()
	node, err := logd.Open(context.Background(), logd.Config{Dir: t.TempDir(), Logger: newLogger(t)})
	if err != nil {
		t.Fatalf("logdtest: %v", err)
	}
	t.Cleanup(func() {
		if err := node.Close(); err != nil {
			t.Errorf("logdtest: %v", err)
		}
	})
	declareTopics(t, node.Client(), topics)
	return node.Client()
}

func declareTopics(t testing.TB, c *client.Client, topics []string) {
	t.Helper()
	for _, topic := range topics {
		if _, err := c.DeclareTopic(context.Background(), topic, api.TopicSettings{}); err != nil {
			t.Fatalf("logdtest: %v", err)
		}
	}
}

// Drain runs consumers of c until they have applied everything, including what
// they emit for each other, and then stops them. It fails the test if one of them
// halts or is paused short of that.
func Drain(t testing.TB, c *client.Client, consumers ...*client.Consumer) {
	t.Helper()
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	for _, consumer := range consumers {
		if err := consumer.Declare(ctx); err != nil {
			t.Fatalf("logdtest: declare %s: %v", consumer.Key(), err)
		}
	}
	ran := make(chan error, 1)
	go func() {
		defer stop()
		ran <- client.Run(ctx, consumers...)
	}()
	behind, err := catchUp(ctx, c, consumers)
	stop()
	if err := <-ran; err != nil {
		t.Fatalf("logdtest: %v", err)
	}
	if err == nil {
		return
	}
	if behind == nil {
		t.Fatalf("logdtest: drain: %v", err)
		return
	}
	report, _ := behind.Report(context.Background())
	t.Fatalf("logdtest: drain %s: %v (last error: %q)", behind.Key(), err, report.LastError)
}

// catchUp waits until the head stands still with every consumer at it.
func catchUp(ctx context.Context, c *client.Client, consumers []*client.Consumer) (behind *client.Consumer, err error) {
	for first, reached := true, api.Position(0); ; first = false {
		head, err := c.Head(ctx)
		if err != nil || head == reached && !first {
			return nil, err
		}
		for _, consumer := range consumers {
			if err := rebuilt(ctx, consumer); err != nil {
				return consumer, err
			}
			if err := consumer.Wait(ctx, head); err != nil {
				return consumer, err
			}
		}
		reached = head
	}
}

// rebuilt waits for the end of a rebuild, during which Wait is satisfied by the old
// read models.
func rebuilt(ctx context.Context, consumer *client.Consumer) error {
	for tries := 0; ; tries++ {
		report, err := consumer.Report(ctx)
		switch halt := report.Halt; {
		case err != nil:
			return err
		case halt != nil:
			return api.ErrWrongState.Errorf("it is halted (%s) at position %d: %s", halt.Reason, halt.Position, halt.Error)
		case report.State != api.Rebuilding:
			return nil
		case !rpc.Sleep(ctx, rpc.Backoff(time.Millisecond, 50*time.Millisecond, tries)):
			return ctx.Err()
		}
	}
}

func newLogger(t testing.TB) *slog.Logger {
	out := &output{w: t.Output()}
	t.Cleanup(func() {
		out.mu.Lock()
		defer out.mu.Unlock()
		out.w = io.Discard
	})
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// output falls silent when its test ends, since writing to that would panic.
type output struct {
	mu sync.Mutex
	w  io.Writer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.w.Write(p)
}
