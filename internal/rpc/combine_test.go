package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

const roundTrip = time.Millisecond

// commitServer answers each commit, after roundTrip, with its idempotency key as its position.
// Like a node, it refuses a malformed request, and conditions in a shared one.
type commitServer struct {
	mu sync.Mutex
	// requests has the keys of each request's commits.
	requests [][]int
}

func (s *commitServer) answer(ctx context.Context, req wire.Request) (any, error) {
	batch := req.In.(*encoded.Batch)
	summary, err := batch.Inspect()
	var keys []int
	var reply encoded.Outcomes
	testkit.MustSucceed(batch.Each(func(c *encoded.ParsedCommit) error {
		key := testkit.Must(strconv.Atoi(string(c.IdempotencyKey)))
		outcome := encoded.Outcome{Committed: api.Committed{Last: api.Position(key)}}
		if len(c.Conditions) > 0 && summary.Commits > 1 {
			outcome = encoded.Outcome{Error: refusal(api.ErrOverloaded)}
		}
		keys, reply.Outcomes = append(keys, key), append(reply.Outcomes, outcome)
		return nil
	}))
	s.mu.Lock()
	s.requests = append(s.requests, keys)
	s.mu.Unlock()
	delay := roundTrip
	if summary.HasConditions && summary.Commits == 1 {
		delay = time.Second
	}
	if !Sleep(ctx, delay) {
		return nil, ctx.Err()
	}
	return &reply, err
}

// writers makes commits from goroutines of their own, in a known order.
type writers struct {
	commitServer
	conn *Conn
	wg   sync.WaitGroup
	errs [100]error // by key
}

func newWriters(t *testing.T) *writers {
	w := &writers{}
	w.conn = connect(t, backendFunc(w.answer))
	return w
}

// start returns once the commit has been sent or queued.
func (w *writers) start(ctx context.Context, key int, changes ...func(*api.Commit)) {
	commit := api.Commit{IdempotencyKey: strconv.Itoa(key), Records: []api.Draft{{Topic: "t", Value: []byte("{}"), JSON: true}}}
	for _, change := range changes {
		change(&commit)
	}
	w.wg.Go(func() {
		result, err := w.conn.Commit(ctx, &commit)
		if w.errs[key] = err; err == nil && result.Last != api.Position(key) {
			w.errs[key] = fmt.Errorf("commit %d got the result of %d", key, result.Last)
		}
	})
	synctest.Wait()
}

// fillSlots starts the commits 1 to maxRequests, so that the next ones queue.
func (w *writers) fillSlots(ctx context.Context, changes ...func(*api.Commit)) {
	for key := 1; key <= maxRequests; key++ {
		w.start(ctx, key, changes...)
	}
}

// wantRequests waits for the commits, and checks the requests after those of fillSlots.
func (w *writers) wantRequests(t *testing.T, want ...[]int) {
	t.Helper()
	w.wg.Wait()
	if got := w.requests[maxRequests:]; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the requests were %v, want %v", got, want)
	}
}

func withCondition(c *api.Commit) { c.Conditions = []api.Condition{{Topic: "t", Key: "k"}} }

func TestQueuedCommitsShareARequestAndEachGetsItsOwnResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, began := newWriters(t), time.Now()
		w.fillSlots(t.Context())
		for key := 10; key < 14; key++ {
			w.start(t.Context(), key)
		}
		w.wantRequests(t, []int{10, 11, 12, 13})
		if err := errors.Join(w.errs[:]...); err != nil || time.Since(began) != 2*roundTrip {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestAMalformedCommitFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWriters(t)
		w.fillSlots(t.Context())
		w.start(t.Context(), 10)
		w.start(t.Context(), 11, func(c *api.Commit) { c.Records[0].Value = []byte("{") })
		w.start(t.Context(), 12)
		w.wantRequests(t, []int{10, 11, 12}, []int{10, 12})
		testkit.WantCode(t, w.errs[11], api.ErrInvalid)
		testkit.Check(t, errors.Join(w.errs[10], w.errs[12]))
	})
}

func TestACommitThatIsRefusedInASharedRequestIsSentAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWriters(t)
		w.fillSlots(t.Context())
		w.start(t.Context(), 10)
		w.start(t.Context(), 11, withCondition)
		w.wantRequests(t, []int{10, 11}, []int{11})
		testkit.Check(t, errors.Join(w.errs[:]...))
	})
}

func TestSlowConditionalCommitsReleaseTheirSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWriters(t)
		w.fillSlots(t.Context(), withCondition)
		ctx, cancel := context.WithTimeout(t.Context(), slowCommit+2*roundTrip)
		defer cancel()
		w.start(ctx, 10)
		w.wantRequests(t, []int{10})
		testkit.Check(t, errors.Join(w.errs[:]...))
	})
}

func TestACancelledCommitIsUnknownOnlyIfItWasSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWriters(t)
		w.fillSlots(t.Context())
		whileQueued, cancel := context.WithTimeout(t.Context(), roundTrip/2)
		defer cancel()
		whileSent, cancel := context.WithTimeout(t.Context(), roundTrip*3/2)
		defer cancel()
		w.start(whileQueued, 10)
		w.start(whileSent, 11)
		w.start(t.Context(), 12)
		w.wantRequests(t, []int{11, 12})
		if err := w.errs[10]; !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, api.ErrOutcomeUnknown) {
			t.Errorf("the queued commit got %v", err)
		}
		testkit.WantCode(t, w.errs[11], api.ErrOutcomeUnknown)
		testkit.Check(t, w.errs[12])
	})
}

func TestCloseFailsQueuedCommitsWithoutSendingThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWriters(t)
		w.fillSlots(t.Context())
		w.start(t.Context(), 10)
		w.conn.Close()
		w.wantRequests(t)
		testkit.WantCode(t, w.errs[1], api.ErrOutcomeUnknown)
		testkit.WantCode(t, w.errs[10], api.ErrUnavailable)
	})
}

func TestLargeCommitsHaveSlotsOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := func(c *api.Commit) { c.Records[0] = api.Draft{Topic: "t", Value: make([]byte, fullRequestBytes)} }
		w := newWriters(t)
		w.fillSlots(t.Context(), large)
		whileQueued, cancel := context.WithTimeout(t.Context(), roundTrip/2)
		defer cancel()
		w.start(t.Context(), 10, large)
		w.start(whileQueued, 11, large)
		w.start(t.Context(), 12)
		w.wantRequests(t, []int{12}, []int{10})
		testkit.Check(t, errors.Join(w.errs[10], w.errs[12]))
		if err := w.errs[11]; !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, api.ErrOutcomeUnknown) {
			t.Errorf("the commit that was never sent got %v", err)
		}
	})
}
