package replica

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/testkit"
)

// raftLogFor gives nodes a bolt log in the tests whose names say so.
func raftLogFor(t testing.TB) string {
	if strings.Contains(t.Name(), "Bolt") {
		return logstore.Bolt
	}
	return ""
}

// TestOnBolt repeats the tests that depend on what the Raft log keeps.
func TestOnBolt(t *testing.T) {
	if testing.Short() {
		t.Skip("the short run covers bolt in logstore, and with the purges and conversions")
	}
	t.Parallel()
	for name, test := range map[string]func(*testing.T){
		"kills":      TestKillsUnderLoadLoseAndDoubleNothing,
		"restart":    TestARestartReplaysOnlyWhatTheStoreLacks,
		"power loss": TestASnapshotIsDurableBeforeTheLogIsCompacted,
		"stale log":  TestASnapshotReplacesALongerStaleLogOnce,
		"recover":    TestRecoverBringsBackAClusterThatLostItsMajority,
		"salvage":    TestRecoverKeepsWholeEntriesAfterADamagedOne,
		"damage":     TestADamagedDirectoryNeverRunsUnderItsOldID,
		"creation":   TestACrashWhileADirectoryIsMadeIsHarmless,
		"full disk":  TestDeletionsFreeAFullDiskEvenAfterARestart,
	} {
		t.Run(name, test)
	}
}

func TestPowerLossOnEveryNodeLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog, func(cfg *Config) { cfg.Store.FS = vfs.NewCrashableMem() })
	for round := range uint64(3) {
		c.leader().write(30, 2<<10)
		for _, n := range c.nodes {
			left := n.cfg.Store.FS.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * int(round), RNG: rand.New(rand.NewPCG(round, 0))})
			n.kill()
			n.cfg.Store.FS = left
		}
		for _, n := range c.nodes {
			n.start()
		}
		c.verify()
	}
}

// logFile returns the file that holds the end of the first Raft log.
func (n *node) logFile() string {
	if segments, _ := filepath.Glob(n.path("raft-1.db/*.seg")); segments != nil {
		return segments[len(segments)-1]
	}
	return n.path("raft-1.db")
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

func TestADamagedLogIsRefusedAndRecovered(t *testing.T) {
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
