package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// storeState is what an instance knows about its sink's database. in.mu guards it.
type storeState struct {
	// id is the database's ID, once it has been read.
	id string
	// unverified, if set, says why the instance must not write to the database yet. Until the
	// cluster accepts a poll with its ID, the other instances may be using another database.
	unverified error
	// refusedSince is when the cluster began to refuse that ID.
	refusedSince time.Time
	// caughtUp is the last generation whose replay is known to have caught up.
	caughtUp uint64
	// switchAwaited says that the cluster is waiting to hear of that generation's switch.
	switchAwaited bool
}

// startStoreSync starts the background work that keeps a sink's database in step with the
// cluster. It returns after the first attempt to read the database's ID, or a lease TTL.
func (in *instance) startStoreSync(ctx context.Context) {
	in.store.unverified = errors.New("the database has not answered yet")
	tried := newSignal()
	in.work.Go(func() { in.reclaimIdleLanes(ctx) })
	in.work.Go(func() { in.repeat(ctx, in.switchDue, in.switchTables) })
	in.work.Go(func() {
		in.repeat(ctx, nil, func(ctx context.Context) error {
			defer notify(tried)
			return in.readStoreID(ctx)
		})
	})
	sleepUnlessWoken(ctx, tried, in.LeaseTTL)
}

// repeat calls do once per lease TTL, and sooner after a failure or a signal on wake.
func (in *instance) repeat(ctx context.Context, wake <-chan struct{}, do func(context.Context) error) {
	for failures := 0; ctx.Err() == nil; {
		if do(ctx) == nil {
			failures = 0
			sleepUnlessWoken(ctx, wake, in.LeaseTTL)
		} else {
			sleepAfterFailure(ctx, failures)
			failures++
		}
	}
}

// readStoreID reads the database's ID, which a restore may change.
func (in *instance) readStoreID(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, in.PageTimeout)
	defer cancel()
	id, err := in.sink.db.Identify(ctx)
	in.mu.Lock()
	defer in.mu.Unlock()
	if err != nil && in.store.id == "" {
		in.store.unverified = err
	} else if err == nil && id != in.store.id {
		in.store.id, in.pollWithoutWait = id, true
		in.pollAgain()
	}
	return err
}

// noteStoreCheck records whether a poll's database ID was accepted, and reports whether a
// refusal should be retried. This instance may be replacing a dead one that used another
// database, so a refusal is final only after that one's lease must have expired.
func (in *instance) noteStoreCheck(req *wire.PollRequest, err error) (retry bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err == nil && req.Store != "" {
		in.store.unverified, in.store.refusedSince = nil, time.Time{}
	}
	if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Field != "store" {
		return false
	}
	if in.store.unverified = err; in.store.refusedSince.IsZero() {
		in.store.refusedSince = time.Now()
		in.Log.Warn("consumer is idle", "reason", err)
	}
	return time.Since(in.store.refusedSince) < 2*in.LeaseTTL
}

// checkStore returns an error if the instance must not write to the database yet.
func (in *instance) checkStore() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.store.unverified
}

// noteRebuildProgress wakes switchTables when it has work. The caller holds in.mu.
func (in *instance) noteRebuildProgress(a *wire.Assignment) {
	if a.Switch || a.State == api.Running {
		if in.store.caughtUp, in.store.switchAwaited = a.Generation, a.Switch; a.Switch {
			notify(in.switchDue)
		}
	}
}

// switchTables makes a finished rebuild's tables visible. It keeps running after the rebuild
// has ended, since a restore may take the database back to before the switch.
func (in *instance) switchTables(ctx context.Context) error {
	in.mu.Lock()
	s := in.store
	in.mu.Unlock()
	if s.caughtUp == 0 || s.unverified != nil {
		return nil
	}
	err := in.sink.db.Switch(ctx, in.key, s.caughtUp)
	req := &wire.ClearedRequest{ConsumerKey: in.key, Instance: in.Instance, Generation: s.caughtUp, Switch: true}
	if err != nil && ctx.Err() == nil {
		req.Error = Classify(fmt.Errorf("switch to the rebuilt tables: %w", err)).Text
	}
	if err != nil && s.switchAwaited {
		in.Log.Warn("could not switch to the rebuilt tables", "error", err)
	}
	if !s.switchAwaited || ctx.Err() != nil {
		return err
	}
	if _, reportErr := wire.Cleared.Call(ctx, in.Coordinator, req); err != nil || reportErr != nil && !IsOwnershipLost(reportErr) {
		return errors.Join(err, reportErr)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.store.switchAwaited = in.store.switchAwaited && in.store.caughtUp != s.caughtUp
	return nil
}

// reclaimIdleLanes periodically makes idle lanes check the database's checkpoints. Without
// a page to apply, they would not notice that the database had been restored.
func (in *instance) reclaimIdleLanes(ctx context.Context) {
	for sleepUnlessWoken(ctx, in.sink.foundBehind, 2*in.LeaseTTL) {
		in.mu.Lock()
		for _, l := range in.lanes {
			if l.everClaimed && !l.active && in.cancelReset == nil && ctx.Err() == nil {
				l.claimed = false
				l.add(cutAt(l.leases, 0), nil)
			}
		}
		in.mu.Unlock()
	}
}
