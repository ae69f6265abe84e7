package store

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/logd/logd/internal/testkit"
)

const smallMemTable = 1 << 20

// chunkOf returns the chunk that the tests keep under a key. It does not compress,
// and its size is on either side of what goes to a blob file and what fills a block.
func chunkOf(topic, position uint64) []byte {
	random := rand.New(rand.NewPCG(topic, position))
	chunk := make([]byte, minBlobBytes/2+random.IntN(4*minBlobBytes))
	for i := range chunk {
		chunk[i] = byte(random.Uint32())
	}
	return chunk
}

// putChunks writes the positions from one, and before another, to each topic.
func putChunks(t *testing.T, db *DB, topics, from, to uint64) {
	t.Helper()
	for position := from; position < to; position++ {
		for topic := range topics {
			testkit.Check(t, db.Set(Chunks.Key(topic, position), chunkOf(topic, position), pebble.NoSync))
		}
	}
}

// expectChunks fails unless a topic holds exactly those positions, as they were put.
func expectChunks(t *testing.T, db *DB, topic, from, to uint64) {
	t.Helper()
	rows := NewReader(db)
	defer rows.Close()
	for key, value := range rows.Prefixed(Chunks.Key(topic)) {
		if LastNumber(key) != from || !bytes.Equal(value, chunkOf(topic, from)) {
			t.Fatalf("topic %d has something else in place of chunk %d", topic, from)
		}
		from++
	}
	if from != to {
		t.Fatalf("topic %d ends before %d, not %d", topic, from, to)
	}
}

// dropChunks deletes a topic's positions before one, and compacts them away.
func dropChunks(t *testing.T, db *DB, topic, before uint64) {
	t.Helper()
	lo, hi := Chunks.Key(topic), Chunks.Key(topic, before)
	testkit.Check(t, errors.Join(db.DeleteRange(lo, hi, pebble.NoSync), db.Compact(t.Context(), lo, hi, false)))
}

func blobFiles(t *testing.T, db *DB) (paths []string, size int64) {
	t.Helper()
	names, err := db.opts.FS.List(db.dir)
	testkit.Check(t, err)
	for _, name := range slices.Sorted(slices.Values(names)) {
		path := db.opts.FS.PathJoin(db.dir, name)
		if info, err := db.opts.FS.Stat(path); err == nil && strings.HasSuffix(name, blobSuffix) {
			paths, size = append(paths, path), size+info.Size()
		}
	}
	return paths, size
}

func TestUnderLoadAChunkIsWrittenOnce(t *testing.T) {
	var created atomic.Uint64
	db := mustOpen(t, Options{MemTableBytes: smallMemTable, FS: errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, blobSuffix) {
			created.Add(1)
		}
		return nil
	}))})
	defer db.Release()
	putChunks(t, db, 20, 0, 100)
	testkit.Check(t, db.Compact(t.Context(), Chunks.Key(), States.Key(), false))
	if m := db.Metrics(); m.BlobFiles.LiveSize < 10*m.Table.Local.LiveSize || created.Load() != m.BlobFiles.LiveCount {
		t.Fatalf("chunks were not left in the %d blob files that were made:\n%s", created.Load(), m)
	}
}

func TestATrickleDoesNotLeaveAFileForEachFlush(t *testing.T) {
	db := mustOpen(t, Options{FS: vfs.NewMem()})
	defer db.Release()
	const flushes = 100
	for position := range uint64(flushes) {
		putChunks(t, db, 1, position, position+1)
		testkit.Check(t, errors.Join(db.Set(appliedKey, nil, pebble.NoSync), db.Set(Globals.Key(), nil, pebble.NoSync), db.Flush()))
		testkit.Eventually(t, "compactions end", func() bool { return db.Metrics().Compact.NumInProgress == 0 })
	}
	m := db.Metrics()
	if settled := m.Total().TablesCount - m.Levels[0].TablesCount; settled > 4 || m.BlobFiles.LiveCount > 0 {
		t.Fatalf("%d flushes left:\n%s", flushes, m)
	}
	expectChunks(t, db, 0, 0, flushes)
}

func TestTopicsThatShareBlobFilesAreRemovedApartAndSurvivePowerLoss(t *testing.T) {
	disk := vfs.NewCrashableMem()
	db := mustOpen(t, Options{FS: disk, MemTableBytes: smallMemTable, OnFailure: func(err error) { t.Error(err) }})
	defer db.Release()
	random := rand.New(rand.NewPCG(3, 4))
	var oldest [4]uint64
	const rounds, each = 8, 40
	for head := uint64(each); head <= rounds*each; head += each {
		putChunks(t, db, uint64(len(oldest)), head-each, head)
		topic := random.Uint64N(uint64(len(oldest)))
		oldest[topic] += random.Uint64N(head - oldest[topic] + 1)
		testkit.Check(t, db.Flush())
		dropChunks(t, db, topic, oldest[topic]) // Rewrites go on from here.

		testkit.Check(t, db.Checkpoint("/copy"))
		crashed := disk.CrashClone(vfs.CrashCloneCfg{})
		for _, dir := range []string{"/store", "/copy"} {
			after, err := Open(dir, Options{FS: crashed, ReadOnly: true})
			testkit.Check(t, err)
			for topic, from := range oldest {
				expectChunks(t, after, uint64(topic), from, head)
			}
			after.Release()
		}
		testkit.Check(t, disk.RemoveAll("/copy"))
	}

	testkit.Eventually(t, "the space is back", func() bool { return !db.Reclaiming() })
	var live int64
	for topic, from := range oldest {
		expectChunks(t, db, uint64(topic), from, rounds*each)
		for position := from; position < rounds*each; position++ {
			live += int64(len(chunkOf(uint64(topic), position)))
		}
	}
	paths, size := blobFiles(t, db)
	for _, path := range paths {
		testkit.Check(t, VerifyFile(disk, path))
	}
	if rewrites := db.Metrics().Compact.BlobFileRewriteCount; rewrites == 0 || size > live+live/8 {
		t.Fatalf("after %d rewrites, %d bytes of chunks take %d", rewrites, live, size)
	}
}

// withBlobs returns a store on disk in which two topics share blob files.
func withBlobs(t *testing.T, opts Options) *DB {
	opts.MemTableBytes = smallMemTable
	db, err := Open(filepath.Join(t.TempDir(), "store"), opts)
	testkit.Check(t, err)
	t.Cleanup(db.Release)
	putChunks(t, db, 2, 0, 200)
	testkit.Check(t, db.Flush())
	return db
}

func flipBit(t *testing.T, path string, at int64) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	testkit.Check(t, err)
	var b [1]byte
	_, err = file.ReadAt(b[:], at)
	b[0] ^= 1
	_, writeErr := file.WriteAt(b[:], at)
	testkit.Check(t, errors.Join(err, writeErr, file.Close()))
}

func sizeOf(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	testkit.Check(t, err)
	return info.Size()
}

func TestDamageAnywhereInABlobFileIsFound(t *testing.T) {
	paths, _ := blobFiles(t, withBlobs(t, Options{}))
	path, size := paths[0], sizeOf(t, paths[0])
	// The steps shorten towards the index and the footer.
	for at := int64(0); at < size; at += 1 + (size-at)/4 {
		flipBit(t, path, at)
		if err := VerifyFile(vfs.Default, path); !pebble.IsCorruptionError(err) {
			t.Fatalf("a flipped bit at %d of %d gave %v", at, size, err)
		}
		flipBit(t, path, at)
	}
	testkit.Check(t, VerifyFile(vfs.Default, path))
	testkit.Check(t, os.Truncate(path, size-1))
	if err := VerifyFile(vfs.Default, path); !pebble.IsCorruptionError(err) {
		t.Fatalf("a short file gave %v", err)
	}
}

func TestADamagedBlobFileFailsReadsAndRewrites(t *testing.T) {
	failures := make(chan error, 1)
	db := withBlobs(t, Options{OnFailure: func(err error) {
		select {
		case failures <- err:
		default:
		}
	}})
	paths, _ := blobFiles(t, db)
	for _, path := range paths {
		flipBit(t, path, sizeOf(t, path)*3/4) // Among the second topic's chunks.
	}
	var err error
	func() {
		defer Catch(&err)
		expectChunks(t, db, 1, 0, 200)
	}()
	if !pebble.IsCorruptionError(err) {
		t.Fatalf("a scan gave %v", err)
	}
	err = nil
	func() {
		defer Catch(&err)
		for position := range uint64(200) {
			if chunk, _ := NewReader(db).Get(Chunks.Key(1, position)); !bytes.Equal(chunk, chunkOf(1, position)) {
				t.Fatalf("chunk %d came as %d other bytes, and no error", position, len(chunk))
			}
		}
	}()
	if !pebble.IsCorruptionError(err) {
		t.Fatalf("a look-up gave %v", err)
	}
	dropChunks(t, db, 0, 200)
	if err := <-failures; !pebble.IsCorruptionError(err) || !strings.Contains(err.Error(), blobSuffix) {
		t.Fatalf("a rewrite gave %v", err)
	}
}

func TestAMissingOrShortBlobFileIsFoundAtOnce(t *testing.T) {
	for want, harm := range map[string]func(path string) error{
		" is missing": os.Remove,
		" has ":       func(path string) error { return os.Truncate(path, sizeOf(t, path)-1) },
	} {
		dir := filepath.Join(t.TempDir(), "copy")
		testkit.Check(t, withBlobs(t, Options{}).Checkpoint(dir))
		paths, err := filepath.Glob(filepath.Join(dir, "*"+blobSuffix))
		testkit.Check(t, err)
		content, err := os.ReadFile(paths[0])
		// What a crash leaves of a rewrite makes up for the bytes that are gone.
		testkit.Check(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "009999"+blobSuffix), content, 0o600), harm(paths[0])))
		for _, readOnly := range []bool{true, false} {
			db, err := Open(dir, Options{ReadOnly: readOnly})
			if err == nil {
				db.Release()
			}
			if err == nil || !strings.Contains(err.Error(), filepath.Base(paths[0])+want) {
				t.Errorf("got %v, want that %s%s", err, paths[0], want)
			}
		}
	}
}

func failBlobs(kind errorfs.OpKind, times *atomic.Int32, err error) vfs.FS {
	return errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == kind && strings.HasSuffix(op.Path, blobSuffix) && times.Add(-1) >= 0 {
			return err
		}
		return nil
	}))
}

func TestAFullDiskUnderABlobFileIsWaitedOut(t *testing.T) {
	var refusals atomic.Int32
	db := mustOpen(t, Options{
		FS: failBlobs(errorfs.OpFileWrite, &refusals, syscall.ENOSPC), MemTableBytes: smallMemTable,
		OnFailure: func(err error) { t.Error(err) },
	})
	defer db.Release()
	refusals.Store(2) // For a flush.
	putChunks(t, db, 2, 0, 200)
	testkit.Check(t, db.Compact(t.Context(), Chunks.Key(), States.Key(), false))
	refusals.Store(2) // For a rewrite.
	dropChunks(t, db, 0, 200)
	testkit.Eventually(t, "the space is back", func() bool { return !db.Reclaiming() })
	expectChunks(t, db, 1, 0, 200)
	if paths, _ := blobFiles(t, db); refusals.Load() >= 0 || len(paths) != int(db.Metrics().BlobFiles.LiveCount) {
		t.Fatalf("the store uses %d of %v", db.Metrics().BlobFiles.LiveCount, paths)
	}
}

func TestAFailureToWriteABlobFileIsReportedAndNothingPassesForFlushed(t *testing.T) {
	for _, kind := range []errorfs.OpKind{errorfs.OpFileWrite, errorfs.OpFileSyncData} {
		var failures atomic.Int32
		failures.Store(1)
		ctx, fail := context.WithCancelCause(t.Context())
		db := mustOpen(t, Options{FS: failBlobs(kind, &failures, syscall.EIO), MemTableBytes: smallMemTable, OnFailure: fail})
		putChunks(t, db, 1, 0, 40)
		if err := db.Persist(ctx); !errors.Is(err, syscall.EIO) {
			t.Errorf("the flush gave %v", err)
		}
		db.Release()
	}
}
