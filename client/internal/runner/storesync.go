package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// storeState is what an instance knows of its sink's own database. in.mu guards it.
type storeState struct {
	// id is the database's, once it has been read.
	id string
	// unproven says why the instance must not touch the database: until the cluster has
	// taken a poll with its ID, the other instances may be using another.
	unproven error
	// refusedSince is when the cluster began to refuse that ID.
	refusedSince time.Time
	// replayed is the last generation that is known to have caught up, and awaited says
	// that the cluster wants to hear of its switch.
	replayed uint64
	awaited  bool
}

// tendStore starts the work that a sink's own database needs beside its pages. It
// returns once the database has answered, or has had time to.
func (in *instance) tendStore(ctx context.Context) {
	in.store.unproven = errors.New("the database has not answered yet")
	tried := make(chan struct{}, 1)
	in.work.Go(func() { in.reclaim(ctx) })
	in.work.Go(func() { in.repeat(ctx, in.replayed, in.switchOver) })
	in.work.Go(func() {
		in.repeat(ctx, nil, func(ctx context.Context) error {
			defer notify(tried)
			return in.identify(ctx)
		})
	})
	sleepUnless(ctx, tried, in.LeaseTTL)
}

// repeat calls do once in each lease's time, and sooner if it fails or is woken.
func (in *instance) repeat(ctx context.Context, wake <-chan struct{}, do func(context.Context) error) {
	for failures := 0; ctx.Err() == nil; {
		if do(ctx) == nil {
			failures = 0
			sleepUnless(ctx, wake, in.LeaseTTL)
		} else {
			rpc.Sleep(ctx, rpc.Backoff(firstPause, maxPause, failures))
			failures++
		}
	}
}

// sleepUnless reports whether ctx is still live.
func sleepUnless(ctx context.Context, wake <-chan struct{}, d time.Duration) bool {
	select {
	case <-wake:
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// identify reads the database's ID, which a restore may change.
func (in *instance) identify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, in.PageTimeout)
	defer cancel()
	id, err := in.Sink.Identify(ctx)
	in.mu.Lock()
	defer in.mu.Unlock()
	if err != nil && in.store.id == "" {
		in.store.unproven = err
	} else if err == nil && id != in.store.id {
		in.store.id, in.curious = id, true
		in.pollAgain()
	}
	return err
}

// judgeStore takes the outcome of a poll, and reports whether to poll again in spite of
// it. A refusal of the database is final once it has outlasted the lease of a dead
// instance, whose place this one may be taking with a new database.
func (in *instance) judgeStore(req *wire.PollRequest, err error) (again bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err == nil && req.Store != "" {
		in.store.unproven, in.store.refusedSince = nil, time.Time{}
	}
	if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Field != "store" {
		return false
	}
	if in.store.unproven = err; in.store.refusedSince.IsZero() {
		in.store.refusedSince = time.Now()
		in.Log.Warn("consumer is idle", "reason", err)
	}
	return time.Since(in.store.refusedSince) < 2*in.LeaseTTL
}

func (in *instance) checkStore() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.store.unproven
}

// noteReplay wakes switchOver when it has work. The caller holds in.mu.
func (in *instance) noteReplay(a *wire.Assignment) {
	if a.Switch || a.State == api.Running {
		if in.store.replayed, in.store.awaited = a.Generation, a.Switch; a.Switch {
			notify(in.replayed)
		}
	}
}

// switchOver has the sink show what it has rebuilt. It goes on asking after the rebuild
// has ended, since a restore may take the database back to before the switch.
func (in *instance) switchOver(ctx context.Context) error {
	in.mu.Lock()
	s := in.store
	in.mu.Unlock()
	if s.replayed == 0 || s.unproven != nil {
		return nil
	}
	err := in.Sink.Switch(ctx, s.replayed)
	req := &wire.ClearedRequest{ConsumerKey: in.key, Instance: in.Instance, Generation: s.replayed, Switch: true}
	if err != nil && ctx.Err() == nil {
		req.Error = Classify(fmt.Errorf("switch to the rebuilt tables: %w", err)).Text
	}
	if err != nil && s.awaited {
		in.Log.Warn("could not switch to the rebuilt tables", "error", err)
	}
	if !s.awaited || ctx.Err() != nil {
		return err
	}
	if _, untold := wire.Cleared.Call(ctx, in.Conn, req); err != nil || untold != nil && !IsOwnershipLost(untold) {
		return errors.Join(err, untold)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.store.awaited = in.store.awaited && in.store.replayed != s.replayed
	return nil
}

// reclaim has idle lanes look at the sink's checkpoints now and then. No page
// would tell them that the sink has been restored to an earlier state.
func (in *instance) reclaim(ctx context.Context) {
	for sleepUnless(ctx, in.Sink.Doubts, 2*in.LeaseTTL) {
		in.mu.Lock()
		for _, l := range in.lanes {
			if l.everClaimed && !l.active && in.clearing == nil && ctx.Err() == nil {
				l.claimed = false
				l.add(cutAt(l.leases, 0), nil)
			}
		}
		in.mu.Unlock()
	}
}
