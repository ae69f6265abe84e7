package runner

import (
	"context"
	"errors"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// lane applies, in order, the records of the leases that can hold the same keys, or
// of all a single owner's. It has a goroutine only while it has work.
type lane struct {
	in         *instance
	history    string
	lineage    []wire.Ancestor
	generation uint64
	// born is the number of the reply that brought its leases.
	born uint64
	// index has the place of each token in leases.
	index map[string]int
	// splits says that its leases may have pages of their own.
	splits bool
	// ctx ends when a lease is lost.
	ctx    context.Context
	cancel context.CancelFunc
	// stopping asks it to commit what is done and forget the rest.
	stopping atomic.Bool
	// stirred ends its wait for more records.
	stirred chan struct{}

	// Only its goroutine uses these.
	pageSize  int
	conflicts int // in a row
	failures  int // in a row, of the kind that the cluster could not be told of
	// perRecord is how long the handlers took over each record of the last page.
	perRecord time.Duration
	memos     []any // by lease

	// in.mu guards the rest.

	// leases reach from their checkpoints to the end of the queue.
	leases []api.Lease
	queue  []Record
	bytes  int
	active bool
	done   chan struct{} // closed when its goroutine ends
	// busy says that the open poll asks for nothing for it.
	busy bool
	// fed says that it got records the last time it asked.
	fed bool
	// claimed says that the sink's own checkpoints are the leases', and everClaimed
	// that they once were.
	claimed, everClaimed bool
	// began has the time at which each page in progress did.
	began map[*Page]time.Time
}

// newLane registers a lane. The caller holds in.mu, as for the next six methods.
func (in *instance) newLane(reply *wire.PollReply, leases []api.Lease) *lane {
	l := &lane{
		in: in, history: reply.History, lineage: reply.Lineage, generation: reply.Generation, born: in.replies,
		pageSize: in.PageSize, leases: slices.Clone(leases), index: map[string]int{}, stirred: make(chan struct{}, 1),
		splits:    reply.Distribution != api.SingleOwner && in.Concurrency > 1 && isWide(leases),
		perRecord: commitTime, memos: make([]any, len(leases)), began: map[*Page]time.Time{},
	}
	l.ctx, l.cancel = context.WithCancel(in.handlers)
	for i, lease := range leases {
		in.lanes[lease.Token], l.index[lease.Token] = l, i
	}
	return l
}

func (l *lane) stop() {
	l.stopping.Store(true)
	notify(l.stirred)
}

func (l *lane) lose() {
	l.stop()
	l.cancel()
	for _, lease := range l.leases {
		delete(l.in.lanes, lease.Token)
	}
}

// full reports whether it has read as far ahead as it should.
func (l *lane) full() bool {
	return len(l.queue) >= 2*l.width()*l.in.PageSize || l.bytes > maxLaneBytes || l.unclaimed()
}

func (l *lane) unclaimed() bool { return l.in.Sink.Claim != nil && !l.claimed }

// add queues the records that a reply brought for these leases.
func (l *lane) add(leases []api.Lease, records []Record) {
	if l.busy || l.active && l.stopping.Load() {
		return
	}
	l.fed = len(records) > 0
	moved := false
	for i, lease := range leases {
		have := l.leases[i]
		if l.active && (lease.From != have.To || lease.Revision != have.Revision) {
			l.stop() // Something else moved the checkpoint.
			return
		}
		if !l.active && (lease.From != have.From || lease.Revision != have.Revision) {
			l.claimed = false
		}
		moved = moved || lease.To > lease.From
	}
	for i, lease := range leases {
		if l.active {
			lease.From = l.leases[i].From
		}
		l.leases[i] = lease
	}
	if len(l.queue) == 0 {
		l.queue = records
	} else {
		l.queue = append(l.queue, records...)
	}
	l.bytes += sizeOf(records)
	if l.active || !moved && !l.unclaimed() {
		return
	}
	// A handler that has lost its lease may still be running on the same partition.
	earlier := l.in.runs(func(other *lane) bool { return other.ctx.Err() != nil && l.overlaps(other) })
	l.active, l.done = true, make(chan struct{})
	l.stopping.Store(false)
	l.in.running[l] = struct{}{}
	l.in.work.Go(func() { l.run(earlier) })
}

func (l *lane) overlaps(other *lane) bool {
	own := make(map[Partition]bool, len(l.leases))
	for _, lease := range l.leases {
		own[Partition{lease.Topic, lease.Partition}] = true
	}
	return slices.ContainsFunc(other.leases, func(lease api.Lease) bool { return own[Partition{lease.Topic, lease.Partition}] })
}

func sizeOf(records []Record) (bytes int) {
	for i := range records {
		bytes += len(records[i].Body)
	}
	return bytes
}

func (l *lane) run(earlier []chan struct{}) {
	sure := awaitAll(l.ctx, earlier) && l.claim()
	for {
		if sure {
			l.awaitFullPage()
			if applied, stillSure := l.applySplit(); applied {
				sure = stillSure
				continue
			}
		}
		p := l.take(sure)
		if p == nil {
			return
		}
		o := l.attempt(p)
		l.note(o)
		sure = o.err == nil || l.handleError(o)
	}
}

// awaitFullPage lets a short queue fill while the instance is catching up. One poll
// cannot fill every lane's page, and the fewer the pages, the fewer times a sink
// writes each key.
func (l *lane) awaitFullPage() {
	var timeout <-chan time.Time
	for {
		l.in.mu.Lock()
		wait := l.in.filling && 0 < len(l.queue) && len(l.queue) < l.pageSize && !l.full() && !l.stopping.Load()
		l.in.mu.Unlock()
		if !wait {
			return
		}
		if timeout == nil {
			timeout = time.After(maxFillWait)
		}
		select {
		case <-l.stirred:
		case <-timeout:
			return
		}
	}
}

// take returns the next page, or else ends the lane's run. Unless the lane is
// sure of its place, it forgets its queue.
func (l *lane) take(sure bool) *Page {
	in := l.in
	in.mu.Lock()
	defer in.mu.Unlock()
	stopping := l.stopping.Load() || !sure
	if stopping || !slices.ContainsFunc(l.leases, func(l api.Lease) bool { return l.To > l.From }) {
		l.queue, l.bytes, l.active = nil, 0, false
		delete(in.running, l)
		close(l.done)
		if stopping {
			in.curious = in.curious || l.unclaimed()
			in.pollAgain()
		} else if l.busy {
			notify(in.room)
		}
		return nil
	}
	n := min(len(l.queue), l.pageSize)
	if n < len(l.queue) {
		return l.newPage(l.queue[:n:n], cutAt(l.leases, l.queue[n-1].Position))
	}
	return l.newPage(l.queue[:n:n], slices.Clone(l.leases))
}

func (l *lane) newPage(records []Record, leases []api.Lease) *Page {
	return &Page{
		Consumer: l.in.key, History: l.history, Generation: l.generation, Records: records, Leases: leases,
		lane: l, conflicts: l.conflicts,
	}
}

// advance notes that a page's first n records are committed.
func (l *lane) advance(p *Page, n int) {
	l.in.mu.Lock()
	defer l.in.mu.Unlock()
	for _, moved := range p.Checkpoints(n) {
		l.leases[l.index[moved.Token]].From = moved.To
	}
	l.bytes -= sizeOf(p.Records[:n])
	l.queue = without(l.queue, p.Records[:n])
	if l.busy && !l.full() && len(l.queue) > 0 {
		notify(l.in.room)
	}
}

// without takes some of its records out of a queue. It moves only the records that
// come before one of those, so a page that is the head of the queue costs nothing.
func without(queue, gone []Record) []Record {
	if len(gone) == 0 {
		return queue
	}
	from := sort.Search(len(queue), func(i int) bool { return queue[i].Position >= gone[len(gone)-1].Position })
	for rest, to := gone, from; to >= len(gone); from-- {
		if n := len(rest); n > 0 && queue[from].Position == rest[n-1].Position {
			rest = rest[:n-1]
		} else {
			queue[to], to = queue[from], to-1
		}
	}
	return queue[len(gone):]
}

// outcome is what [Sink.Apply] returned for a page.
type outcome struct {
	page *Page
	n    int
	err  error
}

// located reports whether record n is to blame, and those before it are committed.
func (o outcome) located() bool {
	failure, _ := errors.AsType[*HandlerError](o.err)
	return failure != nil && failure.Located
}

// note takes in what a page has committed.
func (l *lane) note(o outcome) {
	if o.err != nil && (!o.located() || o.n == 0) {
		l.distrustSink()
		return
	}
	if o.n > 0 {
		l.perRecord = o.page.handling / time.Duration(o.n)
	}
	l.advance(o.page, o.n)
	l.conflicts, l.failures = 0, 0
	if o.err == nil {
		l.pageSize = min(l.pageSize*2, l.in.PageSize)
	}
}

// handleError deals with a page's error, and reports whether the queue is still good. No
// other page of the lane may be in progress.
func (l *lane) handleError(o outcome) bool {
	switch p, err := o.page, o.err; {
	case l.ctx.Err() != nil:
		return false
	case o.located():
		l.fail(p.Leases, &p.Records[o.n], err)
		return false
	case errors.Is(err, api.ErrConflict):
		if l.conflicts > 0 {
			// The first rerun reads afresh and in turn, which is most often enough.
			l.pageSize = max(len(p.Records)/2, 1)
			rpc.Sleep(l.ctx, rpc.Jitter(firstConflictPause, maxConflictPause, l.conflicts-1))
		}
		l.conflicts++
		return l.claim()
	case IsOwnershipLost(err), errors.Is(err, api.ErrOutcomeUnknown):
		l.pause()
		return false
	case len(p.Records) == 0:
		l.trouble(p.Leases[0], err)
		return false
	case len(p.Records) == 1 || Classify(err).Transient:
		l.fail(p.Leases, &p.Records[0], err)
		return false
	}
	l.pageSize = len(o.page.Records) / 2
	return l.claim()
}

func (l *lane) attempt(p *Page) outcome {
	n, err := l.apply(p)
	return outcome{p, n, err}
}

// apply waits for a turn and a slot, and calls the sink.
func (l *lane) apply(p *Page) (n int, err error) {
	defer l.in.turns.take(l.ctx, p.conflicts)()
	select {
	case l.in.slots <- struct{}{}:
		defer func() { <-l.in.slots }()
	case <-l.ctx.Done():
		return 0, l.ctx.Err()
	}
	if l.stopping.Load() {
		return 0, api.ErrWrongState
	}
	p.Follows = l.followedBy(p)
	ctx, cancel := p.begin()
	defer cancel()
	defer p.end()
	defer Recover(l.in.Log, &err)
	return l.in.Sink.Apply(ctx, p)
}

// begin starts a page's clock, and returns the context for its handlers.
func (p *Page) begin() (context.Context, context.CancelFunc) {
	p.began = time.Now()
	p.lane.in.mu.Lock()
	defer p.lane.in.mu.Unlock()
	p.lane.began[p] = p.began
	return context.WithTimeout(p.lane.ctx, p.lane.in.PageTimeout)
}

func (p *Page) end() {
	p.lane.in.mu.Lock()
	defer p.lane.in.mu.Unlock()
	delete(p.lane.began, p)
}

// fail reports a failed record. The cluster holds it back for the back-off.
func (l *lane) fail(leases []api.Lease, r *Record, cause error) {
	v := Classify(cause)
	l.in.Log.Warn("record failed", "topic", r.Topic, "position", r.Position, "attempt", r.Attempt, "error", cause)
	i := slices.IndexFunc(leases, func(l api.Lease) bool { return l.Topic == r.Topic && l.Partition == r.Partition })
	req := &wire.FailRequest{
		ConsumerKey: l.in.key, Lease: leases[i].Token, Position: r.Position, Attempt: r.Attempt,
		Error: v.Text, Transient: v.Transient, Halt: v.Halt,
	}
	if v.Delay != nil {
		req.Delay = *v.Delay
	}
	if _, err := wire.Fail.Call(l.in.commits, l.in.Conn, req); err != nil {
		if !IsOwnershipLost(err) {
			l.in.Log.Warn("could not report a failed record", "position", r.Position, "error", err)
		}
		l.pause()
	}
}

// trouble deals with an error that no record caused. It shows as the consumer's
// last error if a record is waiting.
func (l *lane) trouble(lease api.Lease, err error) {
	l.in.mu.Lock()
	queue, leases := l.queue, slices.Clone(l.leases)
	l.in.mu.Unlock()
	switch {
	case l.ctx.Err() != nil:
	case IsOwnershipLost(err):
		l.pause()
	case len(queue) > 0:
		l.fail(leases, &queue[0], &Transient{err})
	default:
		l.in.Log.Warn("partition is held up", "topic", lease.Topic, "partition", lease.Partition, "error", err)
		l.pause()
	}
}

// pause keeps a lane whose errors repeat from spinning.
func (l *lane) pause() {
	if l.failures > 0 && !l.stopping.Load() {
		rpc.Sleep(l.ctx, rpc.Backoff(firstPause, maxPause, l.failures-1))
	}
	l.failures++
}
