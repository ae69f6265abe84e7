package replica

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/testkit"
)

// raftLogFor gives nodes a Pebble log in the tests whose names say so.
func raftLogFor(t testing.TB) string {
	if strings.Contains(t.Name(), "Pebble") {
		return logstore.Pebble
	}
	return ""
}

// TestOnPebble repeats the tests that depend on what the Raft log keeps.
func TestOnPebble(t *testing.T) {
	if testing.Short() {
		t.Skip("the short run covers the Pebble log with the tests below")
	}
	t.Parallel()
	for name, test := range map[string]func(*testing.T){
		"kills":      TestKillsUnderLoadLoseAndDoubleNothing,
		"restart":    TestARestartReplaysOnlyWhatTheStoreLacks,
		"power loss": TestASnapshotIsDurableBeforeTheLogIsCompacted,
		"stale log":  TestASnapshotReplacesALongerStaleLogOnce,
		"recover":    TestRecoverBringsBackAClusterThatLostItsMajority,
		"salvage":    TestRecoverKeepsWholeEntriesAfterADamagedOne,
		"full disk":  TestDeletionsFreeAFullDiskEvenAfterARestart,
	} {
		t.Run(name, test)
	}
}

func TestPowerLossOnEveryPebbleLogLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog, func(cfg *Config) { cfg.Store.FS = vfs.NewCrashableMem() })
	for range 2 {
		c.leader().write(30, 2<<10)
		for _, n := range c.nodes {
			left := n.cfg.Store.FS.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{})
			n.kill()
			n.cfg.Store.FS = left
		}
		for _, n := range c.nodes {
			n.start()
		}
		c.verify()
	}
}

func TestADirectoryKeepsItsKindOfRaftLog(t *testing.T) {
	t.Parallel()
	for made, other := range map[string]string{"": logstore.Pebble, logstore.Pebble: logstore.Bolt} {
		c := startCluster(t, 1, func(cfg *Config) { cfg.RaftLog = made })
		n := c.nodes[0]
		n.write(3, 0)
		n.kill()
		wantKind := func(path, kind string) {
			t.Helper()
			if info, err := os.Stat(n.path(path)); err != nil || info.IsDir() != (kind == logstore.Pebble) {
				t.Fatalf("%s is no log of kind %q: %v", path, kind, err)
			}
		}
		wantKind("raft-1.db", made)

		n.cfg.RaftLog = other
		testkit.WantText(t, n.open(), n.cfg.Dir, "cannot change to "+other, "--raft-log")
		n.cfg.RaftLog = "Bolt"
		testkit.WantText(t, n.open(), `"Bolt"`, "bolt or pebble")
		n.cfg.RaftLog = ""
		n.start()
		c.verify()

		var backup bytes.Buffer
		testkit.Check(t, n.Backup(c.ctx, &backup))
		n.wipe()
		_, err := Restore(c.ctx, &backup, Config{Dir: n.cfg.Dir, RaftLog: other}, newHistory)
		testkit.Check(t, err)
		wantKind("raft-2.db", other)
		n.start()
		c.verify()
	}
}

// damageLog overwrites a command wherever the Raft log's files hold it.
func (n *node) damageLog(command []byte) {
	testkit.Check(n.cluster.t, filepath.WalkDir(n.path("raft-1.db"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, bytes.ReplaceAll(content, command, randomCommand(len(command))[:len(command)]), 0o600))
	}))
}

func TestADamagedPebbleLogIsRefusedAndRecovered(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	n.write(5, 0)
	lost := randomCommand(64)
	_, _, err := n.Propose(c.ctx, lost)
	testkit.Check(t, err)
	n.kill() // The store has never been flushed.
	n.damageLog(lost)
	testkit.WantText(t, n.open(), n.path("raft-1.db"), "logd cluster recover")

	done, err := Recover(c.ctx, Config{Dir: n.cfg.Dir}, new(ledger), newHistory)
	testkit.Check(t, err)
	testkit.WantText(t, done, "even acknowledged ones")
	n.start().wantHistory(done.Cluster)
	c.verify()
}
