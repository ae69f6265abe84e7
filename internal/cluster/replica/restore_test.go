package replica

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/testkit"
)

func TestARestoreThatCrashedServesNothingAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.nodes[0].write(5, 1<<10)
	var backup bytes.Buffer
	testkit.Check(t, c.nodes[0].Backup(c.ctx, &backup))

	// A copy of the directory at a step's last passing is what a kill there leaves.
	remains := map[string]string{}
	cfg := Config{Dir: t.TempDir()}
	cfg.OnStep = func(step string) {
		remains[step] = filepath.Join(t.TempDir(), "data")
		_ = os.CopyFS(remains[step], os.DirFS(cfg.Dir)) // An open store may delete a file meanwhile.
	}
	_, err := Restore(c.ctx, bytes.NewReader(backup.Bytes()), cfg, newHistory)
	testkit.Check(t, err)
	if len(remains) != 5 {
		t.Fatalf("the steps are %v", slices.Collect(maps.Keys(remains)))
	}

	for step, dir := range remains {
		t.Log(step)
		fresh := planCluster(t, 1)
		n := fresh.nodes[0]
		fresh.acked, n.cfg.Dir, n.cfg.RaftLog = maps.Clone(c.acked), dir, logstore.Bolt
		wantRefusal := func() {
			t.Helper()
			_, err := Open(c.ctx, Config{Dir: dir}, new(ledger))
			testkit.WantText(t, err, "did not finish")
		}
		wantRefusal()
		_, err := Restore(c.ctx, bytes.NewReader(backup.Bytes()[:backup.Len()/2]), n.cfg, newHistory)
		testkit.WantText(t, err, "ends early")
		wantRefusal()
		cluster, err := Restore(c.ctx, bytes.NewReader(backup.Bytes()), n.cfg, newHistory)
		testkit.Check(t, err)
		n.start()
		fresh.verify()
		n.wantHistory(cluster)
		n.kill()
	}
}
