package replica

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

var historyKey = store.Globals.Key(2)

// newHistory is an edit that stores the new cluster's ID.
func newHistory(db *store.DB) error {
	applied, err := store.ReadApplied(db)
	return errors.Join(err, db.Set(historyKey, []byte(applied.Cluster), pebble.NoSync))
}

func (n *node) wantHistory(cluster string) {
	n.cluster.t.Helper()
	testkit.Check(n.cluster.t, n.applier.withStore(func(db *store.DB) error {
		value, closer, err := db.Get(historyKey)
		if err != nil {
			return err
		}
		if string(value) != cluster || n.self().Cluster != cluster {
			n.cluster.t.Errorf("the history is %s and the cluster %s, not %s", value, n.self().Cluster, cluster)
		}
		return closer.Close()
	}))
}

func TestABackupFromAnyNodeRestoresIntoANewCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	c.load(1<<10, c.nodes...)
	for _, source := range c.nodes {
		c.awaitWrites(10)
		fresh := planCluster(t, 2)
		c.mu.Lock()
		fresh.acked = maps.Clone(c.acked)
		c.mu.Unlock()
		var backup bytes.Buffer
		testkit.Check(t, source.Backup(c.ctx, &backup))
		if left, _ := filepath.Glob(source.path("checkpoint-*")); len(left) > 0 {
			t.Fatalf("the backup left %v", left)
		}

		cluster, err := Restore(c.ctx, &backup, fresh.nodes[0].cfg, newHistory)
		if err != nil || cluster == source.self().Cluster {
			t.Fatalf("restored into cluster %s, with error %v", cluster, err)
		}
		fresh.nodes[0].start()
		fresh.nodes[1].start()
		fresh.awaitVoters(2)
		fresh.verify()
		for _, n := range fresh.nodes {
			n.wantHistory(cluster)
			n.kill()
		}
	}
}

func TestABadBackupIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	n.write(5, 1<<10)
	var buffer bytes.Buffer
	testkit.Check(t, n.Backup(c.ctx, &buffer))
	whole := buffer.Bytes()

	bad := [][]byte{append(slices.Clone(whole), 0), []byte("some other file, of some length")}
	for _, at := range []int{0, 9, 13, 17, 40, len(whole) / 2, len(whole) - 33, len(whole) - 1} {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		bad = append(bad, whole[:at], flipped)
	}
	parent := t.TempDir()
	restore := func(backup []byte, dir string, edit func(*store.DB) error) error {
		_, err := Restore(c.ctx, bytes.NewReader(backup), Config{Dir: dir}, edit)
		if left, _ := os.ReadDir(parent); len(left) > 0 {
			t.Fatalf("a refused backup left %v", left)
		}
		return err
	}
	for i, backup := range bad {
		if err := restore(backup, []string{parent, filepath.Join(parent, "new")}[i/2%2], newHistory); !errors.Is(err, snapshot.ErrDamaged) {
			t.Errorf("bad backup %d gave %v", i, err)
		}
	}
	testkit.WantText(t, restore(whole, parent, func(*store.DB) error { return errors.New("edit failed") }), "edit failed")

	n.closeCleanly()
	testkit.WantText(t, restore(whole, n.cfg.Dir, newHistory), "already holds a node")
	n.start()
	c.verify()
}

func TestRecoverBringsBackAClusterThatLostItsMajority(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog)
	c.writeAndCompact(1)
	n := c.nodes[0]
	n.write(3, 0)
	n.sync()
	former := n.self().Cluster
	_, err := PlanRecovery(c.ctx, n.cfg)
	testkit.WantText(t, err, "in use")
	for _, n := range c.nodes {
		n.kill()
	}
	recoverWith := func(edit func(*store.DB) error) (Recovery, error) {
		return Recover(c.ctx, n.cfg, new(ledger), edit)
	}

	_, err = recoverWith(func(*store.DB) error { return errors.New("interrupted") })
	testkit.WantText(t, err, "interrupted")
	plan, err := PlanRecovery(c.ctx, n.cfg)
	if err != nil || plan.FormerCluster != former || len(plan.Dropped) != 2 {
		t.Fatalf("after a failed recovery the plan is %+v, %v", plan, err)
	}
	testkit.WantText(t, plan, "n2", "n3", "are lost")

	done, err := recoverWith(newHistory)
	testkit.Check(t, err)
	n.start().wantHistory(done.Cluster)
	c.verify()

	// The former members return, and even form a majority, but stay apart.
	c.nodes[1].start()
	c.nodes[2].start().sync()
	n.write(1, 0)
	if size := c.nodes[2].ledger.size(); size >= n.ledger.size() || len(n.members()) != 1 {
		t.Fatalf("a former member has %d commands, and the members are %v", size, n.members())
	}
	c.nodes[1].wipe()
	c.nodes[2].wipe()
	c.nodes[1].start()
	c.nodes[2].start()
	c.awaitVoters(3)
	c.verify()
}

func TestRecoverKeepsWholeEntriesAfterADamagedOne(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	flushed := randomCommand(64)
	testkit.Check(t, c.try(c.ctx, n.Replica, flushed))
	n.closeCleanly()
	n.start().write(5, 0)
	n.kill()
	n.damageLog(flushed)
	testkit.WantText(t, n.open(), n.path("raft-1.db"), "logd cluster recover")

	_, err := Recover(c.ctx, n.cfg, new(ledger), newHistory)
	testkit.Check(t, err)
	n.start()
	c.verify()
}

func TestRecoverKeepsTheStoreOfANodeWhoseLogIsLost(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	n.write(5, 0)
	n.closeCleanly()
	testkit.Check(t, os.Truncate(n.logFile(), 100))
	testkit.WantText(t, n.open(), "logd cluster recover")

	done, err := Recover(c.ctx, n.cfg, new(ledger), newHistory)
	testkit.Check(t, err)
	testkit.WantText(t, done, "raft-1.db", "even acknowledged ones")
	n.start().wantHistory(done.Cluster)
	c.verify()
	if !exists(n.path("raft-1.db.damaged")) {
		t.Fatal("the damaged log was not kept")
	}
}
