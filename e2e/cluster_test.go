package e2e

import (
	"context"
	"flag"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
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

// cluster is three nodes with a topic "t". apis has one for each of Nodes.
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

// api returns the API of node i, modulo the number of nodes.
func (c *cluster) api(i int) *plain.API { return c.apis[i%len(c.apis)] }

// leader returns the leader's index.
func (c *cluster) leader() int {
	c.t.Helper()
	leader, err := c.Leader()
	testkit.Check(c.t, err)
	for i, n := range c.Nodes {
		if n == leader {
			return i
		}
	}
	panic("the leader is not a node")
}

// tryEachNode sends a request to one node after another, beginning at first, until
// one gives an answer that is not retryable. It returns nil if ctx ends first.
func (c *cluster) tryEachNode(ctx context.Context, first int, request, body string, headers ...string) (final *plain.Reply) {
	next := first
	testkit.Poll(func() bool {
		reply, err := c.api(next).Try(request, strings.NewReader(body), headers...)
		if next++; err == nil && !reply.IsRetryable() {
			final = reply
		}
		return final != nil || ctx.Err() != nil
	})
	return final
}
