package store

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func mustOpen(t *testing.T, opts Options) *DB {
	t.Helper()
	db, err := Open("/store", opts)
	if err != nil {
		t.Fatal(err)
	}
	return db
}

// putChunk commits a chunk and an Applied, both numbered index.
func putChunk(t *testing.T, db *DB, index uint64, size int) {
	t.Helper()
	b := db.NewBatch()
	err := errors.Join(b.Set(Chunks.Key(index), make([]byte, size), nil), Applied{Index: index}.Put(b), b.Commit(pebble.NoSync))
	if err != nil {
		t.Fatal(err)
	}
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
