package client_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func TestLosingTheLeaderReachesNoCaller(t *testing.T) {
	t.Parallel()
	nodes := logdtest.NewCluster(t)
	e := newEnv(t, nodes.Client())
	topic := e.topic("t", 4)
	count, table := e.counter(e.c, reading(topic), nil)
	e.run(count)

	var appended atomic.Int64
	var stop atomic.Bool
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			for !stop.Load() {
				if _, err := e.c.Append(e.ctx, topic, client.NewEvent(fmt.Sprint("k", i), Added{})); err != nil {
					e.Error(err)
					return
				}
				appended.Add(1)
			}
		})
	}
	var followed []api.Position
	down := -1
	for r, err := range e.c.Follow(e.ctx, client.Query{Topic: topic, Limit: 600}) {
		if followed = append(followed, r.Position); err != nil {
			e.Error(err)
		} else if len(followed)%200 == 100 {
			if down >= 0 {
				nodes.Start(down)
			}
			down = nodes.Leader()
			nodes.Stop(down)
		}
	}
	stop.Store(true)
	writers.Wait()

	stored := testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: topic})))
	e.equal(int64(len(stored)), appended.Load())
	e.equal(followed, positions(stored[:600]))
	e.caughtUp(count)
	counted := 0
	for _, n := range rows(e, table) {
		counted += n
	}
	e.equal(counted, len(stored))
}

func TestAFrozenNodeIsLeft(t *testing.T) {
	t.Parallel()
	var frozen atomic.Value // the address of the node that takes requests and never answers
	frozen.Store("")
	var addrs []string
	for _, addr := range cluster().Addrs() {
		proxy := httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(addr)))
		proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
		proxy.ModifyResponse = func(r *http.Response) error {
			if frozen.Load() == addr {
				<-r.Request.Context().Done()
			}
			return nil
		}
		server := httptest.NewServer(proxy)
		t.Cleanup(server.Close)
		addrs = append(addrs, strings.TrimPrefix(server.URL, "http://"))
	}
	c := testkit.Must(client.Connect(client.Config{Addrs: addrs}))
	t.Cleanup(func() { c.Close() })
	e := newEnv(t, c)
	topic := e.topic("t", 1)
	var seen trail
	route := client.Route(c, e.name("r"), reading(topic), onAdded(seen.add))
	e.run(route)
	before := e.spread(route, 1).Topics[0].Partitions[0]

	frozen.Store(cluster().Addrs()[cluster().Leader()])
	first := e.fill(topic, 1, 1)
	e.caughtUp(route)
	e.equal(seen.list(), run(first, 1))
	e.equal(testkit.Must(route.Report(e.ctx)).Topics[0].Partitions[0].Epoch, before.Epoch)
}

func TestTheClientPrefersTheLeader(t *testing.T) {
	t.Parallel()
	e := newEnv(t, cluster().Connect())
	for {
		if view := testkit.Must(e.c.Cluster(e.ctx)); view.Name == view.Leader {
			return
		}
	}
}

func TestAnUnreachableClusterIsUnavailable(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer server.Close()
	c := testkit.Must(client.Connect(client.Config{Addrs: []string{server.URL}, RetryTimeout: 50 * time.Millisecond}))
	defer c.Close()
	e := newEnv(t, c)
	e.is(errOf(c.Topics(e.ctx)), api.ErrUnavailable)
	e.is(errOf(c.Append(e.ctx, "t", api.Draft{})), api.ErrOutcomeUnknown)

	// A consumer waits for it, and stops when told to.
	ctx, cancel := context.WithTimeout(e.ctx, 200*time.Millisecond)
	defer cancel()
	e.ok(client.Run(ctx, client.Route(c, "r", reading("t"), onAdded(new(trail).add))))
}
