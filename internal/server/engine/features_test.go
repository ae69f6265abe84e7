package engine

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
)

func TestTheFeatureVersionRisesOnlyOnceEveryMemberSupportsIt(t *testing.T) {
	dirs, peers := []string{t.TempDir(), t.TempDir()}, make([]string, 2)
	for i := range peers {
		address, release, err := child.ReservePort()
		testkit.Check(t, err)
		t.Cleanup(release)
		peers[i] = address
	}
	open := func(i, features int) *Engine {
		l := testkit.Must(net.Listen("tcp", peers[i]))
		return start(t, replica.Config{Dir: dirs[i], PeerListener: l, Peers: peers, Features: features, LeaderWait: time.Minute}).Engine
	}
	const next, previous = fsm.Features, fsm.Features - 1
	newer, older := open(0, next), open(1, previous)
	useNewCommand := func() error {
		_, _, err := propose(t.Context(), newer, fsm.Tick.Since(next), &command.None{}, command.RequestID{})
		return err
	}
	testkit.Check(t, newer.replica.Init(t.Context()))
	testkit.Check(t, newer.replica.Transfer(t.Context(), newer.replica.LocalStatus().Name))
	if err := useNewCommand(); !errors.Is(err, api.ErrWrongState) {
		t.Fatalf("beside an older member: got %v", err)
	}

	testkit.Check(t, older.Close())
	upgraded := open(1, next)
	testkit.Eventually(t, "the version rises", func() bool { return useNewCommand() == nil && upgraded.features() == next })

	testkit.Check(t, upgraded.Close())
	downgraded := open(1, previous)
	if <-downgraded.Done(); !strings.Contains(downgraded.Err().Error(), "newer logd") {
		t.Errorf("after a downgrade: got %v", downgraded.Err())
	}
}

func TestANewClusterHasTheLatestFormatOnceInitAnswers(t *testing.T) {
	t.Parallel()
	for range 4 {
		peers := make([]string, 5)
		listeners := make([]net.Listener, len(peers))
		for i := range peers {
			listeners[i] = testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
			peers[i] = listeners[i].Addr().String()
		}
		var nodes []node
		for _, l := range listeners {
			nodes = append(nodes, start(t, replica.Config{Dir: t.TempDir(), PeerListener: l, Peers: peers, LeaderWait: time.Minute}))
		}
		if do(nodes[0], wire.InitCluster, wire.Empty{}); nodes[0].features() != fsm.Features {
			t.Fatalf("the format is %d", nodes[0].features())
		}
		for _, n := range nodes {
			testkit.Check(t, n.Close())
		}
	}
}
