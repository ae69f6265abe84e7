package main

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// session is a node with a topic "orders" of two partitions, and a user at its command line.
type session struct {
	t      *testing.T
	addr   string
	node   *plain.API
	client *client.Client
}

func newSession(t *testing.T, serveFlags ...string) *session {
	s := &session{t: t, addr: serve(t, serveFlags...)}
	s.node = plain.New(t, s.addr)
	s.node.CreateTopic("orders", `{"partitions":2}`)
	var err error
	if s.client, err = client.Connect(client.Config{Addrs: []string{s.addr}}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.client.Close() })
	return s
}

// deadAddr returns an address at which nothing listens.
func deadAddr(t *testing.T) string {
	addr, release, err := child.ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { release() })
	return addr
}

// args splits line into words, and adds the node's address and then more.
func (s *session) args(line string, more ...string) []string {
	return slices.Concat(strings.Fields(line), []string{"--addr", s.addr}, more)
}

// expect runs a command, checks its exit status, and that stdout and stderr say all of
// says between them. It returns stdout.
func (s *session) expect(status int, line string, says ...string) string {
	s.t.Helper()
	var stdout, stderr transcript
	got := 0
	if err := run(s.t.Context(), s.args(line), strings.NewReader("y\n"), &stdout, &stderr); err != nil {
		got = complain(&stderr, err)
	}
	all := stdout.String() + stderr.String()
	spaced := strings.Join(strings.Fields(all), " ")
	if got != status || slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(spaced, text) }) {
		s.t.Fatalf("logd %s: want status %d and %q, got status %d:\n%s", line, status, says, got, all)
	}
	return stdout.String()
}

func (s *session) ok(line string, says ...string) string {
	s.t.Helper()
	return s.expect(0, line, says...)
}

// unconfirmed checks that a command gives its preview and stops, in both ways.
func (s *session) unconfirmed(line string, says ...string) {
	s.t.Helper()
	s.ok(line+" --dry-run --yes", says...)
	if out := s.expect(exitFailed, line, append(says, "add --yes")...); out != "" {
		s.t.Errorf("logd %s printed %q", line, out)
	}
}

// background is a command that runs beside the test.
type background struct {
	interrupt context.CancelFunc
	wait      func() error
}

func (s *session) start(stdin io.Reader, stdout, stderr io.Writer, args []string) background {
	ctx, interrupt := context.WithCancel(s.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, args, stdin, stdout, stderr) }()
	b := background{interrupt, sync.OnceValue(func() error { return <-ended })}
	s.t.Cleanup(func() { _ = b.wait() })
	return b
}

// stop interrupts a command, which must then succeed.
func (s *session) stop(b background) {
	s.t.Helper()
	b.interrupt()
	if err := b.wait(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *session) report(key string) api.Report {
	s.t.Helper()
	r, err := findConsumer(s.t.Context(), s.client, key)
	if err != nil {
		s.t.Fatal(err)
	}
	return r
}

// until waits for a consumer to exist, and for its report to satisfy done.
func (s *session) until(key string, done func(api.Report) bool) {
	s.t.Helper()
	var r api.Report
	var err error
	if !testkit.Poll(func() bool { r, err = findConsumer(s.t.Context(), s.client, key); return err == nil && done(r) }) {
		s.t.Fatalf("%s is still %+v, %v", key, r, err)
	}
}

func caughtUp(r api.Report) bool {
	return pending(r) == 0 && (r.Queue == nil || r.Queue.InFlight+r.Queue.Waiting == 0)
}

func halted(r api.Report) bool { return r.State == api.Halted }

// transcript is output that a test reads while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *transcript) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *transcript) await(t *testing.T, text string) {
	t.Helper()
	if !testkit.Poll(func() bool { return strings.Contains(o.String(), text) }) {
		t.Fatalf("no %q in %q", text, o)
	}
}

// wantRecords checks the positions of the records that a command printed.
func wantRecords(t *testing.T, lines string, want ...api.Position) {
	t.Helper()
	var got []api.Position
	for line := range strings.Lines(lines) {
		var r api.Record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		got = append(got, r.Position)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got positions %v, want %v", got, want)
	}
}

// threeOrders share a key, and so a partition.
const threeOrders = `[{"key":"k","value":"one"},{"key":"k","value":"bad"},{"key":"k","value":"three"}]`
