package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func TestARecordComesBackAsItWasWritten(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 8)
		when := time.Date(2026, 1, 5, 9, 59, 58, 7, time.UTC)
		drafts := []api.Draft{
			{Key: "Zürich", Type: "a", Tags: []string{"x", "y"}, Headers: map[string]string{"h": "1"}, EventTime: when, Value: []byte(`{ "n": 9007199254740993 }`), JSON: true},
			{Key: "a/../#%2F \x00", Value: []byte{0, 255}},
			{Partition: new(5), Value: []byte{}},
			{Key: "ci", Tombstone: true},
		}
		last := e.append(topic, drafts...)
		e.equal(drafts[0].Topic, "")
		got := testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: topic})))
		e.equal(positions(got), run(last-3, 4))
		for i, d := range drafts {
			r := got[i]
			e.equal(api.Draft{
				Key: r.Key, Type: r.Type, Tags: r.Tags, Headers: r.Headers, EventTime: r.EventTime,
				Partition: d.Partition, Value: r.Value, JSON: r.JSON, Tombstone: r.Tombstone,
			}, d)
		}
		e.equal([]int{got[0].Partition, got[2].Partition, got[3].Partition}, []int{1, 5, 2})
		e.equal(testkit.Must(e.c.Record(e.ctx, topic, last-2)), got[1])
		e.equal(testkit.Must(e.c.Latest(e.ctx, topic, drafts[1].Key)), got[1])
		e.is(errOf(e.c.Latest(e.ctx, topic, "ci")), api.ErrKeyNotFound)
	})
}

func TestTopicsAreDeclaredListedAndDeleted(t *testing.T) {
	both(t, func(e *env) {
		name := e.topic("t", 3)
		e.fill(name, 5, 5)
		again := testkit.Must(e.c.DeclareTopic(e.ctx, name, api.TopicSettings{}))
		e.equal([]int64{int64(again.Partitions), again.Records}, []int64{3, 5})
		listed := 0
		for _, topic := range testkit.Must(e.c.Topics(e.ctx)) {
			if topic.Name == name {
				listed++
			}
		}
		e.equal(listed, 1)
		e.ok(e.c.DeleteTopic(e.ctx, name))
		e.is(errOf(e.c.Topic(e.ctx, name)), api.ErrTopicNotFound)
		e.is(errOf(e.c.Append(e.ctx, name, api.Draft{})), api.ErrTopicNotFound)
	})
}

func TestACommitHappensWholeOrNotAtAll(t *testing.T) {
	both(t, func(e *env) {
		a, b := e.topic("a", 1), e.topic("b", 1)
		taken := e.append(a, api.Draft{Key: "k"})
		commit := api.Commit{Records: []api.Draft{{Topic: a}, {Topic: b}}, Conditions: []api.Condition{{Topic: a, Key: "k"}}}
		refusal, _ := errors.AsType[*api.Error](errOf(e.c.Commit(e.ctx, commit)))
		e.equal([]any{refusal.Code, refusal.Position}, []any{api.ErrConflict, taken})
		e.equal(testkit.Must(e.c.Topic(e.ctx, b)).Records, int64(0))

		commit.Conditions[0].After, commit.IdempotencyKey = taken, e.name("key")
		first := testkit.Must(e.c.Commit(e.ctx, commit))
		e.equal(first.Last, first.First+1)
		first.Replayed = true
		e.equal(testkit.Must(e.c.Commit(e.ctx, commit)), first)
		commit.Records = commit.Records[:1]
		e.is(errOf(e.c.Commit(e.ctx, commit)), api.ErrIdempotencyMismatch)
	})
}

type notANumber struct{ F float64 }

func (notANumber) EventType() string { return "nan" }

func TestBadWritesAreRefusedByName(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		for want, draft := range map[string]api.Draft{
			"notANumber cannot be stored as JSON": client.NewEvent("k", notANumber{math.NaN()}),
			"over the limit":                      {Value: make([]byte, api.MaxValueBytes+1)},
			"use Commit":                          {Topic: "other"},
			"partition":                           {Partition: new(1)},
		} {
			if _, err := e.c.Append(e.ctx, topic, api.Draft{}, draft); api.CodeOf(err) == "" || !strings.Contains(err.Error(), want) {
				e.Errorf("got %v, want a refusal with %q", err, want)
			}
		}
		e.is(errOf(e.c.Append(e.ctx, topic)), api.ErrInvalid)
		e.equal(testkit.Must(e.c.Topic(e.ctx, topic)).Records, int64(0))
	})
}

func commitsIn(req wire.Request) (n int) {
	if batch, ok := req.In.(*encoded.Batch); ok {
		_ = batch.Each(func(*encoded.ParsedCommit) error { n++; return nil })
	}
	return n
}

func TestConcurrentAppendsShareRequestsAndNotFates(t *testing.T) {
	both(t, func(e *env) {
		const writers = 200
		topic := e.topic("t", 4)
		var requests atomic.Int64
		var started sync.WaitGroup
		started.Add(writers)
		c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
			if commitsIn(req) > 0 {
				requests.Add(1)
				started.Wait()
			}
			return send()
		})
		errs, at := make([]error, writers), make([]api.Position, writers)
		var done sync.WaitGroup
		for i := range writers {
			done.Go(func() {
				ctx, cancel := context.WithCancel(e.ctx)
				defer cancel()
				to, draft := topic, api.Draft{Key: fmt.Sprint(i)}
				switch i % 10 {
				case 1:
					to = e.name("missing")
				case 2:
					draft.JSON = true
				case 3:
					go cancel()
				}
				started.Done()
				at[i], errs[i] = c.Append(ctx, to, draft)
			})
		}
		done.Wait()
		stored := map[string]api.Position{}
		for _, r := range testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: topic}))) {
			e.equal(stored[r.Key], api.Position(0))
			stored[r.Key] = r.Position
		}
		for i, err := range errs {
			switch {
			case i%10 == 1:
				e.is(err, api.ErrTopicNotFound)
			case i%10 == 2:
				e.is(err, api.ErrInvalid)
			case i%10 == 3 && err != nil:
				e.is(err, context.Canceled)
			default:
				e.ok(err)
			}
			if !errors.Is(err, api.ErrOutcomeUnknown) {
				e.equal(stored[fmt.Sprint(i)], at[i])
			}
		}
		if n := requests.Load(); n > writers/2 {
			e.Errorf("%d appends took %d requests", writers, n)
		}
	})
}

// appendTogether makes n appends at once, most of them in shared requests, which
// go through intercept. Each must be stored once, or else at most once if it may
// fail as outcome_unknown.
func (e *env) appendTogether(n int, mayBeUnknown bool, intercept func(req wire.Request, send func() (any, error)) (any, error)) {
	e.Helper()
	topic := e.topic("t", 1)
	var started, done sync.WaitGroup
	started.Add(n)
	var shared atomic.Bool
	c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
		if started.Wait(); commitsIn(req) < 2 {
			return send()
		}
		shared.Store(true)
		return intercept(req, send)
	})
	for i := range n {
		done.Go(func() {
			started.Done()
			if _, err := c.Append(e.ctx, topic, api.Draft{Key: fmt.Sprint(i)}); err != nil && (!mayBeUnknown || !errors.Is(err, api.ErrOutcomeUnknown)) {
				e.Error(err)
			}
		})
	}
	done.Wait()
	records, keys := testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: topic}))), map[string]bool{}
	for _, r := range records {
		keys[r.Key] = true
	}
	e.equal([]any{shared.Load(), len(records), len(keys)}, []any{true, n, n})
}

func TestACommitThatOthersCrowdOutOfARequestIsSentAgain(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	e.appendTogether(50, false, func(req wire.Request, _ func() (any, error)) (any, error) {
		// Only the first commit of each request gets through.
		var out encoded.Outcomes
		err := req.In.(*encoded.Batch).Each(func(c *encoded.ParsedCommit) (err error) {
			var o encoded.Outcome
			if len(out.Outcomes) > 0 {
				o.Error = api.ErrOverloaded.Errorf("crowded out")
			} else {
				var f encoded.Fields
				c.Records[0].Body.Parse(&f)
				o.Last, err = e.c.Append(e.ctx, c.Records[0].Topic, api.Draft{Key: string(f.Key)})
			}
			out.Outcomes = append(out.Outcomes, o)
			return err
		})
		return &out, err
	})
}

func TestCommitsWithSlowConditionsHoldUpNoOtherOfTheirClient(t *testing.T) {
	t.Parallel()
	const slow = 20
	e := newEnv(t, embedded())
	topic := e.topic("t", 1)
	e.ok(errOf(e.c.Append(e.ctx, topic, slices.Repeat([]api.Draft{{Key: "k"}, {Type: "rare"}}, 5000)...))) // Alternating, so neither index helps.

	var alone, done sync.WaitGroup
	alone.Add(slow)
	var sentAlone sync.Map
	release := make(chan struct{})
	c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
		if s := testkit.Must(req.In.(*encoded.Batch).Inspect()); s.Commits == 1 && s.HasConditions {
			if _, again := sentAlone.LoadOrStore(&req.In.(*encoded.Batch).Data[0], nil); !again { // A busy node makes it retry.
				alone.Done()
			}
			<-release
		}
		return send()
	})
	for range slow {
		done.Go(func() {
			e.ok(errOf(c.Commit(e.ctx, api.Commit{
				Records:    []api.Draft{{Topic: topic, Key: "j"}},
				Conditions: []api.Condition{{Topic: topic, Key: "k", Types: []string{"rare"}}},
			})))
		})
	}
	alone.Wait()
	e.ok(errOf(c.Append(e.ctx, topic, api.Draft{Key: "quick"})))
	close(release)
	done.Wait()
}

func TestASharedRequestThatMayHaveHappenedIsNotSplitAndSentAgain(t *testing.T) {
	t.Parallel()
	var attempts sync.Map
	newEnv(t, embedded()).appendTogether(50, true, func(req wire.Request, send func() (any, error)) (any, error) {
		if _, again := attempts.LoadOrStore(req.ID.ID, nil); again {
			return nil, api.ErrTooLarge.Errorf("for this node")
		}
		return nil, errors.Join(errOf(send()), errBoom)
	})
}

func TestASharedRequestThatAFullDiskRefusesIsNotSplit(t *testing.T) {
	t.Parallel()
	const writers = 50
	e := newEnv(t, embedded())
	var started, done sync.WaitGroup
	started.Add(writers)
	var sent atomic.Int32
	c := e.through(func(_ context.Context, req wire.Request, _ func() (any, error)) (any, error) {
		started.Wait()
		sent.Add(int32(commitsIn(req)))
		return nil, api.ErrDiskFull.Errorf("for all of them")
	})
	for range writers {
		done.Go(func() {
			started.Done()
			if _, err := c.Append(e.ctx, "t", api.Draft{}); !errors.Is(err, api.ErrDiskFull) {
				e.Error(err)
			}
		})
	}
	done.Wait()
	e.equal(sent.Load(), int32(writers))
}

// Case: the reply to one commit is dropped.
func TestALostReplyIsHarmless(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 2)
		var attempts sync.Map
		c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
			out, err := send()
			if _, again := attempts.LoadOrStore(req.ID.ID, nil); !again && req.Op.Retry == wire.RetryOnce {
				return nil, errors.New("connection reset")
			}
			return out, err
		})
		fresh := api.Commit{Records: []api.Draft{client.NewEvent("k0", Added{})}, Conditions: []api.Condition{{Topic: topic, Key: "k0"}}}
		fresh.Records[0].Topic = topic
		first := testkit.Must(c.Commit(e.ctx, fresh))
		e.is(errOf(c.Commit(e.ctx, fresh)), api.ErrConflict)
		e.equal(positions(testkit.Must(collect(c.Read(e.ctx, client.Query{Topic: topic})))), run(first.First, 1))

		var seen trail
		count, table := e.counter(c, reading(topic), seen.add)
		e.run(count)
		for range 3 {
			e.fill(topic, 10, 2)
			e.caughtUp(count)
		}
		e.equal(rows(e, table), map[string]int{"k0": 16, "k1": 15})
		e.equal(len(seen.list()), 31)
	})
}

func TestAFailureIsEitherDidNotHappenOrUnknown(t *testing.T) {
	t.Parallel()
	late := &api.Error{Code: api.ErrUnavailable, Now: time.Now()}
	for name, test := range map[string]struct {
		replies []error // context.Canceled cancels the call; nil lets an attempt through
		want    api.Code
	}{
		"refused":                    {[]error{api.ErrDiskFull.Errorf("")}, api.ErrDiskFull},
		"busy, then fine":            {[]error{api.ErrOverloaded.Errorf(""), api.ErrUnavailable.Errorf(""), nil}, ""},
		"unknown, then fine":         {[]error{errBoom, nil}, ""},
		"unknown, then too large":    {[]error{errBoom, api.ErrTooLarge.Errorf("")}, api.ErrOutcomeUnknown},
		"unknown, then invalid":      {[]error{errBoom, api.ErrInvalid.Errorf("")}, api.ErrOutcomeUnknown},
		"unknown, then a full disk":  {[]error{errBoom, api.ErrUnavailable.Errorf(""), api.ErrDiskFull.Errorf("")}, api.ErrOutcomeUnknown},
		"unknown, then forbidden":    {[]error{errBoom, api.ErrForbidden.Errorf("")}, api.ErrOutcomeUnknown},
		"unknown, then too late":     {[]error{errBoom, late}, api.ErrOutcomeUnknown},
		"too late by a clock's skew": {[]error{late, nil}, ""},
		"cancelled in flight":        {[]error{context.Canceled}, api.ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, embedded())
			ctx, cancel := context.WithCancel(e.ctx)
			defer cancel()
			var onces []wire.RequestID
			c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
				onces = append(onces, req.ID)
				switch err := test.replies[len(onces)-1]; {
				case errors.Is(err, context.Canceled):
					cancel()
					fallthrough
				case err != nil:
					return nil, err
				}
				return send()
			})
			_, err := c.Append(ctx, e.topic("t", 1), api.Draft{})
			e.equal(api.CodeOf(err), test.want)
			e.equal(len(onces), len(test.replies))
			e.equal(onces[0] == onces[len(onces)-1], !errors.Is(test.replies[0], late))
			if test.want == api.ErrOutcomeUnknown && (errors.Is(err, api.ErrDiskFull) || errors.Is(err, api.ErrUnavailable)) {
				e.Errorf("%v also says that it did not happen", err)
			}
		})
	}
}

func TestACodeOfALaterVersionDoesNotSettleAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	const code api.Code = "over_quota"
	var attempts atomic.Int32
	c := e.through(func(context.Context, wire.Request, func() (any, error)) (any, error) {
		if attempts.Add(1) == 1 {
			return nil, errBoom
		}
		return nil, errors.Join(code.Errorf("for this node"), wire.ErrNewerCode)
	})
	e.is(c.DeleteTopic(e.ctx, "t"), api.ErrOutcomeUnknown)
	e.is(c.DeleteTopic(e.ctx, "t"), code)
}

func TestAClosedClientRefusesCalls(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		c := e.through(func(_ context.Context, _ wire.Request, send func() (any, error)) (any, error) { return send() })
		count, _ := e.counter(c, reading(topic), nil)
		ran := make(chan error, 1)
		go func() { ran <- client.Run(e.ctx, count) }()
		e.ok(count.Wait(e.ctx, e.fill(topic, 1, 1)))
		e.ok(c.Close())
		e.is(receive(e, ran), api.ErrUnavailable)
		e.is(errOf(c.Append(e.ctx, topic, api.Draft{})), api.ErrUnavailable)
	})
}

func TestConnectRefusesBadSettings(t *testing.T) {
	for want, cfg := range map[string]client.Config{
		"neither host:port": {Addrs: []string{"localhost"}},
		"on its own":        {Addrs: []string{"127.0.0.1:1,127.0.0.1:2"}},
		"not a node's":      {Addrs: []string{"ftp://127.0.0.1:1"}},
		"set Token":         {Addrs: []string{"http://me:secret@127.0.0.1:1"}},
		"use https":         {Addrs: []string{"http://127.0.0.1:1"}, TLS: new(tls.Config)},
		"token alone":       {Token: "Bearer secret"},
		"negative":          {RetryTimeout: -1},
	} {
		_, err := client.Connect(cfg)
		if !errors.Is(err, api.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want a refusal with %q and no secret", err, want)
		}
	}
}
