// Package wait has waits that end early with a context.
package wait

import (
	"context"
	"time"
)

// For waits for d, and returns the context's cause if the context ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// UntilTick returns the time to the wall clock's next multiple of interval. Periodic work that waits
// for this runs together, and waking an idle process costs more than most such work does.
func UntilTick(interval time.Duration) time.Duration {
	now := time.Now()
	return interval - now.Sub(now.Truncate(interval))
}

// Either returns a child of ctx that is also cancelled when other ends.
func Either(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}
