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
