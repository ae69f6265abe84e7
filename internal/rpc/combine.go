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

// combiner sends commits. While there is room for a request a commit leaves at once,
// on its caller's goroutine. The others queue, and leave together as soon as a request
// returns, so none waits for a timer.
//
// Most of a small commit's cost is its request and its entry, so the aim is few and
// full requests. Callers who were answered together tend to come back together. Their
// request therefore gives up its place only when all of them have woken, and until
// then commits queue. Otherwise the first one back would leave alone.
//
// A commit whose conditions need a long search must hold up no other. The cluster turns
// it out of a shared request, and it goes again alone, without a place. One that left
// alone gives up its place after slowCommit.
type combiner struct {
	conn *Conn
	// scratch gets back the batches of queued commits, since their requests hold copies.
	scratch encoded.Scratch

	mu       sync.Mutex
	requests int
	carried  int // the commits in those
	waking   int // the requests whose callers are being woken
	queue    []*pending
	bytes    int // in the queue
}

// pending is a commit that had to queue.
type pending struct {
	batch       encoded.Batch
	conditional bool
	done        chan struct{}
	result      api.Committed
	err         error
	// crowdedOut says that the cluster takes it only in a request of its own.
	crowdedOut bool

	// combiner.mu guards the rest.
	flight    *flight // nil while it is queued
	abandoned bool    // by its caller
	answered  bool
}

// flight is a request that carries queued commits. It is cancelled when none of
// their callers is waiting any more.
type flight struct {
	waiting int // guarded by combiner.mu
	cancel  context.CancelFunc
	// asleep counts the callers who were answered, and have yet to notice.
	asleep sync.WaitGroup
}

// Commit sends one commit, perhaps in one request with others. It keeps no reference
// to commit.
func (c *Conn) Commit(ctx context.Context, commit *api.Commit) (api.Committed, error) {
	batch, err := encoded.EncodeCommit(c.commits.scratch.Take(), commit)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return api.Committed{}, err
	}
	return c.commits.submit(ctx, batch, len(commit.Conditions) > 0)
}

func (q *combiner) submit(ctx context.Context, batch encoded.Batch, conditional bool) (api.Committed, error) {
	q.mu.Lock()
	if len(q.queue) == 0 && q.hasRoom(len(batch.Data)) {
		leave := q.takePlace(1, conditional)
		q.mu.Unlock()
		defer leave()
		return q.sendAlone(ctx, batch)
	}
	p := &pending{batch: batch, conditional: conditional, done: make(chan struct{})}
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
	if p.abandoned = true; p.flight == nil {
		q.queue = slices.DeleteFunc(q.queue, func(other *pending) bool { return other == p })
		q.bytes -= len(batch.Data)
	} else if p.flight.waiting--; p.flight.waiting == 0 {
		p.flight.cancel()
	}
	return api.Committed{}, giveUp(wire.Commit.Op, p.flight != nil, ctx.Err())
}

func (q *combiner) wake(ctx context.Context, p *pending) (api.Committed, error) {
	if p.flight != nil {
		p.flight.asleep.Done()
	}
	if p.crowdedOut {
		return q.sendAlone(ctx, p.batch)
	}
	q.scratch.Give(p.batch.Data)
	return p.result, p.err
}

// hasRoom reports whether a request of this size may leave now. A few writers never
// wait for each other, and a crowd takes one request at a time unless it fills more.
// It needs mu.
func (q *combiner) hasRoom(size int) bool {
	if size >= fullRequestBytes {
		return q.requests < maxRequests
	}
	return q.carried < maxRequests && q.waking == 0
}

// takePlace counts a request, and returns the function that gives its place to the
// queue. It needs mu.
func (q *combiner) takePlace(commits int, conditional bool) (leave func()) {
	q.requests, q.carried = q.requests+1, q.carried+commits
	handOn := func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.requests, q.carried = q.requests-1, q.carried-commits
		q.dispatch()
	}
	if commits > 1 || !conditional {
		return handOn
	}
	slow := time.AfterFunc(slowCommit, handOn)
	return func() {
		if slow.Stop() {
			handOn()
		}
	}
}

// woken notes that all the callers of a request have seen their answers.
func (q *combiner) woken() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waking--
	q.dispatch()
}

// dispatch sends what is queued, as far as there is room. It needs mu.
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
		f := &flight{waiting: n, cancel: cancel}
		for _, p := range taken {
			p.flight = f
		}
		leave := q.takePlace(n, taken[0].conditional)
		q.conn.work.Go(func() {
			defer cancel()
			q.sendTogether(ctx, taken)
			q.answer(f, taken)
			f.asleep.Wait()
			leave()
			q.woken()
		})
	}
}

// answer wakes the callers of a request's commits.
func (q *combiner) answer(f *flight, taken []*pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waking++
	for _, p := range taken {
		if !p.abandoned {
			p.answered = true
			f.asleep.Add(1)
			close(p.done)
		}
	}
}

func (q *combiner) sendTogether(ctx context.Context, taken []*pending) {
	batches := make([]encoded.Batch, len(taken))
	for i, p := range taken {
		batches[i] = p.batch
	}
	outcomes, err := q.send(ctx, encoded.JoinBatches(batches), len(taken))
	if code := api.CodeOf(err); code == api.ErrInvalid || code == api.ErrTooLarge {
		// Nothing happened, and the refusal may be meant for only some of them. Rights
		// and a full disk refuse a whole request only if they would each of its commits.
		if sound := withoutMalformed(taken); len(sound) < len(taken) {
			if len(sound) > 0 {
				q.sendTogether(ctx, sound)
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
			p.result, p.err = unpack(outcomes[i])
		}
		p.crowdedOut = err == nil && api.CodeOf(p.err) == api.ErrOverloaded
	}
}

// withoutMalformed makes the checks that were left to the node, and refuses the
// commits that fail them.
func withoutMalformed(taken []*pending) []*pending {
	return slices.DeleteFunc(slices.Clone(taken), func(p *pending) bool {
		p.err, p.crowdedOut = p.batch.Check(), false
		return p.err != nil
	})
}

func (q *combiner) sendAlone(ctx context.Context, batch encoded.Batch) (api.Committed, error) {
	outcomes, err := q.send(ctx, batch, 1)
	if err != nil {
		return api.Committed{}, err
	}
	return unpack(outcomes[0])
}

func (q *combiner) send(ctx context.Context, batch encoded.Batch, commits int) ([]encoded.Outcome, error) {
	reply, err := wire.Commit.Call(ctx, q.conn, &batch)
	if err != nil {
		return nil, err
	}
	if len(reply.Outcomes) != commits {
		return nil, giveUp(wire.Commit.Op, true, fmt.Errorf("%d commits got %d outcomes", commits, len(reply.Outcomes)))
	}
	return reply.Outcomes, nil
}

func unpack(o encoded.Outcome) (api.Committed, error) {
	if o.Error != nil {
		return api.Committed{}, o.Error
	}
	return o.Committed, nil
}
