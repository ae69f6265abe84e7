package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// The suite runs each test against one embedded node and one cluster, which all
// tests share. Each works under names of its own.
var (
	suite    = new(suiteTB)
	embedded = sync.OnceValue(func() *client.Client { return logdtest.New(suite) })
	cluster  = sync.OnceValue(func() *logdtest.Cluster { return logdtest.NewCluster(suite) })
	serial   atomic.Int64
)

func TestMain(m *testing.M) {
	if addr := os.Getenv(crashAddrEnv); addr != "" {
		runCrashingConsumer(addr)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	code := m.Run()
	for _, cleanup := range slices.Backward(suite.cleanups) {
		cleanup()
	}
	os.Exit(code)
}

// suiteTB is a test that lasts as long as the process.
type suiteTB struct {
	testing.TB
	mu       sync.Mutex
	cleanups []func()
}

func (s *suiteTB) Helper() {}
func (s *suiteTB) Output() io.Writer {
	if testing.Verbose() {
		return os.Stderr
	}
	return io.Discard
}
func (s *suiteTB) Errorf(format string, args ...any) { s.Fatalf(format, args...) }
func (s *suiteTB) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (s *suiteTB) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

func (s *suiteTB) TempDir() string {
	dir, err := os.MkdirTemp("", "logd-client")
	if err != nil {
		log.Fatal(err)
	}
	s.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// env is one test's view of a node or cluster.
type env struct {
	*testing.T
	ctx context.Context
	c   *client.Client
	id  int64
}

func newEnv(t *testing.T, c *client.Client) *env {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	return &env{T: t, ctx: ctx, c: c, id: serial.Add(1)}
}

// both runs a test embedded and over HTTP.
func both(t *testing.T, test func(e *env)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(newEnv(t, embedded())) })
	t.Run("cluster", func(t *testing.T) { test(newEnv(t, cluster().Client())) })
}

func (e *env) name(base string) string { return fmt.Sprintf("%s.%d", base, e.id) }

func (e *env) topic(base string, partitions int) string {
	e.Helper()
	return testkit.Must(e.c.DeclareTopic(e.ctx, e.name(base), api.TopicSettings{Partitions: partitions})).Name
}

func (e *env) append(topic string, records ...api.Draft) api.Position {
	e.Helper()
	last, err := e.c.Append(e.ctx, topic, records...)
	e.ok(err)
	return last
}

// fill appends n records that count from 0, over the keys k0 and up, and returns
// the position of the first.
func (e *env) fill(topic string, n, keys int) api.Position {
	e.Helper()
	records := make([]api.Draft, n)
	for i := range records {
		records[i] = client.NewEvent(fmt.Sprint("k", i%keys), Added{i})
	}
	return e.append(topic, records...) - api.Position(n) + 1
}

// run runs consumers until the test ends or stop is called.
func (e *env) run(consumers ...*client.Consumer) (stop func()) {
	e.Helper()
	for _, c := range consumers {
		if err := c.Declare(e.ctx); !errors.Is(err, api.ErrSuperseded) {
			e.ok(err)
		}
	}
	ctx, cancel := context.WithCancel(e.ctx)
	done := make(chan error, 1)
	go func() { done <- client.Run(ctx, consumers...) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			e.Errorf("Run: %v", err)
		}
	})
	e.Cleanup(stop)
	return stop
}

// caughtUp waits until a consumer has applied all that has been appended.
func (e *env) caughtUp(c *client.Consumer) {
	e.Helper()
	e.ok(c.Wait(e.ctx, testkit.Must(e.c.Head(e.ctx))))
}

// until returns the first of a consumer's reports that satisfies ok.
func (e *env) until(c *client.Consumer, ok func(api.Report) bool) api.Report {
	e.Helper()
	for tries := 0; ; tries++ {
		report := testkit.Must(c.Report(e.ctx))
		if ok(report) {
			return report
		}
		if !rpc.Sleep(e.ctx, rpc.Backoff(time.Millisecond, 20*time.Millisecond, tries)) {
			e.Fatalf("the report never came to be as expected: %+v", report)
		}
	}
}

func (e *env) reaches(c *client.Consumer, state api.State) api.Report {
	e.Helper()
	return e.until(c, func(r api.Report) bool { return r.State == state })
}

// spread waits until each of so many instances owns partitions, and all are owned.
func (e *env) spread(c *client.Consumer, instances int) api.Report {
	e.Helper()
	return e.until(c, func(r api.Report) bool {
		owned, total := map[string]int{}, 0
		for _, topic := range r.Topics {
			for _, p := range topic.Partitions {
				if total++; p.State != api.Owned {
					return false
				}
				owned[p.Instance]++
			}
		}
		for _, n := range owned {
			if n < total/instances {
				return false
			}
		}
		return len(owned) == instances
	})
}

// through returns a client whose every attempt goes through intercept.
func (e *env) through(intercept func(ctx context.Context, req wire.Request, send func() (any, error)) (any, error)) *client.Client {
	conn := (*rpc.Conn)(e.c).Through(func(b wire.Backend) wire.Backend { return intercepted{b, intercept} })
	e.Cleanup(conn.Close)
	return (*client.Client)(conn)
}

type intercepted struct {
	wire.Backend
	intercept func(context.Context, wire.Request, func() (any, error)) (any, error)
}

func (i intercepted) Call(ctx context.Context, req wire.Request) (any, error) {
	return i.intercept(ctx, req, func() (any, error) { return i.Backend.Call(ctx, req) })
}

func (e *env) ok(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e *env) is(err, want error) {
	e.Helper()
	if !errors.Is(err, want) {
		e.Fatalf("got error %v, want %v", err, want)
	}
}

func (e *env) equal(got, want any) {
	e.Helper()
	if !reflect.DeepEqual(got, want) {
		e.Fatalf("got  %.2000s\nwant %.2000s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func receive[T any](e *env, c <-chan T) T {
	e.Helper()
	select {
	case v := <-c:
		return v
	case <-e.ctx.Done():
		e.Fatal("nothing came")
		panic("unreachable")
	}
}

func errOf[T any](_ T, err error) error { return err }

func collect[T any](seq iter.Seq2[T, error]) (items []T, err error) {
	for item, err := range seq {
		if err != nil {
			return items, err
		}
		items = append(items, item)
	}
	return items, nil
}

func positions(records []api.Record) []api.Position {
	var list []api.Position
	for _, r := range records {
		list = append(list, r.Position)
	}
	return list
}

// run returns n positions from first on.
func run(first api.Position, n int) []api.Position {
	list := make([]api.Position, n)
	for i := range list {
		list[i] = first + api.Position(i)
	}
	return list
}

func rows[T any](e *env, table *client.Table[T]) map[string]T {
	e.Helper()
	all := map[string]T{}
	for row, err := range table.List(e.ctx, "") {
		e.ok(err)
		all[row.Key] = row.Value
	}
	return all
}

// Added is the tests' event.
type Added struct{ N int }

func (Added) EventType() string { return "added" }

type (
	added   = client.Event[Added]
	handler = client.Handler[*client.Tx]
)

// reading is the configuration of a consumer that retries without delay.
func reading(topics ...string) client.ConsumerConfig {
	return client.ConsumerConfig{
		Topics: topics, Start: api.Earliest(), MaxAttempts: 3, LeaseTTL: time.Minute,
		Backoff: api.Backoff{Initial: time.Millisecond, Max: 5 * time.Millisecond},
	}
}

// onAdded is a handler that does not use its transaction.
func onAdded(handle func(context.Context, added) error) handler {
	return client.On(func(ctx context.Context, _ *client.Tx, ev added) error { return handle(ctx, ev) })
}

// counting adds one to the record's key, after before, if given, has agreed.
func counting(table *client.Table[int], before func(context.Context, added) error) handler {
	return client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
		if before != nil {
			if err := before(ctx, ev); err != nil {
				return err
			}
		}
		return table.In(tx).Update(ctx, ev.Key, func(n int) int { return n + 1 })
	})
}

// counter is a projection that counts a topic's records by key.
func (e *env) counter(c *client.Client, cfg client.ConsumerConfig, before func(context.Context, added) error) (*client.Consumer, *client.Table[int]) {
	table := client.NewTable[int](c, e.name("counts"))
	return client.Project(c, e.name("count"), client.Tables(table), cfg, counting(table, before)), table
}

// trail lists the positions that handlers have seen.
type trail struct {
	mu   sync.Mutex
	seen []api.Position
}

func (t *trail) add(_ context.Context, ev added) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen = append(t.seen, ev.Position)
	return nil
}

func (t *trail) list() []api.Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.seen)
}

func (t *trail) sorted() []api.Position { return slices.Sorted(slices.Values(t.list())) }

// gate holds the first goroutine that comes to it until it is opened.
type gate struct {
	taken           atomic.Bool
	reached, opened chan struct{}
	open            func()
}

func (e *env) gate() *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(e.Context(), g.open)
	return g
}

func (g *gate) pass() {
	if !g.taken.Swap(true) {
		close(g.reached)
		<-g.opened
	}
}

// at returns a step that holds the record numbered n at the gate.
func (g *gate) at(n int) func(context.Context, added) error {
	return func(_ context.Context, ev added) error {
		if ev.Data.N == n {
			g.pass()
		}
		return nil
	}
}

var errBoom = errors.New("boom")
