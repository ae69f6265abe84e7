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
)

func TestTheFeatureVersionRisesOnlyOnceEveryMemberSupportsIt(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dirs, peers := []string{t.TempDir(), t.TempDir()}, make([]string, 2)
	for i := range peers {
		address, release, err := child.ReservePort()
		must(err)
		t.Cleanup(release)
		peers[i] = address
	}
	open := func(i, features int) *Engine {
		l, err := net.Listen("tcp", peers[i])
		must(err)
		e, err := Open(t.Context(), replica.Config{Dir: dirs[i], PeerListener: l, Peers: peers, Features: features, LeaderWait: time.Minute, ReserveBytes: -1})
		must(err)
		t.Cleanup(func() { _ = e.Close() })
		return e
	}
	const next, previous = fsm.Features, fsm.Features - 1
	newer, older := open(0, next), open(1, previous)
	useNewCommand := func() error {
		_, _, err := propose(t.Context(), newer, fsm.Tick.Since(next), &command.None{}, command.RequestID{})
		return err
	}
	must(newer.replica.Init(t.Context()))
	must(newer.replica.Transfer(t.Context(), newer.replica.LocalStatus().Name))
	if err := useNewCommand(); !errors.Is(err, api.ErrWrongState) {
		t.Fatalf("beside an older member: got %v", err)
	}

	must(older.Close())
	upgraded := open(1, next)
	for began := time.Now(); useNewCommand() != nil || upgraded.features() != next; time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("the version did not rise")
		}
	}

	must(upgraded.Close())
	downgraded := open(1, previous)
	if <-downgraded.Done(); !strings.Contains(downgraded.Err().Error(), "newer logd") {
		t.Errorf("after a downgrade: got %v", downgraded.Err())
	}
}
