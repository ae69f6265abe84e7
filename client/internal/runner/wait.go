package runner

import (
	"context"
	"time"

	"github.com/logd/logd/internal/rpc"
)

// lifetime has the contexts that end, one after the other, when an instance shuts down.
type lifetime struct {
	// intake ends first: no more records are fetched. handlers ends a drain timeout
	// later, and commits a ShutdownTimeout after that, so that finished work is kept.
	intake, handlers, commits          context.Context
	endIntake, endHandlers, endCommits context.CancelFunc
}

func newLifetime(ctx context.Context, drainTimeout time.Duration) (l lifetime) {
	l.intake, l.endIntake = context.WithCancel(ctx)
	l.handlers, l.endHandlers = rpc.WithGracePeriod(l.intake, drainTimeout)
	l.commits, l.endCommits = rpc.WithGracePeriod(l.handlers, ShutdownTimeout)
	return l
}

// beginShutdown ends the intake. After a fatal error the handlers get no time to drain.
func (l *lifetime) beginShutdown(fatal error) {
	if l.endIntake(); fatal != nil {
		l.endHandlers()
	}
}

// endShutdown ends the remaining contexts.
func (l *lifetime) endShutdown() {
	l.endHandlers()
	l.endCommits()
}

// newSignal returns a channel for notify. It remembers one notification.
func newSignal() chan struct{} { return make(chan struct{}, 1) }

func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// sleepAfterFailure paces the retries of a failed call, given the number of consecutive
// failures before this one. Like the next two functions, it reports whether ctx is still live.
func sleepAfterFailure(ctx context.Context, earlierFailures int) bool {
	return rpc.Sleep(ctx, rpc.Backoff(firstRetryDelay, maxRetryDelay, earlierFailures))
}

func sleepUnlessWoken(ctx context.Context, wake <-chan struct{}, d time.Duration) bool {
	select {
	case <-wake:
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func awaitAll(ctx context.Context, done []chan struct{}) bool {
	for _, c := range done {
		select {
		case <-c:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
