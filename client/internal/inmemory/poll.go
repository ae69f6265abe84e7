package inmemory

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/policy"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// This file is what the consumer loop calls: poll for records, applyPage as its sink, and fail.
//
// Handlers change the state directly, so two things must never use it at once. A poll
// therefore does nothing until the loop has committed or dropped the records delivered
// before. Repairs and switches happen inside polls, and so between pages.

// poll ends the previous poll's wait, and takes one step. A reply without a lease makes
// the loop poll again.
func (p *Projection) poll(ctx context.Context, req *wire.PollRequest) (*wire.PollReply, error) {
	ctx, unbind := p.Conn.Bind(ctx)
	defer unbind()
	waiting, interrupt := context.WithCancel(ctx)
	defer interrupt()
	p.mu.Lock()
	if req.Sequence < p.pollSequence {
		interrupt()
	} else {
		p.interruptPoll()
		p.pollSequence, p.interruptPoll = req.Sequence, interrupt
	}
	p.mu.Unlock()

	p.polling.Lock()
	defer p.polling.Unlock()
	reply := new(wire.PollReply)
	p.mu.Lock()
	step := p.nextStep(ctx, waiting, req, reply)
	p.mu.Unlock()
	err := step()
	return reply, cmp.Or(p.Conn.Err(), err)
}

// nextStep decides what a poll does, and returns the part to run without p.mu. If records
// are ready it puts them in reply. An operation, or a later poll, ends waiting but not ctx.
// The caller holds p.mu.
func (p *Projection) nextStep(ctx, waiting context.Context, req *wire.PollRequest, reply *wire.PollReply) func() error {
	at, revision, r := p.progress, p.revision, p.rebuild
	waitFor := func(d time.Duration) func() error {
		return func() error { rpc.Sleep(waiting, min(d, req.Wait)); return nil }
	}
	unfinished := func(h wire.Held) bool { return h.Busy || h.Lease == p.token() && h.After > at.applied }
	switch {
	case waiting.Err() != nil, p.applying != nil, slices.ContainsFunc(req.Held, unfinished):
		return waitFor(req.Wait)
	// Readers keep the visible state during a rebuild, so one attempt to repair it comes first.
	case r != nil && !r.begun && (!p.damaged || p.repairFailures > 0):
		r.begun, p.journal, p.damaged, p.repairFailures = true, journal{}, false, 0
		return func() error { p.state.StartHidden(); return nil }
	// Readers are blocked until the first attempt, so even a paused projection makes it.
	case p.damaged && (!p.paused || p.repairFailures == 0):
		p.repairing = true
		spans := slices.Clone(p.journal.spans)
		return func() error { return p.repairOrBackOff(ctx, waiting, spans) }
	case p.paused || p.halt != nil:
		return waitFor(req.Wait)
	case r != nil && at.start.Kind == "" && at.applied >= r.target:
		return func() error { return p.finishRebuild(r, at.applied) }
	case time.Now().Before(at.retryAt):
		return waitFor(time.Until(at.retryAt))
	case at.applied == at.scanned:
		return func() error { return p.fetch(waiting, revision, at, r == nil) }
	}
	reply.State, reply.Distribution, reply.History, reply.Records = p.status(), api.SingleOwner, at.history, at.records
	reply.Leases = []api.Lease{{
		Token: p.token(), From: at.applied, To: at.scanned,
		DeliveredThrough: p.delivered, Failed: at.applied + 1, Attempts: at.failures.Attempts,
	}}
	return waitFor(0)
}

// token returns the current lease's token. The caller holds p.mu.
func (p *Projection) token() string { return strconv.FormatUint(p.revision, 10) }

// finishRebuild makes the hidden state, whose checkpoint is applied, visible.
func (p *Projection) finishRebuild(r *rebuild, applied api.Position) error {
	p.state.Switch()
	return p.update(func() error {
		if p.rebuild == r {
			p.rebuild, p.lastRebuild = nil, api.RebuildProgress{Started: p.lastRebuild.Started, Finished: time.Now().UTC()}
		} else { // Another rebuild has begun meanwhile.
			p.rebuild.visible = applied
		}
		return nil
	})
}

// applyPage is the loop's [runner.Sink.Apply].
func (p *Projection) applyPage(ctx context.Context, page *runner.Page) (n int, err error) {
	p.mu.Lock()
	lease, filter := page.Leases[0], p.progress.filter
	if lease.Token != p.token() || lease.From != p.progress.applied || p.paused || p.halt != nil || p.damaged {
		p.mu.Unlock()
		page.Stop()
		return 0, api.ErrFenced
	}
	p.applying = page
	p.mu.Unlock()

	damaged := true // in case Apply panics
	defer func() {
		_ = p.update(func() error {
			p.commit(page, n, filter, damaged)
			return nil
		})
	}()
	n, failure := p.state.Apply(ctx, page.Records, page.Next)
	if damaged = NeedsRepair(failure); failure != nil {
		return n, failure
	}
	return n, nil
}

// commit records that the state has a page's first n records. The caller holds p.mu.
func (p *Projection) commit(page *runner.Page, n int, filter startFilter, damaged bool) {
	done, lease := page.Records[:n], page.Checkpoints(n)[0]
	p.applying, p.damaged, p.delivered = nil, damaged, max(p.delivered, lease.To)
	p.journal.add(done, filter)
	if damaged {
		page.Stop() // The repair runs in a poll, so the loop must not retry without one.
		if p.rebuild != nil && !p.rebuild.begun {
			p.rebuild.visible = 0
		}
	}
	if lease.Token != p.token() { // A reset or rebuild has moved the checkpoint meanwhile.
		p.journal.endSpan()
		// A reset takes the whole page for applied, so it has not counted the rest as passed over.
		for _, r := range page.Records[n:] {
			if r.Position <= p.progress.applied {
				p.undelivered.Reset++
			}
		}
		return
	}
	var f encoded.Fields
	for i, handlers := 0, p.Declaration.Handlers; i < n && !handlers.All; i++ {
		if done[i].Body.Parse(&f) && !handlers.Handles(string(f.Type)) {
			p.passedOver = reads.CountPassedOver(p.passedOver, string(f.Type), 1)
		}
	}
	p.advance(lease.To, n)
}

// advance moves the checkpoint to a position, past n records. The caller holds p.mu, as for
// the next two methods.
func (p *Projection) advance(to api.Position, n int) {
	at := &p.progress
	if at.applied, p.delivered = to, max(p.delivered, to); to == at.scanned {
		at.records = encoded.Records{}
	}
	if n > 0 {
		at.failures, at.retryAt, p.lastError = policy.Failures{}, time.Time{}, ""
		p.lastRebuild.Remaining = max(p.lastRebuild.Remaining-int64(n), 0)
	}
}

// fail applies the failure policy to the first record after the checkpoint.
func (p *Projection) fail(req *wire.FailRequest) error {
	if req.Lease != p.token() {
		return api.ErrFenced
	}
	at := &p.progress
	p.advance(req.Position-1, 0)
	p.lastError = req.Error
	if poison := at.failures.Add(req.Attempt, req.Error, req.Transient, p.settings.MaxAttempts); !poison && !req.Halt {
		at.retryAt = time.Now().Add(max(policy.Backoff(p.settings.Backoff, at.failures.Attempts), req.Delay))
		return nil
	}
	for r := range at.records.All() {
		if r.Position == req.Position {
			p.halt = &api.Halt{Reason: api.HaltPoison, Topic: r.Topic, Partition: r.Partition, Position: r.Position, Error: req.Error}
		}
	}
	if p.settings.OnPoison == api.PolicySkip && !req.Halt {
		p.skipPoison()
	}
	return nil
}

// skipPoison ends a halt on a poison record by skipping the record.
func (p *Projection) skipPoison() {
	h := p.halt
	i, listed := slices.BinarySearchFunc(p.skipped, h.Position, func(s api.SkippedRecord, p api.Position) int { return cmp.Compare(s.Position, p) })
	if !listed && len(p.skipped) < maxSkipped {
		p.skipped = slices.Insert(p.skipped, i, api.SkippedRecord{
			Topic: h.Topic, Partition: h.Partition, Position: h.Position, Attempts: p.progress.failures.Attempts, Error: h.Error, Time: time.Now().UTC(),
		})
	}
	p.halt = nil
	p.undelivered.Poison++
	p.journal.endSpan()
	p.advance(h.Position, 1)
}
