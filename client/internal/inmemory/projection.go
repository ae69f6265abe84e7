// Package inmemory coordinates a projection whose state lives in one process.
//
// The cluster stores nothing for such a projection, so a [Projection] takes its place. It
// reads the log, keeps the checkpoint, applies the failure policy, and answers the consumer
// operations as a [wire.Backend]. The ordinary consumer loop, [runner.Run], polls it for
// records and reports failures to it.
//
// Make one with [New], call Run, and send it operations with Call.
package inmemory

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/policy"
	"github.com/logd/logd/internal/protocol/wire"
)

const (
	// tailWait is how long a read at the head of the log stays open.
	tailWait = 30 * time.Second
	// maxReaderWait is how long a repair blocks readers while it waits for the cluster.
	maxReaderWait = 5 * time.Second
	// maxCounted and maxCountedBytes bound what a report reads to count a topic's
	// pending records.
	maxCounted, maxCountedBytes = api.MaxPageRecords, 4 << 20
	// maxSkipped and maxMissing bound the lists of skipped records and of gaps. The
	// counts in a report have no bound.
	maxSkipped = 10_000
	maxMissing = 100
)

// State is the user's data. The working state is the one that handlers change: the visible
// one, except during a rebuild. Only Count and UnblockReaders are called concurrently with
// other methods.
type State interface {
	// Apply is a [runner.Handle] on the working state. After a failure for which
	// [NeedsRepair] is true, it must do as Discard does before any reader sees the state.
	Apply(ctx context.Context, records []runner.Record, next func(i int) bool) (int, *runner.HandlerError)
	// Discard empties the working state. If that is visible, readers wait until UnblockReaders.
	Discard()
	UnblockReaders()
	// StartHidden begins an empty, hidden working state, and Switch makes it visible.
	StartHidden()
	Switch()
	// Count returns the number of visible read models, or nil if it cannot count them.
	Count() *int64
}

// Projection is the coordinator of one in-memory projection. It delivers all topics in
// position order, so a single position is the checkpoint of every partition.
type Projection struct {
	runner.Config
	key      api.ConsumerKey
	settings api.ConsumerSettings
	state    State

	// polling lets one poll work at a time. It is taken before mu.
	polling sync.Mutex

	mu sync.Mutex
	// changed is closed and replaced whenever a field below changes.
	changed chan struct{}
	running bool
	// pollSequence is the number of the latest poll, and interruptPoll ends that poll's wait.
	pollSequence  uint64
	interruptPoll context.CancelFunc
	// applying is the page whose handlers are running, if any.
	applying *runner.Page
	paused   bool
	halt     *api.Halt
	// revision rises with each reset and rebuild. It is the lease's token, so it fences the
	// pages that were delivered earlier.
	revision   uint64
	generation uint64
	progress   progress
	rebuild    *rebuild
	// lastRebuild's Remaining includes records of filtered types until the rebuild ends.
	lastRebuild api.RebuildProgress
	// delivered is the highest position ever passed. Records up to it are replays.
	delivered api.Position
	// firstHead is the head of the log at the first read in the current history. A restore
	// can have lost only positions below it.
	firstHead api.Position

	journal journal
	// damaged is set from a handler's failure until the state has been repaired, and
	// repairing while an attempt at that runs.
	damaged, repairing bool
	repairFailures     int // consecutive

	// These are for reports.
	undelivered api.Undelivered
	passedOver  []api.PassedOver
	skipped     []api.SkippedRecord
	missing     []api.MissingRange
	lastError   string
}

// progress is a projection's place in the log. A reset or a rebuild replaces it.
type progress struct {
	// start is where the next read begins. It is zero once that read has been made.
	start  api.Start
	filter startFilter
	// applied is the checkpoint.
	applied api.Position
	// records is the page that was read last. It covers the log through scanned, and is kept
	// until applied gets there.
	records encoded.Records
	scanned api.Position
	// cursor, if set, continues after scanned. Unlike a position, it detects a replaced topic.
	cursor  string
	history string
	// gap is the missing range that the projection is halted on.
	gap api.MissingRange

	// failures counts those of the record at applied+1, which is held back until retryAt.
	failures policy.Failures
	retryAt  time.Time
}

// progressAt returns the progress of a projection whose start was resolved to a position.
func progressAt(start api.Start, after api.Position) progress {
	return progress{applied: after, scanned: after, filter: newStartFilter(start)}
}

type rebuild struct {
	// begun says that the hidden state exists.
	begun bool
	// visible is the visible state's checkpoint. The hidden state replaces it at target.
	visible, target api.Position
}

// New returns a projection that has applied nothing. It replaces cfg.Coordinator with
// itself, and ignores cfg.LeaseTTL, since no other instance could take over.
func New(cfg runner.Config, state State) *Projection {
	s := policy.WithDefaults(api.Projection, cfg.Declaration.ConsumerSettings)
	s.Start = cmp.Or(s.Start, api.Earliest())
	p := &Projection{
		Config: cfg, key: cfg.Declaration.ConsumerKey, settings: s, state: state,
		changed: make(chan struct{}), interruptPoll: func() {}, generation: 1, progress: progress{start: s.Start},
	}
	p.Coordinator, p.LeaseTTL = p, 0
	if s.Start.Kind == api.StartNone {
		p.halt = &api.Halt{Reason: api.HaltNoCheckpoint}
	}
	return p
}

// Run applies records until ctx ends. A later Run continues from there.
func (p *Projection) Run(ctx context.Context, id runner.Identity) error {
	p.mu.Lock()
	if p.running {
		p.mu.Unlock()
		return api.ErrWrongState.Errorf("it is in memory and already running; define another for a second instance")
	}
	p.running, p.pollSequence = true, 0
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.running = false
	}()
	defer p.state.UnblockReaders()
	return runner.Run(ctx, p.Config, id, runner.Sink{Apply: p.applyPage})
}

// broadcast wakes the callers of await. The caller holds p.mu.
func (p *Projection) broadcast() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// update runs change under p.mu. If that succeeds, the running page ends at its next record,
// and the open poll and the callers of await look at the projection again.
func (p *Projection) update(change func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := change(); err != nil {
		return err
	}
	if p.applying != nil {
		p.applying.Stop()
	}
	p.interruptPoll()
	p.broadcast()
	return nil
}

// await calls done under p.mu, after each change, until it returns true or an error.
func (p *Projection) await(ctx context.Context, done func() (bool, error)) error {
	for {
		p.mu.Lock()
		ok, err := done()
		changed := p.changed
		p.mu.Unlock()
		if ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// read reads a page of the projection's topics.
func (p *Projection) read(ctx context.Context, s wire.Selection) (*wire.Page, error) {
	return wire.ReadAll.Call(ctx, p.Conn, &wire.ReadAllRequest{Topics: p.settings.Topics, Selection: s})
}
