package runner

import (
	"context"
	"time"

	"github.com/logd/logd/internal/rpc"
)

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
