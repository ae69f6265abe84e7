package runner

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Config describes an instance. Every field is needed.
type Config struct {
	Conn *rpc.Conn
	Log  *slog.Logger
	Identity
	Declaration *wire.DeclareRequest
	Sink        Sink

	LeaseTTL time.Duration
	// PageTimeout ends the context of a page that takes longer.
	PageTimeout time.Duration
	// DrainTimeout is how long handlers may go on after Run's context has ended.
	DrainTimeout time.Duration
	// PageSize bounds a page's records, and Concurrency the pages in progress.
	PageSize, Concurrency int
}

// instance is the state of one [Run].
type instance struct {
	Config
	key api.ConsumerKey
	// life is Run's context. handlers outlasts it by the drain timeout, and commits
	// that by a moment more.
	life, handlers, commits context.Context
	slots                   chan struct{}
	turns                   *turns
	work                    sync.WaitGroup // lanes and the reset hook
	polls                   sync.WaitGroup
	// stale tells the poll loop that its open poll no longer says what is held.
	stale chan struct{}
	// room tells it that a lane which the open poll calls busy can take records.
	room chan struct{}
	// joined wakes the heartbeat loop.
	joined chan struct{}
	// replayed says that the cluster waits for a switch.
	replayed chan struct{}
	sequence atomic.Uint64

	mu sync.Mutex
	// lanes has an entry for each lease, by its token.
	lanes map[string]*lane
	// running holds the lanes that have a goroutine, lost ones included.
	running map[*lane]struct{}
	// void says that the reply to the open poll must not be used.
	void bool
	// curious asks for the next poll to be answered at once. One that waits does not
	// return for what had changed before it began.
	curious bool
	// filling says that the last reply was as long as any can be, so lanes may expect more.
	filling bool
	// stamp is that of the last reply that was used.
	stamp string
	// replies counts the polls whose replies were used.
	replies uint64
	// clearing is set while the reset hook runs, which reply number clearAsked asked for.
	clearing   context.CancelFunc
	clearAsked uint64
	store      storeState
}

// Run declares the consumer and applies its records until ctx ends. Then it
// commits what is done and leaves. It returns an error only if the declaration or
// the token is refused, or the connection is closed.
func Run(ctx context.Context, cfg Config) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	standing := &Standing{Conn: cfg.Conn, Log: cfg.Log, Declaration: cfg.Declaration}
	if err := standing.Declare(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	in := &instance{
		Config: cfg, key: cfg.Declaration.ConsumerKey, life: ctx,
		slots: make(chan struct{}, cfg.Concurrency), turns: newTurns(),
		stale: make(chan struct{}, 1), room: make(chan struct{}, 1), joined: make(chan struct{}, 1), replayed: make(chan struct{}, 1),
		lanes: map[string]*lane{}, running: map[*lane]struct{}{}, curious: true,
	}
	var endHandlers, endCommits context.CancelFunc
	in.handlers, endHandlers = rpc.WithGracePeriod(ctx, cfg.DrainTimeout)
	defer endHandlers()
	in.commits, endCommits = rpc.WithGracePeriod(in.handlers, ShutdownTimeout)
	defer endCommits()

	beats, endBeats := context.WithCancel(in.commits)
	var beating sync.WaitGroup
	beating.Go(func() { in.beat(beats) })
	if in.Sink.Claim != nil {
		in.tendStore(ctx)
	}

	err := in.poll(ctx, standing)
	stop()
	if err != nil {
		endHandlers()
	}
	in.mu.Lock()
	for l := range in.running {
		l.stop()
	}
	in.mu.Unlock()
	in.polls.Wait()
	in.work.Wait()
	endBeats()
	beating.Wait()

	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), ShutdownTimeout)
	defer cancel()
	leave := &wire.LeaveRequest{ConsumerKey: in.key, Instance: in.Instance, Sequence: in.sequence.Load()}
	if _, left := wire.Leave.Call(farewell, in.Conn, leave); left != nil && err == nil && !IsOwnershipLost(left) {
		in.Log.Warn("could not hand over; the leases will expire", "error", left)
	}
	return err
}

// pollAgain discards the open poll. The caller holds in.mu.
func (in *instance) pollAgain() {
	in.void = true
	notify(in.stale)
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// stuck reports whether a handler has ignored the end of its context for so long
// that the instance should fall silent, and so lose its leases to the others.
func (in *instance) stuck() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	for l := range in.running {
		for _, began := range l.began {
			if time.Since(began) > in.PageTimeout+in.LeaseTTL {
				return true
			}
		}
	}
	return false
}

// beat renews the leases, and hears at once of a pause, a handover or a loss even
// while the poll is not being answered.
func (in *instance) beat(ctx context.Context) {
	req := wire.HeartbeatRequest{ConsumerKey: in.key, Instance: in.Instance, Wait: min(in.LeaseTTL/3, api.MaxWait)}
	for member := false; ctx.Err() == nil; {
		if !member {
			select {
			case <-in.joined:
			case <-ctx.Done():
				return
			}
		}
		if in.stuck() {
			in.Log.Error("a handler is not returning; giving up the leases until it does")
			in.mu.Lock()
			in.observe(&wire.Assignment{}, in.replies)
			in.pollAgain()
			in.mu.Unlock()
			for in.stuck() && rpc.Sleep(ctx, req.Wait) {
			}
			member = false
			continue
		}
		in.mu.Lock()
		asOf := in.replies
		in.mu.Unlock()
		a, err := wire.Heartbeat.Call(ctx, in.Conn, &req)
		if member = !IsOwnershipLost(err); !member {
			a = &wire.Assignment{}
		} else if err != nil {
			rpc.Sleep(ctx, req.Wait/4)
			continue
		}
		in.mu.Lock()
		if !member || a.Stamp != req.Stamp && a.Stamp != in.stamp || a.Clear && in.clearing == nil {
			in.curious = true
			in.pollAgain() // A page from before this change may still be on its way.
		}
		req.Stamp = a.Stamp
		if sure := in.observe(a, asOf); !sure {
			req.Stamp = "" // Ask again, and have the answer at once.
		}
		in.mu.Unlock()
	}
}

// observe stops the lanes, and the reset hook, that an assignment does not let go
// on. The assignment may be older than those that came after the first asOf replies;
// if it lacks one of those, the result is false. The caller holds in.mu.
func (in *instance) observe(a *wire.Assignment, asOf uint64) (sure bool) {
	sure = true
	in.noteReplay(a)
	revoking := make(map[string]bool, len(a.Leases))
	for _, l := range a.Leases {
		revoking[l.Token] = l.Revoking
	}
	for token, l := range in.lanes {
		switch revoked, held := revoking[token]; {
		case !held && l.born <= asOf:
			l.lose()
		case !held:
			sure = false
		case l.active && (revoked || a.State == api.Paused || a.State == api.Halted):
			l.stop()
		}
	}
	// A hook that is no longer this instance's to run could wipe what follows another's.
	switch {
	case in.clearing == nil || a.Clear:
	case in.clearAsked <= asOf:
		in.clearing()
	default:
		sure = false
	}
	return sure
}

// clear runs the reset hook once the pages of the old generation have ended. The
// caller holds in.mu.
func (in *instance) clear(history string, generation uint64) {
	ctx, cancel := context.WithCancel(in.handlers)
	in.clearing, in.clearAsked = cancel, in.replies
	earlier := in.runs(func(*lane) bool { return true })
	in.work.Go(func() {
		defer cancel()
		for failures := 0; awaitAll(ctx, earlier); failures++ {
			req := &wire.ClearedRequest{ConsumerKey: in.key, Instance: in.Instance, Generation: generation, Staged: in.Sink.Stages}
			if err := in.reset(ctx, history, generation); err != nil {
				req.Error = Classify(err).Text
				in.Log.Warn("reset hook failed", "error", err)
			}
			_, err := wire.Cleared.Call(ctx, in.Conn, req)
			if err == nil && req.Error == "" || !rpc.Sleep(in.life, rpc.Backoff(firstPause, maxPause, failures)) || err != nil {
				break
			}
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		in.clearing = nil
		in.pollAgain()
	})
}

func (in *instance) reset(ctx context.Context, history string, generation uint64) (err error) {
	if in.Sink.Reset == nil {
		return nil
	}
	if err := in.checkStore(); err != nil {
		return err
	}
	defer Recover(in.Log, &err)
	return in.Sink.Reset(ctx, history, generation)
}

// runs returns a channel for each running lane that matches, which is closed when
// it stops. The caller holds in.mu.
func (in *instance) runs(match func(*lane) bool) []chan struct{} {
	var done []chan struct{}
	for l := range in.running {
		if match(l) {
			done = append(done, l.done)
		}
	}
	return done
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
