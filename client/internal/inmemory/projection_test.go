package inmemory_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/inmemory"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

var errBoom = errors.New("boom")

// list is a State that lists the positions that it is given. It adds each one before it
// calls handle, so a failure leaves a partial change.
type list struct {
	t      *testing.T
	handle func(context.Context, runner.Record) error
	// wholePages makes it act as a page handler, which cannot say which record failed.
	wholePages bool

	inUse            sync.Mutex
	mu               sync.Mutex
	visible, working *[]api.Position
}

// use fails the test if another method that must not run concurrently is running.
func (l *list) use() (done func()) {
	if !l.inUse.TryLock() {
		l.t.Error("the state is used by two goroutines at once")
		l.inUse.Lock()
	}
	return l.inUse.Unlock
}

func (l *list) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *list) Apply(ctx context.Context, records []runner.Record, next func(int) bool) (int, *runner.HandlerError) {
	defer l.use()()
	for i, r := range records {
		if !l.wholePages && !next(i) {
			return i, nil
		}
		l.change(func() { *l.working = append(*l.working, r.Position) })
		if err := l.handle(ctx, r); err != nil {
			l.change(func() { *l.working = nil })
			if l.wholePages {
				return 0, &runner.HandlerError{Err: err, Located: len(records) == 1}
			}
			return i, &runner.HandlerError{Err: err, Located: true}
		}
	}
	return len(records), nil
}

func (l *list) Discard()        { defer l.use()(); l.change(func() { *l.working = nil }) }
func (l *list) StartHidden()    { defer l.use()(); l.change(func() { l.working = new([]api.Position) }) }
func (l *list) Switch()         { defer l.use()(); l.change(func() { l.visible = l.working }) }
func (l *list) UnblockReaders() {}
func (l *list) Count() *int64   { return nil }

// fixture is a projection of the topics "a" and "b" into a list.
type fixture struct {
	*inmemory.Projection
	t     *testing.T
	c     *client.Client
	state *list
	// appended has the position of every record in the two topics.
	appended []api.Position
}

func newFixture(t *testing.T, s api.ConsumerSettings, pageSize int, handle func(context.Context, runner.Record) error) *fixture {
	t.Parallel()
	c := logdtest.New(t, "a", "b", "other")
	state := &list{t: t, handle: handle, visible: new([]api.Position)}
	state.working = state.visible
	s.Topics, s.Backoff = []string{"a", "b"}, api.Backoff{Initial: time.Millisecond, Max: time.Millisecond}
	return &fixture{t: t, c: c, state: state, Projection: inmemory.New(runner.Config{
		Conn: (*rpc.Conn)(c), Log: slog.New(slog.DiscardHandler),
		Declaration: &wire.DeclareRequest{ConsumerKey: api.ConsumerKey{Type: api.Projection, Name: "view"}, ConsumerSettings: s, Handlers: &wire.Handlers{All: true}},
		PageTimeout: time.Minute, DrainTimeout: time.Minute, PageSize: pageSize, Concurrency: 4,
	}, state)}
}

func (f *fixture) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f.Run(ctx, runner.NewIdentity()) }()
	stop = sync.OnceFunc(func() {
		cancel()
		testkit.Check(f.t, testkit.Receive(f.t, done))
	})
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) append(topic string, n int) {
	last := testkit.Must(f.c.Append(f.t.Context(), topic, make([]api.Draft, n)...))
	for p := last - api.Position(n) + 1; p <= last && topic != "other"; p++ {
		f.appended = append(f.appended, p)
	}
}

func (f *fixture) report() *api.Report {
	return testkit.Must(wire.GetConsumer.Call(f.t.Context(), f, new(api.ConsumerKey)))
}

func (f *fixture) wait() error {
	ctx, cancel := context.WithTimeout(f.t.Context(), testkit.Patience)
	defer cancel()
	_, err := wire.Wait.Call(ctx, f, &wire.WaitRequest{Position: &f.appended[len(f.appended)-1]})
	return err
}

// wantVisible waits for every appended record, and checks the list.
func (f *fixture) wantVisible(want []api.Position) {
	f.t.Helper()
	testkit.Check(f.t, f.wait())
	var got []api.Position
	f.state.change(func() { got = slices.Clone(*f.state.visible) })
	if !slices.Equal(got, want) {
		f.t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func TestTheStateIsExactThroughFailuresPausesRebuildsAndRestarts(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			isPoison := func(p api.Position) bool { return p%29 == 0 }
			failedOnce := map[api.Position]bool{}
			f := newFixture(t, api.ConsumerSettings{MaxAttempts: 2, OnPoison: api.PolicySkip}, 1+rng.IntN(20), func(_ context.Context, r runner.Record) error {
				if isPoison(r.Position) {
					return errBoom
				}
				if r.Position%11 == 0 && !failedOnce[r.Position] {
					failedOnce[r.Position] = true
					return errBoom
				}
				return nil
			})
			f.state.wholePages = seed%2 == 1
			ctx, stop := t.Context(), f.start()
			check := func() {
				testkit.Eventually(t, "no rebuild or repair is running", func() bool { return f.report().State == api.Running })
				f.wantVisible(slices.DeleteFunc(slices.Clone(f.appended), isPoison))
			}
			f.append("a", 1)
			for range 60 {
				f.append([]string{"a", "b", "other"}[rng.IntN(3)], 1+rng.IntN(12))
				switch rng.IntN(8) {
				case 0:
					testkit.Must(wire.Pause.Call(ctx, f, &wire.PauseRequest{Wait: testkit.Patience}))
					testkit.Must(wire.Resume.Call(ctx, f, new(api.ConsumerKey)))
				case 1:
					testkit.Must(wire.Rebuild.Call(ctx, f, &wire.RebuildRequest{}))
				case 2:
					stop()
					stop = f.start()
				case 3:
					check()
				}
			}
			check()
		})
	}
}

func TestFailuresAreCountedAsTheClusterCountsThem(t *testing.T) {
	attempts := make(chan int, 10)
	f := newFixture(t, api.ConsumerSettings{MaxAttempts: 2}, 10, func(_ context.Context, r runner.Record) error {
		if attempts <- r.Attempt; r.Attempt%2 == 1 {
			return &runner.Transient{Err: errBoom}
		}
		return errBoom
	})
	f.append("b", 1)
	f.start()
	testkit.WantText(t, f.wait(), "resume-past-poison", "boom")
	if halt := f.report().Halt; len(attempts) != 4 || halt.Topic != "b" || halt.Position != f.appended[0] {
		t.Fatalf("it halted with %+v after %d attempts", halt, len(attempts))
	}
	for want := 1; want <= 4; want++ {
		if got := <-attempts; got != want {
			t.Fatalf("attempt %d was numbered %d", want, got)
		}
	}
}

func TestAResetEndsThePageAtItsNextRecordWithoutCancellingTheHandler(t *testing.T) {
	reached, release := make(chan struct{}, 10), make(chan struct{})
	f := newFixture(t, api.ConsumerSettings{MaxAttempts: 1}, 10, func(ctx context.Context, _ runner.Record) error {
		reached <- struct{}{}
		<-release
		return ctx.Err()
	})
	f.append("a", 3)
	f.start()
	testkit.Receive(t, reached)
	f.append("a", 2)
	testkit.Must(wire.Reset.Call(t.Context(), f, &wire.ResetRequest{Reset: api.Reset{To: api.From(f.appended[4])}}))
	close(release)
	f.wantVisible([]api.Position{f.appended[0], f.appended[4]})
	if got := f.report().Undelivered.Reset; got != 3 {
		t.Fatalf("%d records count as passed over, not 3", got)
	}
}

func TestAResetThatARunningPageHasOvertakenLosesNoRecord(t *testing.T) {
	reached, release := make(chan struct{}, 10), make(chan struct{})
	f := newFixture(t, api.ConsumerSettings{}, 10, func(context.Context, runner.Record) error {
		reached <- struct{}{}
		<-release
		return nil
	})
	f.append("a", 5)
	reset := api.Reset{To: api.From(f.appended[1]), DryRun: true}
	preview := testkit.Must(wire.Reset.Call(t.Context(), f, &wire.ResetRequest{Reset: reset}))
	f.start()
	testkit.Receive(t, reached)

	reset.DryRun, reset.Preview = false, preview.Reset.Preview
	report := testkit.Must(wire.Reset.Call(t.Context(), f, &wire.ResetRequest{Reset: reset}))
	close(release)
	if report.Undelivered.Reset != 0 {
		t.Fatalf("the reset passed over %d records", report.Undelivered.Reset)
	}
	f.wantVisible(f.appended)
}

func TestPagesAtTheLimitsOfAReplyAreAllApplied(t *testing.T) {
	if testing.Short() {
		t.Skip("it appends 15,000 records and 10 MiB")
	}
	f := newFixture(t, api.ConsumerSettings{}, api.MaxPageRecords, func(context.Context, runner.Record) error { return nil })
	for range 3 {
		f.append("a", api.MaxPageRecords/2)
	}
	for range 12 {
		f.appended = append(f.appended, testkit.Must(f.c.Append(t.Context(), "b", api.Draft{Value: make([]byte, 900<<10)})))
	}
	f.start()
	f.wantVisible(f.appended)
}

func TestRunRefusesASecondInstanceAndEndsWithItsClient(t *testing.T) {
	f := newFixture(t, api.ConsumerSettings{}, 10, func(context.Context, runner.Record) error { return nil })
	f.Conn = f.Conn.Through(func(b wire.Backend) wire.Backend { return b })
	f.append("a", 1)
	done := make(chan error, 1)
	go func() { done <- f.Run(t.Context(), runner.NewIdentity()) }()
	f.wantVisible(f.appended)
	testkit.WantCode(t, f.Run(t.Context(), runner.NewIdentity()), api.ErrWrongState)

	testkit.Must(wire.Pause.Call(t.Context(), f, &wire.PauseRequest{}))
	f.Conn.Close()
	testkit.WantText(t, testkit.Receive(t, done), "closed")
}
