// Package inmemory runs a projection whose state lives in one process. The cluster
// keeps nothing for it, so a [Projection] follows the log by itself, and answers
// the operations on consumers as the cluster would.
package inmemory

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

const (
	tailWait = 30 * time.Second
	// maxCounted and maxCountedBytes bound what a report reads to count a topic's
	// pending records.
	maxCounted, maxCountedBytes = api.MaxPageRecords, 4 << 20
	// maxSkipped and maxMissing bound the lists of what was not applied, and not the
	// counts.
	maxSkipped = 10_000
	maxMissing = 100
)

// State is the users' side of a projection. Only Count and Release are called
// concurrently.
type State interface {
	// Apply is a [runner.Handle] on the state that is being built. Readers never see what
	// a failure that [Spoils] it leaves behind.
	Apply(ctx context.Context, records []runner.Record, next func(i int) bool) (int, *runner.HandlerError)
	// Discard empties the state that is being built. If that is in sight, readers wait
	// until Release.
	Discard()
	Release()
	// Restart begins an empty state out of sight, and Switch shows it.
	Restart()
	Switch()
	// Count returns the number of visible read models, if it can tell.
	Count() *int64
}

// Projection applies its topics in position order, so one position is the
// checkpoint of every partition.
type Projection struct {
	conn     *rpc.Conn
	log      *slog.Logger
	key      api.ConsumerKey
	settings api.ConsumerSettings
	handlers *wire.Handlers
	pageSize int
	state    State

	mu sync.Mutex
	// changed is closed and replaced whenever something below changes.
	changed chan struct{}
	// interrupt ends the step in progress, if it is only waiting.
	interrupt context.CancelFunc
	running   bool
	applying  bool
	paused    bool
	halt      *api.Halt
	// revision rises with each reset and rebuild, which voids the step in progress.
	revision   uint64
	generation uint64
	place      place
	rebuild    *rebuild
	// lastRebuild takes records of other types off Remaining only at its end.
	lastRebuild api.RebuildProgress
	// delivered is the highest position ever applied.
	delivered api.Position
	// firstHead is the head at the first read in the history that was read last. No
	// restore has lost a position from there on.
	firstHead api.Position
	journal   journal
	// spoiled is set from when a failed handler costs the state until it is repaired.
	spoiled        bool
	repairFailures int // in a row

	undelivered api.Undelivered
	passedOver  []api.PassedOver
	skipped     []api.SkippedRecord
	missing     []api.MissingRange
	lastError   string
}

// place is how far a projection has come.
type place struct {
	// start is used until the first page has been read, and is zero after that.
	start     api.Start
	threshold threshold
	applied   api.Position
	// inHand is the last record of the page that is being applied, or 0.
	inHand api.Position
	// queue holds the records that have been read, through the position scanned,
	// where cursor, if there is one, goes on.
	queue   []runner.Record
	scanned api.Position
	cursor  string
	history string
	// gap is the loss that the projection is halted on.
	gap api.MissingRange

	// pageSize is smaller than usual while a failing record is being sought.
	pageSize int
	// failures counts those of the first record in the queue, transient or not.
	failures int
	retryAt  time.Time
}

type rebuild struct {
	begun bool
	// visible is how far the state in sight had come, and target where the new one
	// replaces it.
	visible, target api.Position
}

// New returns a projection that has applied nothing.
func New(conn *rpc.Conn, log *slog.Logger, d *wire.DeclareRequest, pageSize int, state State) *Projection {
	s := d.ConsumerSettings
	s.Start = cmp.Or(s.Start, api.Earliest())
	s.MaxAttempts = cmp.Or(s.MaxAttempts, 5)
	s.Backoff.Initial = cmp.Or(s.Backoff.Initial, time.Second)
	s.Backoff.Max = cmp.Or(s.Backoff.Max, max(time.Minute, s.Backoff.Initial))
	s.OnPoison, s.OnGap = cmp.Or(s.OnPoison, api.PolicyHalt), cmp.Or(s.OnGap, api.PolicyHalt)
	p := &Projection{
		conn: conn, log: log, key: d.ConsumerKey, settings: s, handlers: d.Handlers, pageSize: pageSize, state: state,
		changed: make(chan struct{}), interrupt: func() {}, generation: 1, place: place{start: s.Start},
	}
	if s.Start.Kind == api.StartNone {
		p.halt = &api.Halt{Reason: api.HaltNoCheckpoint}
	}
	return p
}

// announce wakes whoever waits for a change. The caller holds p.mu.
func (p *Projection) announce() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// Run applies records until ctx ends. A later Run goes on from there.
func (p *Projection) Run(ctx context.Context, cfg runner.Config) error {
	p.mu.Lock()
	twice := p.running
	p.running = true
	p.mu.Unlock()
	if twice {
		return api.ErrWrongState.Errorf("it is in memory and already running; define another for a second instance")
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.running = false
	}()
	defer p.state.Release()
	handlers, endHandlers := rpc.WithGracePeriod(ctx, cfg.DrainTimeout)
	defer endHandlers()
	bound, release := p.conn.Bind(ctx)
	defer release()

	standing := runner.Standing{Conn: p.conn, Log: p.log}
	for declared := false; bound.Err() == nil; {
		var err error
		if declared {
			err = p.step(bound, handlers, cfg.PageTimeout)
		} else {
			err = p.declare(bound)
			declared = err == nil
		}
		if err == nil {
			standing.Answered()
		} else if err := standing.Refused(ctx, err); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return p.conn.Err()
}

// declare checks the settings, and fixes the start.
func (p *Projection) declare(ctx context.Context) error {
	for _, policy := range []api.Policy{p.settings.OnPoison, p.settings.OnGap} {
		if policy != api.PolicyHalt && policy != api.PolicySkip {
			return validate.Invalid("policy", "%q is neither %q nor %q", policy, api.PolicyHalt, api.PolicySkip)
		}
	}
	p.mu.Lock()
	start := p.place.start
	p.mu.Unlock()
	if start.Kind == "" || start.Kind == api.StartNone {
		return nil
	}
	after, err := p.resolve(ctx, start)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && p.place.start == start && start.Kind != api.StartEarliest {
		p.place = placeAt(start, after)
		p.announce()
	}
	return err
}

// step does the next thing: waits, repairs, reads a page, or applies one.
func (p *Projection) step(ctx, handlers context.Context, timeout time.Duration) error {
	waiting, interrupt := context.WithCancel(ctx)
	defer interrupt()
	p.mu.Lock()
	p.interrupt = interrupt
	at, revision, r := p.place, p.revision, p.rebuild
	idle := p.paused || p.halt != nil
	// A repair comes first, since readers keep its state through a rebuild.
	restart := r != nil && !r.begun && (!p.spoiled || p.repairFailures > 0)
	finish := r != nil && r.begun && at.start.Kind == "" && at.applied >= r.target
	if restart {
		r.begun, p.journal, p.spoiled, p.repairFailures = true, journal{}, false, 0
	}
	spoiled := p.spoiled && (!p.paused || p.repairFailures == 0)
	var spans []span
	if spoiled {
		spans = slices.Clone(p.journal.spans)
	}
	records := at.queue[:min(len(at.queue), cmp.Or(at.pageSize, p.pageSize))]
	waits := time.Now().Before(at.retryAt)
	if p.applying = spoiled; !spoiled && !idle && !waits && len(records) > 0 {
		p.applying, p.place.inHand = true, records[len(records)-1].Position
	}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.applying, p.place.inHand = false, 0
		p.announce()
	}()

	switch {
	case restart:
		p.state.Restart()
	case spoiled:
		if err := p.repairOrPause(ctx, waiting, handlers, timeout, spans); ctx.Err() == nil {
			return err
		}
	case idle:
		<-waiting.Done()
	case finish:
		p.state.Switch()
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.rebuild == r {
			p.rebuild, p.lastRebuild = nil, api.RebuildProgress{Started: p.lastRebuild.Started, Finished: time.Now().UTC()}
		} else {
			p.rebuild.visible = at.applied
		}
	case waits:
		rpc.Sleep(waiting, time.Until(at.retryAt))
	case len(records) > 0:
		n, failure := p.apply(waiting, handlers, timeout, records)
		spoils := Spoils(failure)
		if handlers.Err() != nil {
			failure = nil // The shutdown is to blame.
		}
		p.applied(revision, at.threshold, records, n, failure, spoils)
	default:
		if err := p.fetch(waiting, revision, at, r != nil); waiting.Err() == nil {
			return err
		}
	}
	return nil
}

// apply gives the state records for a page's time, or until ctx ends.
func (p *Projection) apply(ctx, handlers context.Context, timeout time.Duration, records []runner.Record) (int, *runner.HandlerError) {
	handlers, cancel := context.WithTimeout(handlers, timeout)
	defer cancel()
	began := time.Now()
	return p.state.Apply(handlers, records, func(i int) bool {
		return ctx.Err() == nil && (i == 0 || time.Since(began) < runner.PageTime(timeout))
	})
}

// applied notes that n records of a page have been, and what stopped the next.
func (p *Projection) applied(revision uint64, under threshold, page []runner.Record, n int, failure *runner.HandlerError, spoils bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := &p.place
	if at.inHand = 0; n > 0 {
		p.delivered = max(p.delivered, page[n-1].Position)
	}
	p.journal.add(page[:n], under)
	if p.spoiled = spoils; spoils && p.rebuild != nil && !p.rebuild.begun {
		p.rebuild.visible = 0
	}
	if revision != p.revision {
		p.journal.open = false
		return
	}
	p.countPassedOver(page[:n])
	if p.pass(n); failure == nil {
		at.pageSize = min(at.pageSize*2, p.pageSize)
		return
	}
	r, verdict := &at.queue[0], runner.Classify(failure)
	if !failure.Located && !verdict.Transient {
		at.pageSize = max(len(page)/2, 1)
		return
	}
	p.log.Warn("record failed", "topic", r.Topic, "position", r.Position, "attempt", r.Attempt, "error", failure)
	p.lastError = verdict.Text
	if verdict.Transient || r.Attempt < p.settings.MaxAttempts {
		delay := rpc.Backoff(p.settings.Backoff.Initial, p.settings.Backoff.Max, at.failures)
		if verdict.Delay != nil {
			delay = max(delay, *verdict.Delay)
		}
		if at.failures++; !verdict.Transient {
			r.Attempt++
		}
		at.retryAt = time.Now().Add(delay)
	} else if p.settings.OnPoison == api.PolicySkip {
		p.skipPoison()
	} else {
		p.halt = &api.Halt{Reason: api.HaltPoison, Topic: r.Topic, Partition: r.Partition, Position: r.Position, Error: verdict.Text}
	}
}

// pass moves over the first n records of the queue. The caller holds p.mu, as for
// the next method.
func (p *Projection) pass(n int) {
	at := &p.place
	if at.queue = at.queue[n:]; len(at.queue) > 0 {
		at.applied = at.queue[0].Position - 1
	} else {
		at.applied = at.scanned
	}
	p.delivered = max(p.delivered, at.applied)
	p.lastRebuild.Remaining = max(p.lastRebuild.Remaining-int64(n), 0)
	if n > 0 {
		at.failures, at.retryAt, p.lastError = 0, time.Time{}, ""
	}
}

func (p *Projection) skipPoison() {
	r := &p.place.queue[0]
	i, listed := slices.BinarySearchFunc(p.skipped, r.Position, func(s api.SkippedRecord, p api.Position) int { return cmp.Compare(s.Position, p) })
	if !listed && len(p.skipped) < maxSkipped {
		p.skipped = slices.Insert(p.skipped, i, api.SkippedRecord{
			Topic: r.Topic, Partition: r.Partition, Position: r.Position, Attempts: r.Attempt, Error: p.lastError, Time: time.Now().UTC(),
		})
	}
	p.undelivered.Poison++
	p.journal.open = false
	p.pass(1)
}
