package operations

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

func setFlag(n *proctest.Node, flag, value string) { n.Args[slices.Index(n.Args, flag)+1] = value }

func (c *cluster) grow(by int) {
	for range by {
		testkit.Check(c.t, testkit.Must(c.Add()).Start())
	}
	c.healthy(len(c.Nodes))
}

func TestAnEmbeddedNodeGrowsToThreeAndFiveAndShrinksUnderLoad(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	embedded := testkit.Must(logd.Open(t.Context(), logd.Config{Dir: dir + "/n1"}))
	testkit.Must(embedded.Client().DeclareTopic(t.Context(), "t", api.TopicSettings{}))
	appendNoise(t, embedded.Client(), "t", 10, 10)
	id := testkit.Must(embedded.Client().Cluster(t.Context())).ClusterID
	testkit.Check(t, embedded.Close())

	nodes := testkit.Must(proctest.New(dir, proctest.Config{Nodes: 1, Uninitialised: true}))
	t.Cleanup(nodes.Close)
	c := furnish(t, nodes)
	l := startLoad(t, c.Client, "t", 10)
	c.grow(2)
	c.grow(2)

	c.run(0, "n5    leader", "cluster", "transfer", "n5")
	c.run(1, "no member named", "cluster", "remove", "n9")
	for _, n := range c.Nodes[3:] { // The second is the leader.
		run(t, 0, "n1", "cluster", "remove", n.Name, "--yes", "--addr", c.Nodes[0].Addr)
		testkit.Check(t, n.Stop())
	}

	moved := c.Nodes[1]
	address, release, err := child.ReservePort()
	testkit.Check(t, err)
	defer release()
	testkit.Check(t, moved.Stop())
	setFlag(moved, "--peer-listen", address)
	testkit.Check(t, moved.Start())
	testkit.Eventually(t, "the new address is listed", func() bool { return strings.Contains(c.run(0, "", "cluster", "status"), address) })
	c.healthy(3)

	records := l.finish(c.Client, "t")
	if status := testkit.Must(c.ClusterStatus(t.Context())); status.ClusterID != id || len(status.Members) != 3 || len(records) != 10+int(l.count.Load()) {
		t.Errorf("%d records, and %+v", len(records), status)
	}
	testkit.Check(t, c.Nodes[3].Start())
	testkit.Eventually(t, "a removed node says why it stays out", func() bool { return strings.Contains(c.Nodes[3].Log(), "was removed") })
}

func TestAWipedNodeCannotVoteUnderItsOldIdentity(t *testing.T) {
	c := startCluster(t, proctest.Config{})
	holder, wiped, behind := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	behind.Kill()
	last := appendNoise(t, c.Client, "t", 1, 10)
	holder.Kill()
	wiped.Kill()
	testkit.Check(t, os.RemoveAll(wiped.Dir))
	testkit.Check(t, wiped.Start())
	testkit.Check(t, behind.Start())

	// With the wiped node's vote, the one that lacks the record would lead.
	plain.New(t, behind.URL).Do("GET /readyz", "").Refused(503, "unavailable")
	run(t, 0, "unreachable", "cluster", "status", "--addr", behind.Addr)
	testkit.Check(t, holder.Start())
	c.run(0, wiped.Name, "cluster", "replace", wiped.Name)
	c.healthy(3)
	if records := readAll(t, connect(t, client.Config{Addrs: []string{wiped.Addr}}), "t"); len(records) != 1 || records[0].Position != last {
		t.Errorf("got %v", records)
	}
}

func TestAFrozenMemberIsReportedAndHoldsUpNoProbe(t *testing.T) {
	c := startCluster(t, proctest.Config{})
	c.run(0, "n1    leader", "cluster", "transfer", "n1")
	c.Nodes[2].Pause()
	first := connect(t, client.Config{Addrs: []string{c.Nodes[0].Addr}})
	// Were the members asked, each call would wait a whole second for the frozen one.
	testkit.Eventually(t, "a probe does not wait", func() bool {
		began := time.Now()
		return len(testkit.Must(first.Cluster(t.Context())).Members) == 3 && time.Since(began) < time.Second
	})
	run(t, 1, "n3 is unreachable", "cluster", "status", "--voters", "3", "--addr", c.Nodes[0].Addr)
	c.Nodes[2].Kill()
	c.run(1, "not every node gave a hash", "cluster", "verify")
	c.run(1, "no majority", "cluster", "remove", "n2", "--yes")
}
