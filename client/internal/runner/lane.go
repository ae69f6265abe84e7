package runner

import (
	"context"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// lane applies, in order, the records of a set of leases that can hold the same keys, or of
// all the leases of a single owner. It has a goroutine only while it has work.
type lane struct {
	in         *instance
	history    string
	lineage    []wire.Ancestor
	generation uint64
	// firstReply is the number of the poll reply that brought its leases.
	firstReply uint64
	// index maps each token to its index in leases.
	index map[string]int
	// canSplit says that each lease may get pages of its own. See split.go.
	canSplit bool
	// ctx ends when a lease is lost.
	ctx    context.Context
	cancel context.CancelFunc
	// stopping asks the lane to commit its finished records and drop the rest.
	stopping atomic.Bool
	// wake ends a wait for more records.
	wake chan struct{}

	// Only the lane's goroutine uses these.

	// pageSize is halved after a conflict, or to find a failing record, and doubles again.
	pageSize int
	// conflicts counts the consecutive conflicts, and failures the consecutive errors that
	// the coordinator was not told of and so does not delay.
	conflicts, failures int
	// timePerRecord is how long the handlers took for each record of the last page.
	timePerRecord time.Duration
	memos         []any // by lease; see [Page.Memo]

	// in.mu guards the rest.

	// Each lease reaches from its checkpoint to the end of the queue.
	leases     []api.Lease
	queue      []Record
	queueBytes int
	// active says that the lane has a goroutine. done is closed when that ends.
	active bool
	done   chan struct{}
	// busy says that the open poll asks for no records for this lane.
	busy bool
	// hadRecords says that the lane got records the last time that it asked.
	hadRecords bool
	// claimed says that the database's checkpoints are known to equal the leases', and
	// everClaimed that they once were. See claim.go.
	claimed, everClaimed bool
	// pageStarts has the start time of each page in progress.
	pageStarts map[*Page]time.Time
}

// newLane registers a lane. The caller holds in.mu, as for the methods through overlaps.
func (in *instance) newLane(reply *wire.PollReply, leases []api.Lease) *lane {
	l := &lane{
		in: in, history: reply.History, lineage: reply.Lineage, generation: reply.Generation, firstReply: in.replies,
		pageSize: in.PageSize, leases: slices.Clone(leases), index: map[string]int{}, wake: newSignal(),
		canSplit:      reply.Distribution != api.SingleOwner && in.Concurrency > 1 && hasTwoOfOneTopic(leases),
		timePerRecord: commitTime, memos: make([]any, len(leases)), pageStarts: map[*Page]time.Time{},
	}
	l.ctx, l.cancel = context.WithCancel(in.handlers)
	for i, lease := range leases {
		in.lanes[lease.Token], l.index[lease.Token] = l, i
	}
	return l
}

// lose gives up the lane's leases, and cancels its handlers.
func (l *lane) lose() {
	l.stop()
	l.cancel()
	for _, lease := range l.leases {
		delete(l.in.lanes, lease.Token)
	}
}

// isFull reports whether the lane has read as far ahead as it should.
func (l *lane) isFull() bool {
	return len(l.queue) >= 2*l.maxPages()*l.in.PageSize || l.queueBytes > maxLaneBytes || l.needsClaim()
}

func (l *lane) needsClaim() bool { return l.in.sink.db != nil && !l.claimed }

// add queues the records that a reply brought for these leases, and starts the lane's
// goroutine if there is work for it.
func (l *lane) add(leases []api.Lease, records []Record) {
	if l.busy || l.active && l.stopping.Load() {
		return
	}
	l.hadRecords = len(records) > 0
	for i, lease := range leases {
		have := l.leases[i]
		if l.active && (lease.From != have.To || lease.Revision != have.Revision) {
			l.stop() // Something else moved the checkpoint.
			return
		}
		if !l.active && (lease.From != have.From || lease.Revision != have.Revision) {
			l.claimed = false
		}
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
	l.queueBytes += sizeOf(records)
	if l.active || !l.hasUncommitted() && !l.needsClaim() {
		return
	}
	// A handler that has lost its lease may still be running on the same partition.
	predecessors := l.in.doneChannels(func(other *lane) bool { return other.ctx.Err() != nil && l.overlaps(other) })
	l.active, l.done = true, make(chan struct{})
	l.stopping.Store(false)
	l.in.running[l] = struct{}{}
	l.in.work.Go(func() { l.run(predecessors) })
}

func (l *lane) hasUncommitted() bool {
	return slices.ContainsFunc(l.leases, func(lease api.Lease) bool { return lease.To > lease.From })
}

func (l *lane) overlaps(other *lane) bool {
	own := make(map[Partition]bool, len(l.leases))
	for _, lease := range l.leases {
		own[Partition{lease.Topic, lease.Partition}] = true
	}
	return slices.ContainsFunc(other.leases, func(lease api.Lease) bool { return own[Partition{lease.Topic, lease.Partition}] })
}

func (l *lane) stop() {
	l.stopping.Store(true)
	notify(l.wake)
}

func sizeOf(records []Record) (bytes int) {
	for i := range records {
		bytes += len(records[i].Body)
	}
	return bytes
}

// run is the lane's goroutine. It applies pages until the queue is empty or no longer valid,
// which means that it may not start at the coordinator's checkpoints.
func (l *lane) run(predecessors []chan struct{}) {
	queueValid := awaitAll(l.ctx, predecessors) && l.claim()
	for {
		if queueValid {
			l.awaitFullPage()
			if applied, stillValid := l.applySplit(); applied {
				queueValid = stillValid
				continue
			}
		}
		p := l.nextPage(queueValid)
		if p == nil {
			return
		}
		result := l.apply(p)
		l.noteResult(result)
		queueValid = result.err == nil || l.handleError(result)
	}
}

// awaitFullPage lets a short queue fill while the instance is catching up. One poll
// cannot fill every lane's page, and with fewer pages a sink writes each key less often.
func (l *lane) awaitFullPage() {
	var timeout <-chan time.Time
	for {
		l.in.mu.Lock()
		wait := l.in.catchingUp && 0 < len(l.queue) && len(l.queue) < l.pageSize && !l.isFull() && !l.stopping.Load()
		l.in.mu.Unlock()
		if !wait {
			return
		}
		if timeout == nil {
			timeout = time.After(maxFillWait)
		}
		select {
		case <-l.wake:
		case <-timeout:
			return
		}
	}
}

// nextPage returns the next page. If there is none, or the lane is stopping, or its queue is
// not valid, it drops the queue, marks the lane inactive and returns nil.
func (l *lane) nextPage(queueValid bool) *Page {
	in := l.in
	in.mu.Lock()
	defer in.mu.Unlock()
	stopping := l.stopping.Load() || !queueValid
	if stopping || !l.hasUncommitted() {
		l.queue, l.queueBytes, l.active = nil, 0, false
		delete(in.running, l)
		close(l.done)
		if stopping {
			in.pollWithoutWait = in.pollWithoutWait || l.needsClaim()
			in.pollAgain()
		} else if l.busy {
			notify(in.laneHasRoom)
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

// advance removes a page's first n records from the queue, once they are committed.
func (l *lane) advance(p *Page, n int) {
	l.in.mu.Lock()
	defer l.in.mu.Unlock()
	for _, moved := range p.Checkpoints(n) {
		l.leases[l.index[moved.Token]].From = moved.To
	}
	l.queueBytes -= sizeOf(p.Records[:n])
	l.queue = removeRecords(l.queue, p.Records[:n])
	if l.busy && !l.isFull() && len(l.queue) > 0 {
		notify(l.in.laneHasRoom)
	}
}

// removeRecords returns queue without the records in gone. Both are in position order. It
// shifts the records that precede a removed one, so removing a prefix copies nothing.
func removeRecords(queue, gone []Record) []Record {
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
