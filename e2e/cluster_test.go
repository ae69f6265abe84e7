package e2e

import (
	"context"
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestMain(m *testing.M) {
	// The work happens in other processes, where the race detector does not look.
	if flag.Parse(); !testing.Short() {
		proctest.Main(m)
	}
}

const (
	appendT = "POST /v1/topics/t/records"
	commit  = "POST /v1/commit"
	group   = "/v1/consumers/group/g"
)

// cluster is three nodes with a topic "t". apis goes with Nodes.
type cluster struct {
	*proctest.Cluster
	t    *testing.T
	apis []*plain.API
}

func start(t *testing.T, cfg proctest.Config, topicSettings string) *cluster {
	t.Helper()
	t.Parallel()
	c := &cluster{Cluster: proctest.Start(t, cfg), t: t}
	for _, n := range c.Nodes {
		c.apis = append(c.apis, plain.New(t, n.URL))
	}
	c.apis[0].CreateTopic("t", topicSettings)
	return c
}

// api returns node i's, counting round and round.
func (c *cluster) api(i int) *plain.API { return c.apis[i%len(c.apis)] }

// leader returns the leader's index.
func (c *cluster) leader() int {
	c.t.Helper()
	leader, err := c.Leader()
	c.must(err)
	for i, n := range c.Nodes {
		if n == leader {
			return i
		}
	}
	panic("the leader is not a node")
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// anywhere tries node after node, from the first, until one gives an answer
// that stands. It returns nil if ctx ends first.
func (c *cluster) anywhere(ctx context.Context, first int, request, body string, headers ...string) *plain.Reply {
	for i := first; ctx.Err() == nil; i++ {
		if reply, err := c.api(i).Try(request, strings.NewReader(body), headers...); err == nil && !reply.IsRetryable() {
			return reply
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}
