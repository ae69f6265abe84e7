package browser

import (
	"testing"

	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/logdtest"
)

// startCluster returns three nodes, and the first of them.
func startCluster(t *testing.T) (*logdtest.Cluster, node) {
	t.Helper()
	needChromium(t)
	t.Parallel()
	cluster := logdtest.NewCluster(t)
	return cluster, node{plain.New(t, cluster.Addrs()[0]), t}
}

func TestTheConsoleFollowsAnOutageAndItsEnd(t *testing.T) {
	cluster, n := startCluster(t)
	n.CreateTopic("orders", "")
	n.orders(1, 3)
	n.declare("group/g", `{"topics": ["orders"]}`).work("a", 3)
	p := open(t, n.URL, "", "status of 503", "net::ERR_")
	p.sees("main", "All is well", "3 of 3")

	cluster.Stop(2)
	p.sees("main", "n2 cannot be reached", "2 of 3", "Unreachable")
	p.inspect("member-down")

	cluster.Stop(1)
	p.sees(".banner", "This node knows no leader")
	p.visit("#/topics/orders?view=live")
	p.lists(3, 1, -1)

	cluster.Stop(0)
	p.sees(".banner", "n0, which serves this page, is not answering", "What you see is from")
	p.sees(".pager", "Reconnecting")
	p.lists(3, 1, -1)
	p.until("document.title", "(down) orders · logd")
	p.inspect("node-down")

	for i := range 3 {
		cluster.Start(i)
	}
	n.orders(4, 5)
	p.lists(5, 1, -1)
	p.reads(".banner", "")
}

func TestAPageWhoseNodeIsGoneNamesItAndTheWayOn(t *testing.T) {
	cluster, n := startCluster(t)
	p := open(t, n.URL, "", "net::ERR_", "status of 503")
	p.sees("main", "3 of 3 are answering")
	cluster.Stop(0)
	p.sees(".banner", "n0, which serves this page, is not answering", "Go on with the console of n1 at 127.0.0.1 or n2 at 127.0.0.1")
	p.sees("main", "n0 is not answering", "Leader Unknown")
	p.until("/are answering|Up\\b/.test("+textOf("main")+")", "false")
	p.inspect("own-node-down")
}
