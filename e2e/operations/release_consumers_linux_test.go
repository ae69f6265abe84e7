package operations

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// ownership is a partition in a consumer's report.
type ownership struct {
	State, Instance string
	Epoch           api.Epoch
}

// startOld runs a program of the last release with every node's address. It returns the file
// that gets its standard output.
func (s *shop) startOld(stdin io.Reader, name string, args ...string) (_ *child.Process, output string) {
	out := testkit.Must(os.Create(filepath.Join(s.t.TempDir(), "output")))
	defer out.Close()
	cmd := child.Command(s.old, append([]string{name, "--addr", strings.Join(s.nodes.Addrs(), ",")}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, out, s.t.Output()
	p := testkit.Must(child.Start(cmd))
	s.t.Cleanup(p.Kill)
	return p, out.Name()
}

// startOldPrograms keeps a writer, a group and a route of the last release busy. The function that
// it returns stops them, and checks that each consumer kept its lease and got each record once.
func (s *shop) startOldPrograms() (finish func()) {
	t := s.t
	s.web.CreateTopic("stream", `{"partitions":1}`)
	input, feed, err := os.Pipe()
	testkit.Check(t, err)
	writer, _ := s.startOld(input, "append", "stream")
	input.Close()
	written, stop := 0, make(chan struct{})
	var feeding sync.WaitGroup
	feeding.Go(func() {
		defer feed.Close()
		for pace := time.Tick(50 * time.Millisecond); ; written++ {
			select {
			case <-stop:
				return
			case <-pace:
				fmt.Fprintf(feed, "{\"n\":%d}\n", written)
			}
		}
	})
	stopFeeding := sync.OnceFunc(func() { close(stop); feeding.Wait() })
	t.Cleanup(stopFeeding)

	var checks []func(want []uint64)
	for kind, command := range map[string][]string{"group": nil, "route": {"--", "cat"}} {
		consumer, output := s.startOld(nil, "consume", append([]string{"old", "--topic", "stream", "--start", "earliest"}, command...)...)
		partition := func() ownership {
			return plain.As[struct {
				Topics []struct{ Partitions []ownership }
			}](s.web.Insist("GET /v1/consumers/"+kind+"/old", "")).Topics[0].Partitions[0]
		}
		testkit.Eventually(t, "the old "+kind+" prints a record", func() bool { return readFile(output) != "" })
		before := partition()
		checks = append(checks, func(want []uint64) {
			testkit.Eventually(t, "the old "+kind+" catches up", func() bool { return strings.Count(readFile(output), "\n") >= len(want) })
			if after := partition(); after != before || after.State != "OWNED" {
				t.Errorf("the old %s's partition was %+v, and is %+v", kind, before, after)
			}
			consumer.Signal(syscall.SIGTERM)
			testkit.Check(t, consumer.Wait())
			var got []uint64
			for line := range strings.Lines(readFile(output)) {
				var r struct {
					Position uint64 `json:"position"`
				}
				testkit.Check(t, json.Unmarshal([]byte(line), &r))
				got = append(got, r.Position)
			}
			if !slices.Equal(got, want) {
				t.Errorf("the old %s printed %v, want %v", kind, got, want)
			}
		})
	}
	return func() {
		stopFeeding()
		testkit.Check(t, writer.Wait())
		want := plain.Positions(s.web.All("stream"))
		if len(want) != written {
			t.Errorf("the old writer appended %d records of %d", len(want), written)
		}
		for _, check := range checks {
			check(want)
		}
	}
}

// checkHeartbeatFallback has a Go instance on each node hold a page for longer than its TTL,
// while the cluster refuses keep-alives.
func (s *shop) checkHeartbeatFallback() {
	const ttl = 4 * time.Second
	t, ctx := s.t, s.t.Context()
	var groups []*client.Group
	for _, n := range s.nodes.Nodes {
		cfg := client.ConsumerConfig{Topics: []string{"orders"}, Start: api.Earliest(), LeaseTTL: ttl}
		g := testkit.Must(connect(t, client.Config{Addrs: []string{n.Addr}}).Join(ctx, "slow-"+n.Name, cfg, client.CommitManually))
		if page := testkit.Must(g.Poll(ctx, time.Minute)); len(page) == 0 {
			t.Fatalf("the instance on %s got no page", n.Name)
		}
		groups = append(groups, g)
	}
	s.web.Do("GET /v1/topics/orders/records?start=latest&wait="+(ttl*3/2).String(), "").OK() // No record comes.
	for _, g := range groups {
		testkit.Check(t, g.Commit(ctx))
		testkit.Check(t, g.Close())
	}
}
