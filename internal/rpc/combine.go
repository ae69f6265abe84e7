package rpc

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

// combiner sends concurrent commits in shared requests, because most of a small commit's
// cost is its request and its Raft entry.
//
// While a request slot is free, a commit is sent at once on its caller's goroutine.
// Otherwise it queues, and the queue is sent as soon as a slot is released. No commit
// waits for a timer.
//
// A shared request holds its slot until every caller has its result, so that their next
// commits queue and are sent together. Otherwise the first caller to return would be sent
// alone.
//
// A commit that fills a request by itself is never combined. Such commits have slots of
// their own, so that small ones do not wait for them.
//
// A commit whose conditions need a long search must not delay others. The cluster refuses
// it in a shared request, and it is sent again alone, without a slot. One that was sent
// alone in the first place releases its slot after slowCommit.
type combiner struct {
	conn *Conn
	// scratch recycles the buffers of queued commits. That is safe because a shared
	// request holds a copy.
	scratch encoded.BufferPool
	// largeSlots is a semaphore for the commits that fill a request by themselves.
	largeSlots chan struct{}

	mu              sync.Mutex
	requests        int // in flight
	commitsInFlight int
	waking          int // the requests whose callers are being woken
	queue           []*queuedCommit
	bytes           int // the size of the queue
}

// queuedCommit is a commit that found no free slot.
type queuedCommit struct {
	batch       encoded.Batch
	conditional bool
	done        chan struct{}
	result      api.Committed
	err         error
	// resendAlone is true if the cluster accepts the commit only in a request of its own.
	resendAlone bool

	// combiner.mu guards the rest.
	request   *sharedRequest // nil while it is queued
	abandoned bool           // by its caller
	answered  bool
}

// sharedRequest is a request that carries queued commits. It is cancelled when none of
// their callers is waiting any more.
type sharedRequest struct {
	waiting int // guarded by combiner.mu
	cancel  context.CancelFunc
	// unwoken counts the callers that have been answered but have not woken yet.
	unwoken sync.WaitGroup
}

// Commit sends one commit, perhaps in one request with others. It keeps no reference
// to commit.
func (c *Conn) Commit(ctx context.Context, commit *api.Commit) (api.Committed, error) {
	batch, err := encoded.EncodeCommit(c.commits.scratch.Get(), commit)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return api.Committed{}, err
	}
	if len(batch.Data) >= fullRequestBytes {
		return c.commits.sendLarge(ctx, batch)
	}
	return c.commits.submit(ctx, batch, len(commit.Conditions) > 0)
}

// sendLarge sends a commit alone, once one of largeSlots is free. Closing the connection
// frees them all.
func (q *combiner) sendLarge(ctx context.Context, batch encoded.Batch) (api.Committed, error) {
	select {
	case q.largeSlots <- struct{}{}:
		defer func() { <-q.largeSlots }()
		return q.sendAlone(ctx, batch)
	case <-ctx.Done():
		return api.Committed{}, finalError(wire.Commit.Op, false, ctx.Err())
	}
}

func (q *combiner) submit(ctx context.Context, batch encoded.Batch, conditional bool) (api.Committed, error) {
	q.mu.Lock()
	if len(q.queue) == 0 && q.hasRoom(len(batch.Data)) {
		release := q.takeSlot(1, conditional)
		q.mu.Unlock()
		defer release()
		return q.sendAlone(ctx, batch)
	}
	p := &queuedCommit{batch: batch, conditional: conditional, done: make(chan struct{})}
	q.queue, q.bytes = append(q.queue, p), q.bytes+len(batch.Data)
	q.dispatch()
	q.mu.Unlock()

	select {
	case <-p.done:
		return q.wake(ctx, p)
	case <-ctx.Done():
	}
	q.mu.Lock()
	if p.answered {
		q.mu.Unlock()
		return q.wake(ctx, p)
	}
	defer q.mu.Unlock()
	if p.abandoned = true; p.request == nil {
		q.queue = slices.DeleteFunc(q.queue, func(other *queuedCommit) bool { return other == p })
		q.bytes -= len(batch.Data)
	} else if p.request.waiting--; p.request.waiting == 0 {
		p.request.cancel()
	}
	return api.Committed{}, finalError(wire.Commit.Op, p.request != nil, ctx.Err())
}

// wake returns the result of a commit that has been answered.
func (q *combiner) wake(ctx context.Context, p *queuedCommit) (api.Committed, error) {
	if p.request != nil {
		p.request.unwoken.Done()
	}
	if p.resendAlone {
		return q.sendAlone(ctx, p.batch)
	}
	q.scratch.Put(p.batch.Data)
	return p.result, p.err
}

// hasRoom reports whether a request of this size may be sent now. A few writers never wait
// for each other. Many writers share one request at a time, unless they fill several. The
// caller holds q.mu.
func (q *combiner) hasRoom(size int) bool {
	if size >= fullRequestBytes {
		return q.requests < maxRequests
	}
	return q.commitsInFlight < maxRequests && q.waking == 0
}

// takeSlot counts a request as in flight, and returns the function that releases its slot.
// The caller holds q.mu.
func (q *combiner) takeSlot(commits int, conditional bool) (release func()) {
	q.requests, q.commitsInFlight = q.requests+1, q.commitsInFlight+commits
	free := func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.requests, q.commitsInFlight = q.requests-1, q.commitsInFlight-commits
		q.dispatch()
	}
	if commits > 1 || !conditional {
		return free
	}
	slow := time.AfterFunc(slowCommit, free)
	return func() {
		if slow.Stop() {
			free()
		}
	}
}

// finishWaking records that all the callers of a request have woken.
func (q *combiner) finishWaking() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waking--
	q.dispatch()
}

// dispatch sends as much of the queue as there are slots for. The caller holds q.mu.
func (q *combiner) dispatch() {
	if err := q.conn.Err(); err != nil {
		for _, p := range q.queue {
			p.err, p.answered = err, true
			close(p.done)
		}
		q.queue, q.bytes = nil, 0
	}
	for len(q.queue) > 0 && q.hasRoom(q.bytes) {
		n, size := 1, len(q.queue[0].batch.Data)
		for ; n < min(len(q.queue), maxCombinedCommits) && size+len(q.queue[n].batch.Data) <= maxCombinedBytes; n++ {
			size += len(q.queue[n].batch.Data)
		}
		taken := slices.Clone(q.queue[:n])
		q.queue, q.bytes = slices.Delete(q.queue, 0, n), q.bytes-size
		ctx, cancel := context.WithCancel(context.Background())
		f := &sharedRequest{waiting: n, cancel: cancel}
		for _, p := range taken {
			p.request = f
		}
		release := q.takeSlot(n, taken[0].conditional)
		q.conn.work.Go(func() {
			defer cancel()
			q.sendTogether(ctx, taken)
			q.answer(f, taken)
			f.unwoken.Wait()
			release()
			q.finishWaking()
		})
	}
}

// answer wakes the callers of a request's commits.
func (q *combiner) answer(f *sharedRequest, taken []*queuedCommit) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waking++
	for _, p := range taken {
		if !p.abandoned {
			p.answered = true
			f.unwoken.Add(1)
			close(p.done)
		}
	}
}

// sendTogether sends commits in one request, and sets the result of each.
func (q *combiner) sendTogether(ctx context.Context, taken []*queuedCommit) {
	batches := make([]encoded.Batch, len(taken))
	for i, p := range taken {
		batches[i] = p.batch
	}
	outcomes, err := q.send(ctx, encoded.JoinBatches(batches), len(taken))
	if code := api.CodeOf(err); code == api.ErrInvalid || code == api.ErrTooLarge || code == api.ErrWrongState {
		// Nothing was written, and the refusal may apply to only some of the commits, so
		// find those. Other codes need no such search: missing rights or a full disk
		// refuse a whole request only if they apply to each of its commits.
		if valid := refuseMalformed(taken); len(valid) < len(taken) {
			if len(valid) > 0 {
				q.sendTogether(ctx, valid)
			}
			return
		}
		if half := len(taken) / 2; half > 0 {
			q.sendTogether(ctx, taken[:half])
			q.sendTogether(ctx, taken[half:])
			return
		}
	}
	for i, p := range taken {
		if p.err = err; err == nil {
			p.result, p.err = outcomeResult(outcomes[i])
		}
		p.resendAlone = err == nil && api.CodeOf(p.err) == api.ErrOverloaded
	}
}

// refuseMalformed runs the checks that are normally left to the node. It sets the error of
// each commit that fails them, and returns the others.
func refuseMalformed(taken []*queuedCommit) []*queuedCommit {
	return slices.DeleteFunc(slices.Clone(taken), func(p *queuedCommit) bool {
		p.err, p.resendAlone = p.batch.Check(), false
		return p.err != nil
	})
}

func (q *combiner) sendAlone(ctx context.Context, batch encoded.Batch) (api.Committed, error) {
	outcomes, err := q.send(ctx, batch, 1)
	if err != nil {
		return api.Committed{}, err
	}
	return outcomeResult(outcomes[0])
}

func (q *combiner) send(ctx context.Context, batch encoded.Batch, commits int) ([]encoded.Outcome, error) {
	reply, err := wire.Commit.Call(ctx, q.conn, &batch)
	if err != nil {
		return nil, err
	}
	if len(reply.Outcomes) != commits {
		return nil, finalError(wire.Commit.Op, true, fmt.Errorf("%d commits got %d outcomes", commits, len(reply.Outcomes)))
	}
	return reply.Outcomes, nil
}

func outcomeResult(o encoded.Outcome) (api.Committed, error) {
	if o.Error != nil {
		return api.Committed{}, o.Error
	}
	return o.Committed, nil
}
