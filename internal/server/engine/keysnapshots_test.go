package engine

import (
	"math"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func TestAFullDiskServesSnapshotsButStoresNoMore(t *testing.T) {
	t.Parallel()
	cfg := replica.Config{Dir: t.TempDir()}
	n := start(t, cfg)
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	var b encoded.Batch
	b.Add(&api.Commit{Records: []api.Draft{{Topic: "t", Key: "k"}, {Topic: "t", Key: "k"}}})
	do(n, wire.Commit, b)
	fold, first := wire.Fold{Topic: "t", Name: "f", Version: "1"}, wire.KeySnapshot{Position: 1, State: "1"}
	do(n, wire.PutKeySnapshot, wire.PutKeySnapshotRequest{Fold: fold, KeySnapshot: first})
	testkit.Check(t, n.Close())

	cfg.MinFreeBytes = math.MaxInt64 / 4
	n = start(t, cfg)
	later := wire.PutKeySnapshotRequest{Fold: fold, KeySnapshot: wire.KeySnapshot{Position: 2, State: "2"}}
	testkit.WantCode(t, errorOf(n, wire.PutKeySnapshot, later), api.ErrDiskFull)
	if got := do(n, wire.GetKeySnapshot, wire.KeySnapshotRequest{Fold: fold, Key: "k"}); *got != first {
		t.Fatalf("the snapshot is %+v", got)
	}
}
