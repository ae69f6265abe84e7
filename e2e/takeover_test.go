package e2e

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	stdlog "log"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

// idle returns after d, through a read that waits for a record which never comes.
func idle(a *plain.API, d time.Duration) {
	a.Insist("GET /v1/topics/t/records?start=latest&consistency=local&wait="+d.String(), "").OK()
}

// runInstance runs a Go instance of a route until the test ends or conn is closed. It returns
// once the instance owns the partition, with a function that reports on that.
func (c *cluster) runInstance(ttl time.Duration, addrs ...string) (conn *client.Client, partition func() api.PartitionProgress) {
	connect := func(addrs []string) *client.Client {
		conn := testkit.Must(client.Connect(client.Config{Addrs: addrs, Logger: slog.New(slog.DiscardHandler)}))
		c.t.Cleanup(func() { conn.Close() })
		return conn
	}
	define := func(conn *client.Client) *client.Consumer {
		return client.Route(conn, "r", client.ConsumerConfig{Topics: []string{"t"}, LeaseTTL: ttl},
			client.OnRecord(func(context.Context, *client.Tx, client.Message) error { return nil }))
	}
	conn, observer := connect(addrs), define(connect(c.Addrs()))
	testkit.Check(c.t, observer.Declare(c.t.Context()))
	stopped := make(chan error)
	go func() { stopped <- client.Run(c.t.Context(), define(conn)) }()
	c.t.Cleanup(func() { <-stopped })
	partition = func() api.PartitionProgress {
		return testkit.Must(observer.Report(c.t.Context())).Topics[0].Partitions[0]
	}
	testkit.Eventually(c.t, "the instance owns the partition", func() bool { return partition().State == api.Owned })
	idle(c.api(0), time.Second) // Its keep-alive is open by then.
	return conn, partition
}

func TestAGoInstanceIsDroppedOnceItsConnectionsClose(t *testing.T) {
	c := start(t, proctest.Config{}, `{"partitions":1}`)
	conn, partition := c.runInstance(time.Hour, c.Addrs()[(c.leader()+1)%3])
	conn.Close()
	testkit.Eventually(t, "the partition is orphaned", func() bool { return partition().State == api.Orphaned })
}

func TestAnHTTPInstanceIsDroppedOnlyIfAKeepAliveCloses(t *testing.T) {
	c := start(t, proctest.Config{}, `{"partitions":1}`)
	follower := c.api(c.leader() + 1)
	follower.Append("t", `{"value":1}`)
	follower.Insist("PUT "+group, `{"topics":["t"],"lease_ttl":"1h"}`).OK()
	_, leases := poll(follower, `"instance":"a"`)
	follower.Insist(commit, `{"checkpoints":`+leases+`}`, "Idempotency-Key: a").OK()
	abandon := func(request, body string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if reply, err := follower.Send(ctx, request, strings.NewReader(body)); err == nil {
			reply.Body.Close()
		}
		idle(follower, time.Second)
	}
	owned := func() bool { return !strings.Contains(string(follower.Insist("GET "+group, "").Body), `"ORPHANED"`) }

	if abandon("POST "+group+"/poll", `{"instance":"a","wait":"1m"}`); !owned() {
		t.Fatal("a closed poll dropped the instance")
	}
	abandon("POST /v1/keep-alive", `{"instances":[{"type":"group","name":"g","instance":"a"}]}`)
	testkit.Eventually(t, "the partition is orphaned", func() bool { return !owned() })
}

func TestFaultsOfNodesAndProxiesMoveNoLiveInstance(t *testing.T) {
	c := start(t, proctest.Config{}, `{"partitions":1}`)
	var proxies []*httptest.Server
	var addrs []string
	for _, n := range c.Nodes {
		proxy := httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(n.URL)))
		proxy.ErrorLog, proxy.Transport = stdlog.New(io.Discard, "", 0), new(http.Transport)
		server := httptest.NewServer(proxy)
		t.Cleanup(server.Close)
		proxies, addrs = append(proxies, server), append(addrs, server.URL)
	}
	_, partition := c.runInstance(time.Hour, addrs...)
	before := partition()
	restart := func(n *proctest.Node) {
		testkit.Check(t, n.Start())
		testkit.Check(t, n.WaitReady())
	}
	for name, fault := range map[string]func(leader *proctest.Node){
		"a proxy's cut": func(*proctest.Node) {
			for _, proxy := range proxies {
				proxy.CloseClientConnections()
			}
		},
		"the leader's death": func(n *proctest.Node) { n.Kill(); restart(n) },
		"an orderly stop":    func(n *proctest.Node) { testkit.Check(t, n.Stop()); restart(n) },
		"an election":        func(n *proctest.Node) { plain.New(t, n.URL).Insist("POST /v1/cluster/transfer", "{}").OK() },
		"a frozen leader": func(n *proctest.Node) {
			leader := c.leader()
			n.Pause()
			idle(c.api(leader+1), 3*time.Second)
			n.Resume()
		},
	} {
		fault(c.Nodes[c.leader()])
		idle(c.api(0), 1500*time.Millisecond)
		if after := partition(); after.State != api.Owned || after.Epoch != before.Epoch {
			t.Fatalf("after %s, the lease of epoch %d is %+v", name, before.Epoch, after)
		}
	}
}

func TestALeaderWithoutAQuorumRenewsNothingAndAnOutageExpiresNothing(t *testing.T) {
	const ttl = 5 * time.Second
	c := start(t, proctest.Config{}, `{"partitions":1}`)
	leader := c.leader()
	a := c.api(leader)
	a.Append("t", `{"value":1}`)
	a.Insist("PUT "+group, `{"topics":["t"],"lease_ttl":"`+ttl.String()+`"}`).OK()
	_, leases := poll(a, `"instance":"a"`)

	followers := []*proctest.Node{c.Nodes[(leader+1)%3], c.Nodes[(leader+2)%3]}
	for _, n := range followers {
		n.Kill()
	}
	a.Do("POST "+group+"/heartbeat", `{"instance":"a"}`).Refused(503, "unavailable")
	idle(a, ttl)
	for _, n := range followers {
		testkit.Check(t, n.Start())
	}
	a.Insist(commit, `{"checkpoints":`+leases+`}`, "Idempotency-Key: a").OK()
}
