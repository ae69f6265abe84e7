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

// waitLimit bounds every wait in this package, so that a test fails with a reason instead
// of hanging.
const waitLimit = 2 * time.Minute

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

// Drain runs consumers of c until they have applied everything, including what they emit
// for each other, and then stops them. It fails the test if one of them halts or is paused
// first, or after two minutes.
//
// A failing handler is retried as configured, so set MaxAttempts or a short Backoff to
// test failures. The log must come to rest, so give each parallel test its own node.
func Drain(t testing.TB, c *client.Client, consumers ...*client.Consumer) {
	t.Helper()
	ctx, stop := context.WithTimeout(context.Background(), waitLimit)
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

// catchUp waits until every consumer has reached the head, and the head has stopped
// moving.
func catchUp(ctx context.Context, c *client.Client, consumers []*client.Consumer) (behind *client.Consumer, err error) {
	for first, reached := true, api.Position(0); ; first = false {
		head, err := c.Head(ctx)
		if err != nil || head == reached && !first {
			return nil, err
		}
		for _, consumer := range consumers {
			if err := awaitRebuild(ctx, consumer); err != nil {
				return consumer, err
			}
			if err := consumer.Wait(ctx, head); err != nil {
				return consumer, err
			}
		}
		reached = head
	}
}

// awaitRebuild waits for a rebuild to end. Wait alone would be satisfied by the old read
// models.
func awaitRebuild(ctx context.Context, consumer *client.Consumer) error {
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
	out := &testWriter{w: t.Output()}
	t.Cleanup(func() {
		out.mu.Lock()
		defer out.mu.Unlock()
		out.w = io.Discard
	})
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// testWriter discards what is written after its test has ended, which would otherwise
// panic.
type testWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (o *testWriter) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.w.Write(p)
}
