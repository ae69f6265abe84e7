package sqlsink

import (
	"bytes"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// restored returns a new cluster made from a backup of c, and its projection, resumed.
func (d *database) restored(c *client.Client) (*client.Client, *client.Consumer) {
	t := d.t
	var backup bytes.Buffer
	testkit.Check(t, c.Backup(t.Context(), &backup))
	dir := t.TempDir()
	_, err := engine.Restore(t.Context(), &backup, replica.Config{Dir: dir})
	testkit.Check(t, err)
	node, err := logd.Open(t.Context(), logd.Config{Dir: dir})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, node.Close()) })
	p := d.project(node.Client(), Config{Reset: wipe}, apply)
	testkit.Check(t, p.Resume(t.Context()))
	return node.Client(), p
}

func TestARestoredClusterFollowsRowsThatItsBackupCovers(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		old, before := db.caughtUp(Config{})
		write(t, old, 100)
		c, p := db.restored(old)
		logdtest.Drain(t, old, before) // The rows are now ahead of the backup's checkpoints.
		write(t, c, 100)
		logdtest.Drain(t, c, p)
		db.wantFoldOf(c)
	})
}

func TestRowsFromBeyondTheBackupHaltARestoredClustersProjection(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		old, before := db.caughtUp(Config{})
		c, p := db.restored(old)
		write(t, old, 50)
		logdtest.Drain(t, old, before)
		write(t, c, 7) // The same positions get other keys.
		last := write(t, c, 100)
		start(t, p)
		awaitHalt(t, p, api.HaltDiverged)
		db.wantFoldOf(old)

		testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
		wait(t, p, last)
		db.wantFoldOf(c)
	})
}

func TestAConsumerDeclaredAgainAfterARestoreAppliesNothingTwice(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		old, _ := db.caughtUp(Config{})
		c, p := db.restored(old)
		testkit.Check(t, p.Delete(t.Context()))
		start(t, p)
		awaitError(t, p, "would apply them twice")
		db.wantFoldOf(c)
	})
}
