package rpc

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// fakeCluster is the nodes a, b and c. A node answers GetTopic with its own name, after
// the delay that the topic's name spells.
type fakeCluster struct {
	leader, frozen, down atomic.Value // each a node's name
	probes               atomic.Int64
}

func (c *fakeCluster) connect(t *testing.T, leader string) *Conn {
	c.leader.Store(leader)
	var nodes []wire.Backend
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, backendFunc(func(ctx context.Context, req wire.Request) (any, error) {
			if in, ok := req.In.(*wire.TopicRequest); ok && !Sleep(ctx, testkit.Must(time.ParseDuration(in.Topic))) {
				return nil, ctx.Err()
			}
			switch {
			case c.frozen.Load() == name:
				return hang(ctx, req)
			case c.down.Load() == name:
				return nil, refusal(api.ErrUnavailable)
			case req.Op == wire.GetCluster.Op:
				c.probes.Add(1)
				return &api.Cluster{Name: name, Leader: c.leader.Load().(string)}, nil
			}
			return &api.Topic{Name: name}, nil
		}))
	}
	return connect(t, nodes...)
}

// wantAnswer makes a call that takes a node the time work, and checks who answers it and how soon.
func wantAnswer(t *testing.T, conn *Conn, work time.Duration, node string, within time.Duration) {
	t.Helper()
	began := time.Now()
	reply := testkit.Must(wire.GetTopic.Call(t.Context(), conn, &wire.TopicRequest{Topic: work.String()}))
	if took := time.Since(began); reply.Name != node || took > within {
		t.Errorf("%s answered after %v; want %s within %v", reply.Name, took, node, within)
	}
}

func TestTheFirstCallGoesToTheLeaderWithoutWaitingForAFrozenNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c fakeCluster
		c.frozen.Store("a")
		wantAnswer(t, c.connect(t, "c"), 0, "c", 0)
	})
}

func TestCallsFollowTheLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c fakeCluster
		conn := c.connect(t, "a")
		wantAnswer(t, conn, 0, "a", 0)
		c.leader.Store("c")
		wantAnswer(t, conn, 10*time.Second, "a", 10*time.Second) // A slow call on a healthy node is left alone.
		wantAnswer(t, conn, 0, "c", 0)

		c.down.Store("c")
		c.leader.Store("b")
		wantAnswer(t, conn, 0, "b", maxRetryPause)
	})
}

func TestACallLeavesAFrozenNodeLongBeforeItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c fakeCluster
		conn := c.connect(t, "a")
		wantAnswer(t, conn, 0, "a", 0)
		c.frozen.Store("a")
		c.leader.Store("b")
		wantAnswer(t, conn, 0, "b", probeInterval+probeTimeout+maxRetryPause)
	})
}

func TestAnIdleConnectionSendsNoProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c fakeCluster
		wantAnswer(t, c.connect(t, "a"), 0, "a", 0)
		Sleep(t.Context(), 3*probeInterval)
		before := c.probes.Load()
		if Sleep(t.Context(), time.Minute); c.probes.Load() != before {
			t.Errorf("it sent %d", c.probes.Load()-before)
		}
	})
}
