package operations

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

const repository = "../.."

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		serveWithFaults(os.Args[2:])
	}
	if flag.Parse(); !testing.Short() { // The work is all in other processes.
		proctest.Main(m)
	}
}

func readFile(path string) string { return string(testkit.Must(os.ReadFile(path))) }

func needPrograms(t *testing.T, names ...string) {
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			testkit.Missing(t, name+", which .ci/ops-tools.sh installs")
		}
	}
}

// run runs logd, which must exit with a status and say something, and returns its output.
func run(t *testing.T, status int, says string, args ...string) string {
	t.Helper()
	cmd := testkit.Must(proctest.Command(args...))
	output, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status || !strings.Contains(string(output), says) {
		t.Fatalf("logd %s: want status %d and %q, got %d:\n%s", strings.Join(args, " "), status, says, got, output)
	}
	return string(output)
}

func connect(t *testing.T, cfg client.Config) *client.Client {
	cfg.Logger, cfg.RetryTimeout = quiet, time.Minute
	c, err := client.Connect(cfg)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// cluster is nodes without tokens, a client of them all, and a topic "t".
type cluster struct {
	*proctest.Cluster
	*client.Client
	t *testing.T
}

func startCluster(t *testing.T, cfg proctest.Config) *cluster {
	t.Parallel()
	return furnish(t, proctest.Start(t, cfg))
}

func furnish(t *testing.T, nodes *proctest.Cluster) *cluster {
	c := &cluster{nodes, connect(t, client.Config{Addrs: nodes.Addrs()}), t}
	_, err := c.DeclareTopic(t.Context(), "t", api.TopicSettings{})
	testkit.Check(t, err)
	return c
}

func (c *cluster) run(status int, says string, args ...string) string {
	c.t.Helper()
	return run(c.t, status, says, append(args, "--addr", strings.Join(c.Addrs(), ","))...)
}

// healthy waits until there are so many voters, and checks that they agree.
func (c *cluster) healthy(voters int) {
	c.t.Helper()
	c.run(0, "leader", "cluster", "status", "--wait", "2m", "--voters", fmt.Sprint(voters))
	c.run(0, "HASH", "cluster", "verify")
}

// noise returns records that do not compress.
func noise(count, size int) []api.Draft {
	drafts, source := make([]api.Draft, count), rand.NewChaCha8([32]byte{byte(rand.Uint32()), byte(rand.Uint32()), byte(rand.Uint32())})
	for i := range drafts {
		drafts[i].Value = make([]byte, size)
		_, _ = source.Read(drafts[i].Value)
	}
	return drafts
}

func appendNoise(t *testing.T, c *client.Client, topic string, count, size int) api.Position {
	t.Helper()
	last, err := c.Append(t.Context(), topic, noise(count, size)...)
	testkit.Check(t, err)
	return last
}

func readAll(t *testing.T, c *client.Client, topic string) (records []api.Record) {
	t.Helper()
	for r, err := range c.Read(t.Context(), client.Query{Topic: topic}) {
		testkit.Check(t, err)
		records = append(records, r)
	}
	return records
}

// load is writers that append to a topic, and fail the test at any error.
type load struct {
	t     *testing.T
	count atomic.Int64
	// acked has the position at which each key was acknowledged.
	acked sync.Map
	stop  func()
}

// writeInterval paces each writer, so that a load leaves the CPU to other tests.
const writeInterval = 20 * time.Millisecond

func startLoad(t *testing.T, c *client.Client, topic string, size int) *load {
	l := &load{t: t}
	running, stop := context.WithCancel(context.Background())
	var writers sync.WaitGroup
	l.stop = func() { stop(); writers.Wait() }
	t.Cleanup(l.stop)
	for range 3 {
		writers.Go(func() {
			for pace := time.Tick(writeInterval); running.Err() == nil; <-pace {
				draft := noise(1, size)[0]
				draft.Key = plain.NewKey()
				position, err := c.Append(t.Context(), topic, draft)
				if err != nil {
					if t.Context().Err() == nil {
						t.Errorf("an error reached a writer: %v", err)
					}
					return
				}
				l.acked.Store(draft.Key, position)
				l.count.Add(1)
			}
		})
	}
	l.await(3)
	return l
}

// await returns after so many more appends.
func (l *load) await(more int64) {
	l.t.Helper()
	goal := l.count.Load() + more
	testkit.Eventually(l.t, "the writers get on", func() bool { return l.count.Load() >= goal || l.t.Failed() })
}

// finish stops the writers, and checks that the topic holds each record once, where
// its writer was told.
func (l *load) finish(c *client.Client, topic string) []api.Record {
	l.t.Helper()
	l.await(3)
	l.stop()
	records, found := readAll(l.t, c, topic), int64(0)
	for _, r := range records {
		if position, _ := l.acked.Load(r.Key); position == r.Position {
			found++
		} else if r.Key != "" {
			l.t.Errorf("%s is at %d, and was acknowledged at %v", r.Key, r.Position, position)
		}
	}
	if found != l.count.Load() {
		l.t.Errorf("found %d of %d acknowledged records", found, l.count.Load())
	}
	return records
}
