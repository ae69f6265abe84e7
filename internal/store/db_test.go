package store

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/logd/logd/internal/testkit"
)

// Pebble panics if some syncs of a directory fail, and returns the error of others.
func TestNoFailedSyncOfADirectoryEndsTheProcess(t *testing.T) {
	for _, dir := range []string{"/store", "/copy"} {
		for nth, reached := int32(1), true; reached; nth++ {
			var left atomic.Int32
			db := mustOpen(t, Options{
				FS: errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
					if op.Kind == errorfs.OpFileSync && op.Path == dir && left.Add(-1) == 0 {
						return &fs.PathError{Op: "sync", Path: dir, Err: syscall.EIO}
					}
					return nil
				})),
				MemTableBytes: 1 << 20, OnFailure: func(error) {},
			})
			left.Store(nth)
			putChunk(t, db, 1, 1)
			err := db.Persist(t.Context())
			if err == nil {
				err = db.Checkpoint("/copy")
			}
			if reached = left.Load() <= 0; reached != errors.Is(err, syscall.EIO) || nth < 3 && !reached {
				t.Errorf("sync %d of %s, reached: %t: %v", nth, dir, reached, err)
			}
			db.Release()
		}
	}
}

func mustOpen(t *testing.T, opts Options) *DB {
	t.Helper()
	db, err := Open("/store", opts)
	testkit.Check(t, err)
	return db
}

// putChunk commits a chunk and an Applied, both numbered index.
func putChunk(t *testing.T, db *DB, index uint64, size int) {
	t.Helper()
	b := db.NewBatch()
	testkit.Check(t, errors.Join(b.Set(Chunks.Key(index), make([]byte, size), nil), Applied{Index: index}.Put(b), b.Commit(pebble.NoSync)))
}

func TestAppliedComesBackAsItWasPut(t *testing.T) {
	db := mustOpen(t, Options{FS: vfs.NewMem()})
	defer db.Release()
	want := Applied{Index: 1 << 40, Term: 2, Cluster: "cluster", Configuration: []byte{0, 1}, ConfigurationIndex: 3}
	b := db.NewIndexedBatch()
	defer b.Close()
	_ = want.Put(b)
	if got, err := ReadApplied(b); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	_ = b.Set(appliedKey, []byte{appliedVersion}, nil)
	if _, err := ReadApplied(b); err == nil {
		t.Fatal("a short value was accepted")
	}
}

func TestAfterPowerLossTheStoreHoldsAPrefixWithAllThatWasPersisted(t *testing.T) {
	disk := vfs.NewCrashableMem()
	db := mustOpen(t, Options{FS: disk, MemTableBytes: 1 << 20})
	defer db.Release()
	random := rand.New(rand.NewPCG(1, 1))
	persisted := uint64(0)
	for index := uint64(1); index <= 100; index++ {
		putChunk(t, db, index, random.IntN(700<<10))
		if index%25 == 0 {
			if persisted = index; db.Persist(t.Context()) != nil {
				t.Fatal("the flush failed")
			}
		}
		if index%5 != 0 {
			continue
		}
		after := mustOpen(t, Options{FS: disk.CrashClone(vfs.CrashCloneCfg{})})
		applied, err := ReadApplied(after)
		iter, _ := after.NewIter(&pebble.IterOptions{LowerBound: Chunks.Key()})
		chunks := uint64(0)
		for iter.First(); iter.Valid(); iter.Next() {
			chunks++
		}
		if err := errors.Join(err, iter.Close()); err != nil || chunks != applied.Index || chunks < persisted {
			t.Fatalf("%d chunks at applied index %d, after %d were persisted: %v", chunks, applied.Index, persisted, err)
		}
		after.Release()
	}
}

func TestAFullDiskUnderTheManifestIsWaitedOut(t *testing.T) {
	var full atomic.Bool
	var calls atomic.Int32
	db := mustOpen(t, Options{
		FS: errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if full.Load() && op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, "MANIFEST") {
				return syscall.ENOSPC
			}
			return nil
		})),
		OnDiskFull: func() { full.Store(calls.Add(1) < 3) },
	})
	defer db.Release()
	full.Store(true)
	putChunk(t, db, 1, 1)
	if err := db.Persist(t.Context()); err != nil || calls.Load() != 3 {
		t.Fatalf("got %v after %d calls for space", err, calls.Load())
	}
}

func TestAFatalErrorNeverReturnsToPebble(t *testing.T) {
	db := mustOpen(t, Options{FS: vfs.NewMem()})
	defer db.Release()
	defer func() {
		if recover() == nil {
			t.Fatal("Fatalf returned")
		}
	}()
	pebbleLogger{db}.Fatalf("a write failed")
}

func TestAStoreIsInUseUntilItsLastReferenceIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inUse sync.WaitGroup
		var finished atomic.Bool
		disk := vfs.NewMem()
		db := mustOpen(t, Options{FS: disk, InUse: &inUse})
		go func() { inUse.Wait(); finished.Store(true) }()
		for index := range uint64(20) {
			putChunk(t, db, index, 1)
			if err := db.Persist(t.Context()); err != nil || db.refs.Load() != 1 {
				t.Fatalf("a flush gave %v, and left %d references", err, db.refs.Load())
			}
		}
		db.Retain()
		db.MarkReplaced()
		db.Release()
		if synctest.Wait(); finished.Load() {
			t.Error("a store with a reader is not in use")
		}
		db.Release()
		inUse.Wait()
		if _, err := disk.Stat("/store"); err == nil {
			t.Error("a replaced store outlasted its use")
		}
	})
}

func TestAStoreThatCannotBeClosedChangesNoMoreFiles(t *testing.T) {
	var inUse sync.WaitGroup
	var failing atomic.Bool
	db := mustOpen(t, Options{
		FS: errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if failing.Load() && op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, "MANIFEST") {
				return syscall.EIO
			}
			return nil
		})),
		InUse: &inUse, OnFailure: func(error) {},
	})
	defer db.Release()
	failing.Store(true)
	putChunk(t, db, 1, 1)
	if err := db.Persist(t.Context()); err == nil {
		t.Fatal("the flush succeeded")
	}
	if inUse.Wait(); db.fence.TryRLock() {
		t.Fatal("the store is out of use, but may still write")
	}
}
