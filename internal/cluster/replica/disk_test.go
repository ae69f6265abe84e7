package replica

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/testkit"
)

// freeSpaceFS reports whatever free space a test sets.
type freeSpaceFS struct {
	vfs.FS
	free *atomic.Uint64
}

func (g freeSpaceFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: g.free.Load(), TotalBytes: 1 << 40}, nil
}

func TestEveryNodeHearsOfAnyMembersLowDisk(t *testing.T) {
	t.Parallel()
	free := map[string]*atomic.Uint64{}
	c := startCluster(t, 3, func(cfg *Config) {
		free[cfg.Name] = new(atomic.Uint64)
		free[cfg.Name].Store(1 << 30)
		cfg.Store.FS, cfg.MinFreeBytes = freeSpaceFS{vfs.Default, free[cfg.Name]}, 1<<20
	})
	awaitAll := func(want string) {
		for _, n := range c.nodes {
			testkit.Eventually(t, n.cfg.Name+" reports "+want, func() bool {
				member, low := n.LowDisk()
				return member == want && low == (want != "")
			})
		}
	}
	for name, gauge := range free {
		gauge.Store(1 << 10)
		awaitAll(name)
		gauge.Store(1 << 30)
		awaitAll("")
	}
}

func TestAFlushWaitsOutAFullDisk(t *testing.T) {
	t.Parallel()
	var full atomic.Bool
	c := startCluster(t, 1, smallLog, func(cfg *Config) {
		cfg.Store.FS, cfg.ReserveBytes = failWrites(&full, ".sst", syscall.ENOSPC), 1<<20
	})
	n := c.nodes[0]
	full.Store(true)
	n.write(40, 2<<10)
	testkit.WantText(t, n.Backup(c.shortContext(), nil), "unavailable")
	if s := n.ownStatus(); s.SnapshotIndex != 0 || n.Err() != nil {
		t.Fatalf("with a flush outstanding the snapshot is at %d, and the error %v", s.SnapshotIndex, n.Err())
	}
	full.Store(false)
	c.writeAndCompact(1)
	c.verify()
}

// smallDisk mounts a file system of 96 MiB, which needs root.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", dir).CombinedOutput(); err != nil {
		testkit.Missing(t, fmt.Sprintf("root, to mount a tmpfs: %v: %s", err, out))
	}
	t.Cleanup(func() { testkit.Check(t, exec.Command("umount", "--lazy", dir).Run()) })
	return dir
}

func TestDeletionsFreeAFullDiskEvenAfterARestart(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	c := startCluster(t, 1, func(cfg *Config) {
		*cfg = Config{Dir: filepath.Join(disk, "data"), Name: cfg.Name, RaftLog: cfg.RaftLog, Logger: cfg.Logger} // The default sizes.
	})
	n := c.nodes[0]
	low := func() bool { _, low := n.LowDisk(); return low }
	for !low() {
		n.write(1, 256<<10)
	}

	// Something else takes the rest, and the node crashes. The second time, its reserve is spent.
	filler, err := os.Create(filepath.Join(disk, "filler"))
	testkit.Check(t, err)
	defer filler.Close()
	for range 2 {
		n.kill()
		for err = nil; err == nil; {
			_, err = filler.Write(make([]byte, 4<<10))
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
		n.start()
	}
	// Starting may give up the reserve, and with it reach the floor.
	for ; !low(); n.checkDisk() {
		if _, err := filler.Write(make([]byte, 256<<10)); err != nil {
			t.Fatalf("a full disk is not low: %v", err)
		}
	}
	c.verify()

	clear(c.acked)
	testkit.Check(t, c.try(c.ctx, n.Replica, []byte("clear")))
	testkit.Eventually(t, "the space comes back", func() bool { return !low() })
	n.write(10, 256<<10)
	c.verify()
	testkit.Eventually(t, "the reserve is made again", func() bool {
		return testkit.Must(os.Stat(n.path("reserve"))).Size() == n.Replica.cfg.ReserveBytes
	})
}
