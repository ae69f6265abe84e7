package runner

import (
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/rpc"
)

// pageResult is what [Sink.Apply] returned for a page.
type pageResult struct {
	page *Page
	n    int
	err  error
}

// isLocated reports whether record n failed, and the records before it are committed.
func (r pageResult) isLocated() bool {
	handlerErr, ok := errors.AsType[*HandlerError](r.err)
	return ok && handlerErr.Located
}

// apply waits for a turn and a slot, and gives the page to the sink.
func (l *lane) apply(p *Page) (result pageResult) {
	result.page = p
	defer l.in.turns.take(l.ctx, p.conflicts)()
	select {
	case l.in.slots <- struct{}{}:
		defer func() { <-l.in.slots }()
	case <-l.ctx.Done():
		return pageResult{page: p, err: l.ctx.Err()}
	}
	if l.stopping.Load() {
		return pageResult{page: p, err: api.ErrWrongState}
	}
	p.Follows = l.leasesFollowedBy(p)
	ctx, cancel := p.begin()
	defer cancel()
	defer p.end()
	defer Recover(l.in.Log, &result.err)
	result.n, result.err = l.in.sink.Apply(ctx, p)
	return result
}

// noteResult moves the lane past the records that a page has committed.
func (l *lane) noteResult(r pageResult) {
	if r.err != nil && (!r.isLocated() || r.n == 0) {
		l.invalidateClaim()
		return
	}
	if r.n > 0 {
		l.timePerRecord = r.page.handlerTime / time.Duration(r.n)
	}
	l.advance(r.page, r.n)
	l.conflicts, l.failures = 0, 0
	if r.err == nil {
		l.pageSize = min(l.pageSize*2, l.in.PageSize)
	}
}

// handleError acts on a page's error as [Sink.Apply] describes, and reports whether the
// queue is still valid. No other page of the lane may be in progress.
func (l *lane) handleError(r pageResult) (queueValid bool) {
	switch p, err := r.page, r.err; {
	case l.ctx.Err() != nil: // The lost lease or the shutdown caused it, and no record is blamed.
	case r.isLocated():
		l.fail(&p.Records[r.n], err)
	case errors.Is(err, api.ErrConflict):
		// The first retry keeps its size: it reads again and has a turn, which is usually enough.
		if l.conflicts > 0 {
			l.pageSize = max(len(p.Records)/2, 1)
			rpc.Sleep(l.ctx, rpc.Jitter(firstConflictDelay, maxConflictDelay, l.conflicts-1))
		}
		l.conflicts++
		return l.claim()
	case IsOwnershipLost(err), errors.Is(err, api.ErrOutcomeUnknown):
		l.backOff()
	case len(p.Records) == 0:
		l.failWithoutRecord(p.Leases[0], err)
	case len(p.Records) == 1 || Classify(err).Transient:
		l.fail(&p.Records[0], err)
	default:
		l.pageSize = len(p.Records) / 2
		return l.claim()
	}
	return false
}

func (l *lane) fail(r *Record, cause error) {
	if err := l.in.fail(l.in.commits, r, cause); err != nil {
		if !IsOwnershipLost(err) {
			l.in.Log.Warn("could not report a failed record", "position", r.Position, "error", err)
		}
		l.backOff()
	}
}

// failWithoutRecord handles an error that no record caused. If a record is queued, the error
// is reported as a transient failure of that one, so that it shows in the consumer's report.
func (l *lane) failWithoutRecord(lease api.Lease, err error) {
	l.in.mu.Lock()
	queue := l.queue
	l.in.mu.Unlock()
	switch {
	case l.ctx.Err() != nil:
	case IsOwnershipLost(err):
		l.backOff()
	case len(queue) > 0:
		l.fail(&queue[0], &Transient{err})
	default:
		l.in.Log.Warn("partition is held up", "topic", lease.Topic, "partition", lease.Partition, "error", err)
		l.backOff()
	}
}

// backOff keeps a lane from spinning on an error that repeats. It does not delay the first retry.
func (l *lane) backOff() {
	if l.failures > 0 && !l.stopping.Load() {
		sleepAfterFailure(l.ctx, l.failures-1)
	}
	l.failures++
}
