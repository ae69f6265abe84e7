package logstore

import (
	"io/fs"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

func writesAhead(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileWrite && strings.HasSuffix(op.Path, ".log")
}

func TestPebbleLivesThroughAFullDisk(t *testing.T) {
	var full atomic.Bool
	refused := make(chan struct{})
	disk := newTestDisk(vfs.NewMem(), func(op errorfs.Op) error {
		if !writesAhead(op) || !full.Load() {
			return nil
		}
		select {
		case refused <- struct{}{}:
		default:
		}
		return &fs.PathError{Op: "write", Path: op.Path, Err: syscall.ENOSPC}
	})
	s := disk.open(t, Pebble)
	room := disk.free.Swap(10)
	if err := s.StoreLogs(entries(1, 1, 100)); !store.IsDiskFull(err) {
		t.Fatalf("with no room, an append gives %v", err)
	}
	disk.free.Store(room)

	// The disk fills after the check. The write waits until there is space, or until Stop.
	done := make(chan error)
	appendWhileFull := func(log *raft.Log, then func()) error {
		full.Store(true)
		go func() { done <- s.StoreLog(log) }()
		select {
		case <-refused:
		case err := <-done:
			t.Fatalf("entry %d did not wait, and gave %v", log.Index, err)
		}
		then()
		return <-done
	}
	for _, log := range entries(1, 8, 200<<10) { // The later ones go to files that are used again.
		testkit.Check(t, appendWhileFull(log, func() { full.Store(false) }))
	}
	defer full.Store(false)
	if err := appendWhileFull(entries(9, 9, 1)[0], s.Stop); err == nil || store.IsDiskFull(err) || len(disk.failures) > 0 {
		t.Fatalf("a write that was given up gives %v, and %d failures", err, len(disk.failures))
	}
}

func TestAFailingPebbleStopsTheStoreAndNotTheProcess(t *testing.T) {
	for name, fails := range map[string]func(errorfs.Op) bool{
		"write":     writesAhead,
		"sync":      func(op errorfs.Op) bool { return isSync(op) && strings.HasSuffix(op.Path, ".log") },
		"flush":     func(op errorfs.Op) bool { return op.Kind == errorfs.OpFileWrite && strings.HasSuffix(op.Path, ".sst") },
		"directory": func(op errorfs.Op) bool { return isSync(op) && op.Path == "/raft" },
		"next file": func(op errorfs.Op) bool {
			return op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".log")
		},
	} {
		t.Run(name, func(t *testing.T) {
			var failing atomic.Bool
			disk := newTestDisk(vfs.NewMem(), func(op errorfs.Op) error {
				if failing.Load() && fails(op) {
					return syscall.EIO
				}
				return nil
			})
			s := disk.open(t, Pebble)
			failing.Store(true)
			for index := uint64(1); s.StoreLogs(entries(index, index, 100<<10)) == nil; index++ {
				if index > 100 {
					t.Fatal("appends go on")
				}
			}
			if err := <-disk.failures; !strings.Contains(err.Error(), syscall.EIO.Error()) {
				t.Fatalf("the failure is %v", err)
			}
			_ = s.Close()
			if _, err := s.backend.Get(1); err == nil {
				t.Fatal("a closed log was read")
			}
		})
	}
}
