package rpc

import (
	"context"
	"math/rand/v2"
	"time"
)

// Jitter returns a random duration, above 0 and up to [Backoff].
func Jitter(first, limit time.Duration, n int) time.Duration {
	return rand.N(Backoff(first, limit, n)) + 1
}

// Backoff returns first doubled n times, but at most limit.
func Backoff(first, limit time.Duration, n int) time.Duration {
	for ; n > 0 && first < limit; n-- {
		first *= 2
	}
	return min(first, limit)
}

// Sleep waits until d has passed or ctx has ended, and returns false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// WithGracePeriod returns a context with ctx's values that ends grace after ctx does.
func WithGracePeriod(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(later, grace)
		cancel()
	})
	return later, func() { stop(); cancel() }
}
