package runner

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/logd/logd/internal/rpc"
)

// turns keeps one instance's lanes from conflicting with each other: for a while after any
// conflict, they apply their pages one at a time. The cluster also gives turns, but only
// between instances, and only after three conflicts in a row.
//
// With a plain lock one slow handler would stop every partition, so a turn expires. It is
// longer for a page that has had more conflicts, so that a slow handler on a hot key
// commits eventually.
type turns struct {
	slot           chan struct{}
	contendedUntil atomic.Pointer[time.Time]
	turnEnds       atomic.Pointer[time.Time]
}

func newTurns() *turns {
	t := &turns{slot: make(chan struct{}, 1)}
	t.contendedUntil.Store(new(time.Time))
	t.turnEnds.Store(new(time.Time))
	return t
}

// contend makes the lanes take turns for at least d from now.
func (t *turns) contend(d time.Duration) {
	if until := time.Now().Add(d); until.After(*t.contendedUntil.Load()) {
		t.contendedUntil.Store(&until)
	}
}

// take waits for a turn, or for the current one to expire. Without recent conflicts it
// returns at once.
func (t *turns) take(ctx context.Context, conflicts int) (release func()) {
	if conflicts == 0 && time.Now().After(*t.contendedUntil.Load()) {
		return func() {}
	}
	timer := time.NewTimer(max(time.Until(*t.turnEnds.Load()), time.Millisecond))
	defer timer.Stop()
	for {
		select {
		case t.slot <- struct{}{}:
			turn := rpc.Backoff(firstTurn, maxTurn, conflicts)
			t.turnEnds.Store(new(time.Now().Add(turn)))
			if conflicts > 0 {
				t.contend(max(turn, contentionPeriod))
			}
			return func() { <-t.slot }
		case <-timer.C:
			if left := time.Until(*t.turnEnds.Load()); left > 0 {
				timer.Reset(left)
				continue
			}
		case <-ctx.Done():
		}
		return func() {}
	}
}
