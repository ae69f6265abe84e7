package clitest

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
	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/cmd/logd/internal/cli/consumer"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// Session runs commands against one address.
type Session struct {
	T      *testing.T
	Addr   string
	Node   *plain.API
	Client *client.Client
}

// NewSession starts a node with a topic "orders" of two partitions.
func NewSession(t *testing.T, serveFlags ...string) *Session {
	s := &Session{T: t, Addr: Serve(t, serveFlags...)}
	s.Node = plain.New(t, s.Addr)
	s.Node.CreateTopic("orders", `{"partitions":2}`)
	s.Client = testkit.Must(client.Connect(client.Config{Addrs: []string{s.Addr}}))
	t.Cleanup(func() { _ = s.Client.Close() })
	return s
}

// UnusedAddr returns an address at which nothing listens.
func UnusedAddr(t *testing.T) string {
	addr, release, err := child.ReservePort()
	testkit.Check(t, err)
	t.Cleanup(func() { release() })
	return addr
}

// Args splits line into words, and adds the node's address and then more.
func (s *Session) Args(line string, more ...string) []string {
	return slices.Concat(strings.Fields(line), []string{"--addr", s.Addr}, more)
}

// Expect runs a command and returns its standard output. It checks the exit status, and
// that the two outputs contain all of want, with runs of white space taken as one space.
func (s *Session) Expect(status int, line string, want ...string) string {
	s.T.Helper()
	var stdout, stderr Buffer
	got := 0
	if err := cli.Run(s.T.Context(), s.Args(line), strings.NewReader("y\n"), &stdout, &stderr); err != nil {
		got = exit.Report(&stderr, err)
	}
	all := stdout.String() + stderr.String()
	spaced := strings.Join(strings.Fields(all), " ")
	if got != status || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(spaced, text) }) {
		s.T.Fatalf("logd %s: want status %d and %q, got status %d:\n%s", line, status, want, got, all)
	}
	return stdout.String()
}

// OK is [Session.Expect] for a command that succeeds.
func (s *Session) OK(line string, want ...string) string {
	s.T.Helper()
	return s.Expect(0, line, want...)
}

// WantPreviewOnly checks that a command stops after its preview, both with --dry-run and
// without --yes.
func (s *Session) WantPreviewOnly(line string, want ...string) {
	s.T.Helper()
	s.OK(line+" --dry-run --yes", want...)
	if out := s.Expect(exit.StatusFailed, line, append(want, "add --yes")...); out != "" {
		s.T.Errorf("logd %s printed %q", line, out)
	}
}

// Background is a command that runs beside the test.
type Background struct {
	Interrupt context.CancelFunc
	Wait      func() error
}

// Start runs a command until it ends, is interrupted, or the test ends.
func (s *Session) Start(stdin io.Reader, stdout, stderr io.Writer, args []string) Background {
	ctx, interrupt := context.WithCancel(s.T.Context())
	ended := make(chan error, 1)
	go func() { ended <- cli.Run(ctx, args, stdin, stdout, stderr) }()
	b := Background{interrupt, sync.OnceValue(func() error { return <-ended })}
	s.T.Cleanup(func() { _ = b.Wait() })
	return b
}

// Stop interrupts a command, which must then succeed.
func (s *Session) Stop(b Background) {
	s.T.Helper()
	b.Interrupt()
	testkit.Check(s.T, b.Wait())
}

// Report returns a consumer's report.
func (s *Session) Report(key string) api.Report {
	s.T.Helper()
	r, err := consumer.Find(s.Client, s.T.Context(), key)
	testkit.Check(s.T, err)
	return r
}

// WaitFor waits for a consumer to exist, and for its report to satisfy done.
func (s *Session) WaitFor(key string, done func(api.Report) bool) {
	s.T.Helper()
	var r api.Report
	var err error
	if !testkit.Poll(func() bool { r, err = consumer.Find(s.Client, s.T.Context(), key); return err == nil && done(r) }) {
		s.T.Fatalf("%s is still %+v, %v", key, r, err)
	}
}

// CaughtUp and Halted are conditions for [Session.WaitFor].
func CaughtUp(r api.Report) bool {
	return consumer.Pending(r) == 0 && (r.Queue == nil || r.Queue.InFlight+r.Queue.Waiting == 0)
}

func Halted(r api.Report) bool { return r.State == api.Halted }

// Buffer is output that a test reads while it is written.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Buffer) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Buffer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Await waits until the output contains text.
func (o *Buffer) Await(t *testing.T, text string) {
	t.Helper()
	if !testkit.Poll(func() bool { return strings.Contains(o.String(), text) }) {
		t.Fatalf("no %q in %q", text, o)
	}
}

// WantRecords checks the positions of the records that a command printed.
func WantRecords(t *testing.T, lines string, want ...api.Position) {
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

// ThreeOrders share a key, and so a partition.
const ThreeOrders = `[{"key":"k","value":"one"},{"key":"k","value":"bad"},{"key":"k","value":"three"}]`
