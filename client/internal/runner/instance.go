package runner

import (
	"context"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// instance is the state of one [Run].
type instance struct {
	*Session
	lifetime
	sink Sink
	// slots is a semaphore for the pages in progress.
	slots chan struct{}
	turns *turns
	// work counts every goroutine but the heartbeat's.
	work sync.WaitGroup
	// pollStale tells the poll loop to replace the open poll, whose list of held leases is out of date.
	pollStale chan struct{}
	// laneHasRoom tells it that a lane which the open poll lists as busy can take records again.
	laneHasRoom chan struct{}
	// switchDue says that a staged rebuild has caught up, and the cluster waits for the switch.
	switchDue chan struct{}

	mu sync.Mutex
	// lanes maps each lease's token to its lane.
	lanes map[string]*lane
	// running holds the lanes that have a goroutine, including those that lost their leases.
	running map[*lane]struct{}
	// discardReply says that the reply to the open poll must not be used.
	discardReply bool
	// pollWithoutWait sends the next poll with wait=0: a long poll misses changes made
	// before it started.
	pollWithoutWait bool
	// catchingUp says that the last reply had the most records that a reply can have, so
	// more are likely to follow.
	catchingUp bool
	// replies counts the poll replies that were used, and replyStamp is the last one's stamp.
	replies    uint64
	replyStamp string
	// cancelReset is set while the reset hook runs. resetReply is the number of the reply
	// that asked for it.
	cancelReset context.CancelFunc
	resetReply  uint64
	store       storeState
}

// Run declares the consumer and applies its records to sink until ctx ends. Then it
// commits the finished work and leaves. It returns an error only if the declaration or
// the token is refused, or the connection is closed.
func Run(ctx context.Context, cfg Config, id Identity, sink Sink) error {
	session := NewSession(cfg, id)
	if err := session.declareWithRetry(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	in := &instance{
		Session: session, lifetime: newLifetime(ctx, cfg.DrainTimeout), sink: sink,
		slots: make(chan struct{}, cfg.Concurrency), turns: newTurns(),
		pollStale: newSignal(), laneHasRoom: newSignal(), switchDue: newSignal(),
		lanes: map[string]*lane{}, running: map[*lane]struct{}{}, pollWithoutWait: true,
	}
	var heartbeats sync.WaitGroup
	if cfg.LeaseTTL > 0 {
		heartbeats.Go(func() { in.heartbeatLoop(in.commits) })
	}
	if sink.db != nil {
		in.startStoreSync(in.intake)
	}

	err := in.pollLoop(in.intake)
	in.beginShutdown(err)
	in.mu.Lock()
	for l := range in.running {
		l.stop()
	}
	in.mu.Unlock()
	in.work.Wait()
	in.endShutdown()
	heartbeats.Wait()

	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), ShutdownTimeout)
	defer cancel()
	if leaveErr := in.Leave(leaving); leaveErr != nil && err == nil {
		in.Log.Warn("could not hand over; the leases will expire", "error", leaveErr)
	}
	return err
}

// pollAgain discards the open poll. The caller holds in.mu.
func (in *instance) pollAgain() {
	in.discardReply = true
	notify(in.pollStale)
}

// isStuck reports whether a handler has run a whole lease TTL past its deadline. The
// instance then stops polling and sending heartbeats, so that others get its leases.
func (in *instance) isStuck() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	for l := range in.running {
		for _, began := range l.pageStarts {
			if in.LeaseTTL > 0 && time.Since(began) > in.PageTimeout+in.LeaseTTL {
				return true
			}
		}
	}
	return false
}

// heartbeatLoop renews the leases. It also learns at once of a pause, a handover or a
// lost lease, even while the open poll gets no reply.
func (in *instance) heartbeatLoop(ctx context.Context) {
	for ctx.Err() == nil {
		if in.isStuck() {
			in.Log.Error("a handler is not returning; giving up the leases until it does")
			in.mu.Lock()
			in.loseAllLeases()
			in.pollAgain()
			in.mu.Unlock()
			for in.isStuck() && rpc.Sleep(ctx, in.heartbeatInterval()) {
			}
			continue
		}
		in.mu.Lock()
		repliesBefore := in.replies
		in.mu.Unlock()
		a, changed, fenced := in.heartbeat(ctx)
		if a == nil {
			continue
		}
		in.mu.Lock()
		if fenced || changed && a.Stamp != in.replyStamp || a.Clear && in.cancelReset == nil {
			in.pollWithoutWait = true
			in.pollAgain() // A page from before this change may still be on its way.
		}
		if conclusive := in.applyAssignment(a, repliesBefore); !conclusive {
			in.stamp = "" // The next heartbeat is then answered at once.
		}
		in.mu.Unlock()
	}
}

// applyAssignment stops the lanes, and the reset hook, that an assignment does not allow.
//
// The assignment is known to be no older than the first repliesBefore poll replies. If it
// lacks a lease or a reset that a later reply brought, it may just be out of date: that work
// goes on, and the result is false. The caller holds in.mu, as for loseAllLeases.
func (in *instance) applyAssignment(a *wire.Assignment, repliesBefore uint64) (conclusive bool) {
	conclusive = true
	in.noteRebuildProgress(a)
	revoking := make(map[string]bool, len(a.Leases))
	for _, l := range a.Leases {
		revoking[l.Token] = l.Revoking
	}
	for token, l := range in.lanes {
		switch revoked, held := revoking[token]; {
		case !held && l.firstReply <= repliesBefore:
			l.lose()
		case !held:
			conclusive = false
		case l.active && (revoked || a.State == api.Paused || a.State == api.Halted):
			l.stop()
		}
	}
	// If the hook has moved to another instance, this one's run could erase the records
	// that are applied after the other's.
	switch {
	case in.cancelReset == nil || a.Clear:
	case in.resetReply <= repliesBefore:
		in.cancelReset()
	default:
		conclusive = false
	}
	return conclusive
}

func (in *instance) loseAllLeases() { in.applyAssignment(&wire.Assignment{}, in.replies) }

// startReset runs the reset hook, once the old generation's pages have ended, and retries
// it until it succeeds. The caller holds in.mu.
func (in *instance) startReset(history string, generation uint64) {
	ctx, cancel := context.WithCancel(in.handlers)
	in.cancelReset, in.resetReply = cancel, in.replies
	oldLanes := in.doneChannels(func(*lane) bool { return true })
	staged := in.sink.db != nil && in.sink.db.Stages()
	in.work.Go(func() {
		defer cancel()
		for failures := 0; awaitAll(ctx, oldLanes); failures++ {
			req := &wire.ClearedRequest{ConsumerKey: in.key, Instance: in.Instance, Generation: generation, Staged: staged}
			if err := in.callResetHook(ctx, history, generation); err != nil {
				req.Error = Classify(err).Text
				in.Log.Warn("reset hook failed", "error", err)
			}
			_, err := wire.Cleared.Call(ctx, in.Coordinator, req)
			if err == nil && req.Error == "" {
				break
			}
			// If the cluster was not told, the next poll says whether the hook is still wanted.
			if !sleepAfterFailure(in.intake, failures) || err != nil {
				break
			}
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		in.cancelReset = nil
		in.pollAgain()
	})
}

func (in *instance) callResetHook(ctx context.Context, history string, generation uint64) (err error) {
	if in.sink.Reset == nil {
		return nil
	}
	if err := in.checkStore(); err != nil {
		return err
	}
	defer Recover(in.Log, &err)
	return in.sink.Reset(ctx, history, generation)
}

// doneChannels returns the done channel of each running lane that matches. The caller
// holds in.mu.
func (in *instance) doneChannels(match func(*lane) bool) []chan struct{} {
	var done []chan struct{}
	for l := range in.running {
		if match(l) {
			done = append(done, l.done)
		}
	}
	return done
}
