package client_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
)

// sums is an aggregate that adds up a key's events, each multiplied by its Version.
type sums struct {
	*client.Aggregate[int]
	folded *atomic.Int64
}

func newSums(c *client.Client, cfg client.AggregateConfig) sums {
	folded := new(atomic.Int64)
	return sums{client.NewAggregate(c, "sum", cfg, client.Fold(func(sum *int, ev Added) {
		folded.Add(1)
		*sum += ev.N * max(cfg.Version, 1)
	})), folded}
}

// loads checks key k's sum, and how many events it took to get it.
func (s sums) loads(e *env, sum, folded int) {
	e.Helper()
	s.folded.Store(0)
	got, _, err := s.Load(e.ctx, "k")
	e.ok(err)
	e.equal([]int{got, int(s.folded.Load())}, []int{sum, folded})
}

// addOnes appends n events to key k.
func (e *env) addOnes(topic string, n int) api.Position {
	e.Helper()
	return e.append(topic, slices.Repeat([]api.Draft{client.NewEvent("k", Added{1})}, n)...)
}

func deciding[S any](events ...client.Typed) client.Decision[S] {
	return func(S) ([]client.Typed, error) { return events, nil }
}

// withFreshSnapshots returns a client that never gets a snapshot from a node that is behind,
// so that a test can count the events folded.
func (e *env) withFreshSnapshots() *client.Client {
	return e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
		if get, ok := req.In.(*wire.KeySnapshotRequest); ok {
			get.Consistency = api.Linearizable
		}
		return send()
	})
}

func TestALoadFoldsOnlyTheEventsAfterItsVersionsSnapshot(t *testing.T) {
	both(t, func(e *env) {
		topic, c := e.topic("t", 2), e.withFreshSnapshots()
		version := func(n int) sums { return newSums(c, client.AggregateConfig{Topic: topic, Version: n}) }
		version(1).loads(e, 0, 0)
		e.addOnes(topic, 100)
		version(1).loads(e, 100, 100)
		last := e.addOnes(topic, 3)
		version(2).loads(e, 206, 103)
		version(1).loads(e, 103, 3)
		version(2).loads(e, 206, 0)
		_, at, err := version(2).Load(e.ctx, "k")
		e.ok(err)
		e.equal(at, last)

		version(3).loads(e, 309, 103) // This evicts the earliest snapshot.
		version(2).loads(e, 206, 0)
		version(1).loads(e, 103, 103)

		e.append(topic, api.Draft{Key: "k", Tombstone: true}, client.NewEvent("k", Added{7}))
		version(1).loads(e, 7, 1)
	})
}

// foldsAlike checks that a second load, which may use a snapshot, gives what a whole fold does.
func foldsAlike[S any](e *env, wantSnapshot bool, apply func(*S)) {
	e.Helper()
	topic, folded := e.topic("t", 1), 0
	a := client.NewAggregate(e.c, "state", client.AggregateConfig{Topic: topic}, client.Fold(func(s *S, _ Added) { folded++; apply(s) }))
	var want S
	for _, n := range []int{40, 1} {
		e.addOnes(topic, n)
		for range n {
			apply(&want)
		}
		got, _, err := a.Load(e.ctx, "k")
		e.ok(err)
		e.equal(got, want)
	}
	e.equal(folded == 41, wantSnapshot)
}

func TestAStateThatJSONWouldChangeIsNeverASnapshot(t *testing.T) {
	t.Parallel()
	e := func() *env { return newEnv(t, embedded()) }
	type plain struct {
		Times  []time.Time
		Counts map[int]int
		Next   *plain
	}
	foldsAlike(e(), true, func(s *plain) {
		s.Times, s.Counts = append(s.Times, time.Unix(9, 0).UTC()), map[int]int{1: s.Counts[1] + 1}
	})
	type hidden struct{ Shown, hidden int }
	foldsAlike(e(), false, func(s *hidden) { s.Shown++; s.hidden++ })
	foldsAlike(e(), false, func(s *any) { n, _ := (*s).(int); *s = n + 1 })
	type aliased struct {
		Lines   []int
		Current *int
	}
	foldsAlike(e(), false, func(s *aliased) {
		if s.Lines == nil {
			s.Lines = make([]int, 2)
			s.Current = &s.Lines[1]
		}
		*s.Current++
	})
	foldsAlike(e(), false, func(s *string) { *s += strings.Repeat("x", api.MaxValueBytes/32) })
}

func TestASnapshotIsNotReadIntoAStateWithOtherFields(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	type before struct{ Sum int }
	type after struct{ Sum, Count int }
	foldsAlike(e, true, func(s *before) { s.Sum++ })
	got, _, err := client.NewAggregate(e.c, "state", client.AggregateConfig{Topic: e.name("t")},
		client.Fold(func(s *after, _ Added) { s.Sum++; s.Count++ })).Load(e.ctx, "k")
	e.ok(err)
	e.equal(got, after{41, 41})
}

// snapshotSpy keeps the last snapshot that its client stored.
type snapshotSpy struct {
	*env
	client *client.Client
	put    wire.PutKeySnapshotRequest
	// stale makes each request for a snapshot get that one.
	stale bool
}

func newSnapshotSpy(e *env) *snapshotSpy {
	s := &snapshotSpy{env: e}
	s.client = e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
		if put, ok := req.In.(*wire.PutKeySnapshotRequest); ok {
			s.put = *put
		} else if req.Op == wire.GetKeySnapshot.Op && s.stale {
			return new(s.put.KeySnapshot), nil
		}
		return send()
	})
	return s
}

func (s *snapshotSpy) stored() bool {
	return testkit.Must(wire.GetKeySnapshot.Call(s.ctx, (*rpc.Conn)(s.c), &wire.KeySnapshotRequest{Fold: s.put.Fold, Key: "k"})).Position != 0
}

// isGoneForGood checks that the snapshot is gone, and that a slow loader cannot store it again.
func (s *snapshotSpy) isGoneForGood(refusal error) {
	s.Helper()
	s.is(errOf(wire.PutKeySnapshot.Call(s.ctx, (*rpc.Conn)(s.c), &s.put)), refusal)
	s.equal(s.stored(), false)
}

func TestSnapshotsGoWithTheirTopic(t *testing.T) {
	both(t, func(e *env) {
		topic, spy := e.topic("t", 1), newSnapshotSpy(e)
		a := newSums(spy.client, client.AggregateConfig{Topic: topic})
		e.addOnes(topic, 40)
		a.loads(e, 40, 40)
		e.equal(spy.stored(), true)
		e.ok(e.c.DeleteTopic(e.ctx, topic))
		e.topic("t", 1)
		spy.stale = true
		a.loads(e, 0, 0)
		e.addOnes(topic, 2)
		a.loads(e, 2, 2)
		spy.isGoneForGood(api.ErrRecordNotFound)
	})
}

func TestAnErasedKeyLoadsAsNew(t *testing.T) {
	both(t, func(e *env) {
		topic, spy := e.topic("t", 1), newSnapshotSpy(e)
		a := newSums(spy.client, client.AggregateConfig{Topic: topic})
		e.addOnes(topic, 40)
		a.loads(e, 40, 40)
		e.equal(spy.stored(), true)
		testkit.Must(e.c.Erase(e.ctx, topic, "k", client.EraseOptions{}))
		spy.isGoneForGood(api.ErrRecordNotFound)
		spy.stale = true
		a.loads(e, 0, 0)
		testkit.Must(a.Execute(e.ctx, "k", deciding[int](Added{7})))
		a.loads(e, 7, 1)
	})
}

func TestALoadFailsIfRetentionMayHaveRemovedEvents(t *testing.T) {
	both(t, func(e *env) {
		topic, spy := e.topic("t", 1), newSnapshotSpy(e)
		e.addOnes(topic, 40)
		newSums(spy.client, client.AggregateConfig{Topic: topic}).loads(e, 40, 40)
		testkit.Must(e.c.DeclareTopic(e.ctx, topic, api.TopicSettings{Retention: api.Retention{MaxBytes: new(int64(200))}}))
		held := int(testkit.Must(e.c.CompactTopic(e.ctx, topic)).Records)
		spy.isGoneForGood(api.ErrWrongState)

		c := e.withFreshSnapshots()
		_, _, err := newSums(c, client.AggregateConfig{Topic: topic}).Load(e.ctx, "k")
		e.is(err, api.ErrHistoryMissing)
		newSums(c, client.AggregateConfig{Topic: topic, PartialHistory: true}).loads(e, held, held)
	})
}

func TestEachDecisionOnAHotKeySeesAllEarlierOnes(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		var running sync.WaitGroup
		for range 2 { // Each aggregate stands for a process.
			a := newSums(e.c, client.AggregateConfig{Topic: topic})
			for range 20 {
				running.Go(func() {
					_, err := a.Execute(e.ctx, "k", func(sum int) ([]client.Typed, error) { return []client.Typed{Added{sum + 1}}, nil })
					if err != nil {
						e.Error(err)
					}
				})
			}
		}
		running.Wait()
		sum, _, err := newSums(e.c, client.AggregateConfig{Topic: topic}).Load(e.ctx, "k")
		e.ok(err)
		e.equal(sum, 1<<40-1)
	})
}

func TestADecisionGivesUpAfterMaxAttempts(t *testing.T) {
	both(t, func(e *env) {
		topic, runs := e.topic("t", 1), 0
		a := newSums(e.c, client.AggregateConfig{Topic: topic, MaxAttempts: 3})
		_, err := a.Execute(e.ctx, "k", func(int) ([]client.Typed, error) {
			runs++
			e.addOnes(topic, 1)
			return []client.Typed{Added{100}}, nil
		})
		e.is(err, api.ErrConflict)
		a.loads(e, runs, 3)
	})
}

func TestACommandWithAnIdempotencyKeyRunsOnce(t *testing.T) {
	both(t, func(e *env) {
		a := newSums(e.c, client.AggregateConfig{Topic: e.topic("t", 1)})
		first := testkit.Must(a.ExecuteOnce(e.ctx, "k", e.name("command"), deciding[int](Added{1})))
		first.Replayed = true
		e.equal(testkit.Must(a.ExecuteOnce(e.ctx, "k", e.name("command"), deciding[int](Added{2}))), first)
		a.loads(e, 1, 1)
	})
}

func TestASnapshotHoldsNoEventOfAnUncommittedTransaction(t *testing.T) {
	both(t, func(e *env) {
		topic, undo := e.topic("t", 1), errors.New("undo")
		a := newSums(e.withFreshSnapshots(), client.AggregateConfig{Topic: topic})
		last := e.addOnes(topic, 40)
		e.is(errOf(e.c.Transact(e.ctx, func(tx *client.Tx) error {
			e.ok(tx.Append(topic, client.NewEvent("k", Added{100})))
			sum, version, err := a.In(tx).Load(e.ctx, "k")
			e.equal([]any{sum, version, err}, []any{140, last, nil})
			return undo
		})), undo)
		a.loads(e, 40, 0)
	})
}

func TestATransactionUsesNoSnapshotFromAfterItsFirstRead(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		a := newSums(e.c, client.AggregateConfig{Topic: topic})
		e.addOnes(topic, 1)
		testkit.Must(e.c.Transact(e.ctx, func(tx *client.Tx) error {
			testkit.Must(tx.Latest(e.ctx, topic, "k"))
			e.addOnes(topic, 40)
			a.loads(e, 41, 41)
			sum, _, err := a.In(tx).Load(e.ctx, "k")
			e.equal(sum, 1)
			return err
		}))
	})
}

func TestAHandlersDecisionIsCommittedWithItsRecord(t *testing.T) {
	both(t, func(e *env) {
		commands := e.topic("commands", 2)
		a := newSums(e.c, client.AggregateConfig{Topic: e.topic("t", 1)})
		e.fill(commands, 6, 6)
		route := client.Route(e.c, e.name("decide"), reading(commands), onAdded(func(ctx context.Context, ev added) error {
			_, err := a.Execute(ctx, "k", func(sum int) ([]client.Typed, error) { return []client.Typed{Added{sum + 1}}, nil })
			if err == nil && ev.Data.N == 3 && ev.Attempt == 1 {
				return errors.New("fail after deciding")
			}
			return err
		}))
		e.run(route)
		e.caughtUp(route)
		a.loads(e, 1<<6-1, 6)
	})
}

func TestAnAggregateRefusesWhatItCannotFold(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		a := newSums(e.c, client.AggregateConfig{Topic: topic})
		for _, event := range []client.Typed{Removed{1}, nil, (*Added)(nil)} {
			e.is(errOf(a.Execute(e.ctx, "k", deciding[int](Added{1}, event))), api.ErrInvalid)
		}
		e.is(errOf(a.Execute(e.ctx, "", deciding[int]())), api.ErrInvalid)
		a.loads(e, 0, 0)

		e.append(topic, api.Draft{Key: "k", Type: "unheard-of", Value: []byte("{}")})
		if _, _, err := a.Load(e.ctx, "k"); err == nil || !strings.Contains(err.Error(), `"unheard-of" has no fold`) {
			e.Fatalf("got %v", err)
		}

		table := testkit.Must(e.c.DeclareTopic(e.ctx, e.name("table"), api.TopicSettings{Kind: api.ReadModel})).Name
		e.is(errOf(newSums(e.withFreshSnapshots(), client.AggregateConfig{Topic: table}).Execute(e.ctx, "k", deciding[int]())), api.ErrWrongState)

		fold := client.Fold(func(*int, Added) {})
		for _, folds := range [][]client.Folder[int]{nil, {fold, fold}, {{}}} {
			e.is(errOf(client.NewAggregate(e.c, "a", client.AggregateConfig{Topic: topic}, folds...).Execute(e.ctx, "k", deciding[int]())), api.ErrInvalid)
		}
	})
}
