package link

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// combiner sends commits. While fewer than maxRequests are in flight a commit
// leaves at once, on its caller's goroutine. The others queue, and leave together
// as soon as a request returns, so no timer is involved.
type combiner struct {
	conn *Conn

	mu       sync.Mutex
	requests int
	queue    []*pending
}

// pending is a commit that had to queue.
type pending struct {
	batch  wire.Batch
	done   chan struct{}
	result api.Committed
	err    error
	// crowdedOut says that the cluster refused it for the work that the other commits
	// of its request took.
	crowdedOut bool

	// combiner.mu guards the rest.
	flight    *flight // nil while it is queued
	abandoned bool    // by its caller
}

// flight is a request that carries queued commits. It is cancelled when none of
// their callers is waiting any more.
type flight struct {
	waiting int // guarded by combiner.mu
	cancel  context.CancelFunc
}

// Commit checks and sends one commit, perhaps in one request with others. It
// keeps no reference to commit.
func (c *Conn) Commit(ctx context.Context, commit *api.Commit) (api.Committed, error) {
	batch, err := wire.CheckCommit(commit)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return api.Committed{}, err
	}
	return c.commits.submit(ctx, batch)
}

func (q *combiner) submit(ctx context.Context, batch wire.Batch) (api.Committed, error) {
	q.mu.Lock()
	if q.requests < maxRequests {
		q.requests++
		q.mu.Unlock()
		defer q.handOn()
		return q.sendAlone(ctx, batch)
	}
	p := &pending{batch: batch, done: make(chan struct{})}
	q.queue = append(q.queue, p)
	q.mu.Unlock()

	select {
	case <-p.done:
		return p.result, p.err
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if p.abandoned = true; p.flight == nil {
		q.queue = slices.DeleteFunc(q.queue, func(other *pending) bool { return other == p })
	} else if p.flight.waiting--; p.flight.waiting == 0 {
		p.flight.cancel()
	}
	return api.Committed{}, giveUp(wire.Commit.Op, p.flight != nil, ctx.Err())
}

// handOn gives the place of a request that has returned to the queue.
func (q *combiner) handOn() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.conn.Err(); err != nil {
		for _, p := range q.queue {
			p.err = err
			close(p.done)
		}
		q.queue = nil
	}
	if len(q.queue) == 0 {
		q.requests--
		return
	}
	n, size := 1, len(q.queue[0].batch.Data)
	for ; n < min(len(q.queue), maxCombinedCommits) && size+len(q.queue[n].batch.Data) <= maxCombinedBytes; n++ {
		size += len(q.queue[n].batch.Data)
	}
	taken := slices.Clone(q.queue[:n])
	q.queue = slices.Delete(q.queue, 0, n)
	ctx, cancel := context.WithCancel(context.Background())
	f := &flight{waiting: n, cancel: cancel}
	for _, p := range taken {
		p.flight = f
	}
	q.conn.work.Go(func() {
		defer cancel()
		q.sendTogether(ctx, taken, size)
		q.answer(taken)
		q.handOn()
	})
}

// answer wakes the callers of a request's commits. Those that were crowded out go
// to the front of the queue instead, and a request's first commit never is.
func (q *combiner) answer(taken []*pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var again []*pending
	for _, p := range taken {
		if p.crowdedOut && !p.abandoned {
			p.flight, again = nil, append(again, p)
		} else {
			close(p.done)
		}
	}
	q.queue = slices.Insert(q.queue, 0, again...)
}

func (q *combiner) sendTogether(ctx context.Context, taken []*pending, size int) {
	batch := taken[0].batch
	if len(taken) > 1 {
		batch = wire.Batch{Data: make([]byte, 0, size)}
		for _, p := range taken {
			batch.Join(p.batch)
		}
	}
	outcomes, err := q.send(ctx, batch, len(taken))
	switch api.CodeOf(err) {
	case api.ErrForbidden, api.ErrDiskFull, api.ErrInvalid, api.ErrTooLarge:
		// Nothing happened, and the refusal may be meant for only some of them.
		if half := len(taken) / 2; half > 0 {
			q.sendTogether(ctx, taken[:half], size/2)
			q.sendTogether(ctx, taken[half:], size/2)
			return
		}
	}
	for i, p := range taken {
		if p.err = err; err == nil {
			p.result, p.err = unpack(outcomes[i])
		}
		p.crowdedOut = err == nil && i > 0 && api.CodeOf(p.err) == api.ErrOverloaded
	}
}

func (q *combiner) sendAlone(ctx context.Context, batch wire.Batch) (api.Committed, error) {
	outcomes, err := q.send(ctx, batch, 1)
	if err != nil {
		return api.Committed{}, err
	}
	return unpack(outcomes[0])
}

func (q *combiner) send(ctx context.Context, batch wire.Batch, commits int) ([]wire.Outcome, error) {
	reply, err := wire.Commit.Call(ctx, q.conn, &batch)
	if err != nil {
		return nil, err
	}
	if len(reply.Outcomes) != commits {
		return nil, giveUp(wire.Commit.Op, true, fmt.Errorf("%d commits got %d outcomes", commits, len(reply.Outcomes)))
	}
	return reply.Outcomes, nil
}

func unpack(o wire.Outcome) (api.Committed, error) {
	if o.Error != nil {
		return api.Committed{}, o.Error
	}
	return o.Committed, nil
}
