package operations

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

// keptLogBytes is about how much Raft log such a node keeps.
const keptLogBytes = 128 << 10

// serveWithFaults is "logd serve" with a short Raft log. It kills itself at the step
// named in $KILL_AT, and receives a snapshot slowly while the file $SLOW_WHILE exists.
func serveWithFaults(args []string) {
	cfg := replica.Config{
		Logger: slog.Default(), SnapshotBytes: keptLogBytes, TrailingBytes: keptLogBytes / 4, ReserveBytes: -1,
		Store: store.Options{MemTableBytes: 1 << 20, CacheBytes: 1 << 20},
	}
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	flags.StringVar(&cfg.Name, "name", "", "")
	flags.StringVar(&cfg.Dir, "data", "", "")
	flags.StringVar(&cfg.PeerListen, "peer-listen", "", "")
	listen, peers := flags.String("listen", "", ""), flags.String("peers", "", "")
	_ = flags.Parse(args)
	cfg.Peers = strings.Split(*peers, ",")
	slowReads := time.Tick(500 * time.Millisecond)
	cfg.OnStep = func(step string) {
		if step == "snapshot-marked" {
			fmt.Println(step)
		}
		if step == os.Getenv("KILL_AT") {
			fmt.Println("killed at", step)
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		if _, err := os.Stat(os.Getenv("SLOW_WHILE")); err == nil && step == "install-receiving" {
			<-slowReads
		}
	}
	panic(http.ListenAndServe(*listen, httpapi.New(testkit.Must(engine.Open(context.Background(), cfg)), httpapi.Config{})))
}

// leaveBehind kills n3, and writes at least so many records, until the leader's log no longer reaches it.
func (c *cluster) leaveBehind(records int) *proctest.Node {
	logged := func(text string) (first, second int) {
		return strings.Count(c.Nodes[0].Log(), text), strings.Count(c.Nodes[1].Log(), text)
	}
	const gone, trimmed = "a member is unreachable member=n3", "snapshot-marked"
	n := c.Nodes[2]
	testkit.Check(c.t, c.WaitReady())
	first, second := logged(gone)
	n.Kill()
	// A leader keeps its log for a follower that it has heard from lately.
	testkit.Eventually(c.t, "the leader gives n3 up", func() bool {
		a, b := logged(gone)
		return a+b > first+second
	})
	first, second = logged(trimmed)
	testkit.Eventually(c.t, "both have trimmed their logs", func() bool {
		appendNoise(c.t, c.Client, "t", 1, keptLogBytes)
		a, b := logged(trimmed)
		records--
		return records <= 0 && min(a-first, b-second) >= 3
	})
	return n
}

func TestAFollowerKilledAtEachStepOfASnapshotLeadsWithTheSameHash(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"install-receiving", "install-staged", "install-marked", "install-loaded", "install-finished"} {
		t.Run(step, func(t *testing.T) {
			c := startCluster(t, proctest.Config{Program: os.Args[0]})
			l := startLoad(t, c.Client, "t", 100)
			n := c.leaveBehind(1)
			n.Env = []string{"KILL_AT=" + step}
			_ = n.Start() // It may be dead before it answers.
			if err := n.Wait(); !strings.Contains(n.Log(), "killed at "+step) {
				t.Fatalf("it never came to that step: %v", err)
			}
			n.Env = nil
			testkit.Check(t, n.Start())
			c.run(0, "", "cluster", "status", "--wait", "2m")
			testkit.Check(t, n.WaitReady())
			c.run(0, "n3    leader", "cluster", "transfer", "n3")
			c.healthy(3)
			l.finish(c.Client, "t")
		})
	}
}

func TestASnapshotThatOutlastsTheLogShowsItsProgressAndSuffices(t *testing.T) {
	c := startCluster(t, proctest.Config{Program: os.Args[0]})
	n, slow := c.leaveBehind(64), t.TempDir()
	n.Env = []string{"SLOW_WHILE=" + slow}
	testkit.Check(t, n.Start())
	progress := regexp.MustCompile(`n3 .* receiving a snapshot: \S+ \S+ of \S+ MiB \(\d\d?%\)`)
	receiving := func() bool { return progress.MatchString(c.run(0, "", "cluster", "status")) }
	testkit.Eventually(t, "the status shows the transfer", receiving)

	l := startLoad(t, c.Client, "t", keptLogBytes/8)
	l.await(10 * 8)
	if !receiving() {
		t.Error("the transfer ended before ten times the log was written")
	}
	testkit.Check(t, os.Remove(slow))
	testkit.Check(t, n.WaitReady())
	c.healthy(3)
	l.finish(c.Client, "t")
	if installs := strings.Count(n.Log(), "installed a snapshot"); installs != 1 {
		t.Errorf("it took %d snapshots", installs)
	}
}
