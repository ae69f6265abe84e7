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
