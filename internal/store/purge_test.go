package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/testkit"
)

// secretBytes are random, and each secret is written once, so compression leaves it whole.
const secretBytes = 12

// findSecrets returns, for each of the secrets that a directory holds, a file with it.
func findSecrets(t *testing.T, fs vfs.FS, dir string, secrets map[string]bool) map[string]string {
	found := map[string]string{}
	names, err := fs.List(dir)
	testkit.Check(t, err)
	for _, name := range names {
		file, err := fs.Open(fs.PathJoin(dir, name))
		if err != nil {
			continue // It was deleted meanwhile.
		}
		content, err := io.ReadAll(file)
		testkit.Check(t, err)
		testkit.Check(t, file.Close())
		for i := range len(content) - secretBytes + 1 {
			if secrets[string(content[i:i+secretBytes])] {
				found[string(content[i:i+secretBytes])] = name
			}
		}
	}
	return found
}

// secretStore is a store whose rows each hold a secret, with a snapshot like a machine's.
type secretStore struct {
	*DB
	random *rand.ChaCha8
	view   *pebble.Snapshot
	rows   map[string][]byte
	// secrets has each row's secret, and gone those of rows that were deleted or overwritten.
	secrets map[string]string
	gone    map[string]bool
}

func (s *secretStore) betweenBatches(write func() error) error {
	err := write()
	_ = s.view.Close()
	s.view = s.NewSnapshot()
	return err
}

func (s *secretStore) noise(n int) []byte {
	b := make([]byte, n)
	_, _ = s.random.Read(b)
	return b
}

func (s *secretStore) forget(key string) {
	if secret, ok := s.secrets[key]; ok {
		s.gone[secret] = true
	}
	delete(s.rows, key)
	delete(s.secrets, key)
}

func (s *secretStore) set(b *Batch, key, value, secret []byte) {
	s.forget(string(key))
	b.Set(key, value)
	s.rows[string(key)], s.secrets[string(key)] = value, string(secret)
}

// change adds chunks, keys and mutable rows, and removes some.
func (s *secretStore) change(random *rand.Rand) {
	b := NewBatch(s.DB)
	defer b.Close()
	topic := random.Uint64N(4)
	for range random.IntN(100) {
		chunk := s.noise(100 + random.IntN(3*minBlobBytes))
		s.set(b, Chunks.Key(random.Uint64N(4), random.Uint64()), chunk, chunk[50:][:secretBytes])
		name := bytes.ReplaceAll(s.noise(2*secretBytes), []byte{0}, []byte{1})
		s.set(b, append(Versions.Key(topic), name...), nil, name[secretBytes:])
		job := s.noise(secretBytes)
		s.set(b, Jobs.Key(random.Uint64N(20)), job, job)
	}
	prefix, whole := [...]Span{Chunks, Versions}[random.IntN(2)].Key(random.Uint64N(4)), random.IntN(3) == 0
	b.Purge(prefix)
	for key := range s.rows {
		if strings.HasPrefix(key, string(prefix)) && (whole || key[len(key)-1] < 32) {
			if s.forget(key); !whole {
				b.Delete([]byte(key))
			}
		}
	}
	if whole {
		b.DeletePrefix(prefix)
	}
	b.Commit(Applied{Index: 1})
}

func TestAPurgeLeavesEveryRowAndNothingElse(t *testing.T) {
	kinds := map[string]bool{}
	for seed := range uint64(6) {
		disk, random := vfs.NewMem(), rand.New(rand.NewPCG(seed, 0))
		db := mustOpen(t, Options{FS: disk, MemTableBytes: smallMemTable, OnFailure: func(err error) { t.Error(err) }})
		s := &secretStore{db, rand.NewChaCha8([32]byte{byte(seed)}), db.NewSnapshot(), map[string][]byte{}, map[string]string{}, map[string]bool{}}
		// Snapshots that stay carry what they see into the last level.
		var readers []*pebble.Snapshot
		for range 1 + random.IntN(40) {
			testkit.Check(t, s.betweenBatches(func() error { s.change(random); return nil }))
			switch random.IntN(6) {
			case 0:
				readers = append(readers, db.NewSnapshot())
			case 1:
				testkit.Check(t, db.Flush())
			case 2:
				testkit.Check(t, db.Compact(t.Context(), Replication.Key(), []byte{0xff}, false))
			}
		}
		for _, name := range findSecrets(t, disk, "/store", s.gone) {
			kinds[path.Ext(name)] = true
		}
		go func() {
			for _, reader := range readers {
				_ = reader.Close()
			}
		}()

		purger := Purger{db, s.betweenBatches}
		testkit.Check(t, purger.Rows(t.Context(), seed%3 == 0))
		testkit.Check(t, db.Checkpoint("/copy"))
		testkit.Check(t, PurgeCopy(t.Context(), "/copy", Options{FS: disk}))
		if left := findSecrets(t, disk, "/copy", s.gone); len(left) > 0 {
			t.Fatalf("seed %d: a copy holds %q", seed, left)
		}
		testkit.Check(t, db.ReplaceManifest(t.Context()))
		testkit.Eventually(t, fmt.Sprint("seed ", seed, " leaves no secret"), func() bool { return len(findSecrets(t, disk, "/store", s.gone)) == 0 })

		testkit.Check(t, db.Set(RequestReceipts.Key(5), nil, pebble.NoSync))
		for i, call := range [][2]int64{{0, 5}, {1, 6}, {1, 5}} {
			testkit.Check(t, purger.Unmark(uint64(call[0]), call[1]))
			if marked, err := db.Marked(); err != nil || marked != (i < 2) {
				t.Fatalf("seed %d: after call %d, marked is %v, %v", seed, i, marked, err)
			}
		}
		testkit.Check(t, s.view.Close())
		db.Release()
		for _, dir := range []string{"/store", "/copy"} {
			db, err := Open(dir, Options{FS: disk, MustExist: true})
			testkit.Check(t, err)
			held, rows := map[string][]byte{}, NewReader(db)
			for key, value := range rows.Rows(Chunks.Key(), RequestReceipts.Key()) {
				held[string(key)] = bytes.Clone(value)
			}
			rows.Close()
			db.Release()
			if !maps.EqualFunc(held, s.rows, bytes.Equal) {
				t.Fatalf("seed %d: %s has %d rows, and not the %d that were written", seed, dir, len(held), len(s.rows))
			}
		}
	}
	if !kinds[tableSuffix] || !kinds[blobSuffix] || !kinds[""] {
		t.Fatalf("before a purge, secrets were found only in %v", kinds)
	}
}

func immediately(write func() error) error { return write() }

// purgeTopic deletes a topic's chunks, and purges them within a minute.
func purgeTopic(t *testing.T, db *DB, topic uint64, betweenBatches func(func() error) error) error {
	b := NewBatch(db)
	defer b.Close()
	b.DeletePrefix(Chunks.Key(topic))
	b.Purge(Chunks.Key(topic))
	b.Commit(Applied{Index: 1})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return Purger{db, betweenBatches}.Rows(ctx, false)
}

func TestAPurgeEndsThoughReadersKeepSeeingLaterDeletions(t *testing.T) {
	disk := vfs.NewMem()
	db := mustOpen(t, Options{FS: disk, MemTableBytes: smallMemTable})
	defer db.Release()
	secret := chunkOf(9, 9)[:secretBytes]
	testkit.Check(t, errors.Join(db.Set(Jobs.Key(1), secret, pebble.NoSync), db.Set(Jobs.Key(2), nil, pebble.NoSync)))
	reader := db.NewSnapshot()
	defer func() { _ = reader.Close() }()
	testkit.Check(t, errors.Join(db.Delete(Jobs.Key(1), pebble.NoSync), db.Compact(t.Context(), Jobs.Key(), Tokens.Key(), false)))

	// There is always a read in progress, during which a job is settled.
	testkit.Check(t, purgeTopic(t, db, 0, func(write func() error) error {
		err := errors.Join(write(), db.Set(Jobs.Key(3), nil, pebble.NoSync), reader.Close())
		reader = db.NewSnapshot()
		return errors.Join(err, db.Delete(Jobs.Key(3), pebble.NoSync))
	}))
	testkit.Eventually(t, "the secret is gone", func() bool { return len(findSecrets(t, disk, "/store", map[string]bool{string(secret): true})) == 0 })
}

func TestBlobFilesFromAClockThatWasAheadArePurged(t *testing.T) {
	opts := Options{FS: vfs.NewMem(), MemTableBytes: smallMemTable}
	db := mustOpen(t, opts)
	putChunks(t, db, 2, 0, 50)
	testkit.Check(t, db.Flush())
	db.Release()
	synctest.Test(t, func(t *testing.T) { // Its clock starts in 2000.
		db := mustOpen(t, opts)
		defer db.Release()
		testkit.Check(t, purgeTopic(t, db, 0, immediately))
		if db.Metrics().Compact.BlobFileRewriteCount == 0 {
			t.Error("no blob file was rewritten")
		}
	})
}

// tightFS reports a fixed amount of free space.
type tightFS struct {
	vfs.FS
	free atomic.Uint64
}

func (f *tightFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: f.free.Load()}, nil
}

func TestAPurgeSaysWhenALargeBlobFileHasNoRoom(t *testing.T) {
	disk := &tightFS{FS: vfs.NewMem()}
	disk.free.Store(1 << 29)
	// A trickle of chunks goes to tables, which a compaction under load makes into blob
	// files. In a large store those have twice the size of a memtable.
	db := mustOpen(t, Options{FS: disk, MemTableBytes: 2 * smallMemTable, noAutoCompactions: true})
	for position := uint64(0); position < 200; position += 5 {
		putChunks(t, db, 2, position, position+5)
		testkit.Check(t, db.Flush())
	}
	db.largeFlush.Store(true)
	testkit.Check(t, db.Compact(t.Context(), Chunks.Key(), States.Key(), false))
	db.Release()
	db = mustOpen(t, Options{FS: disk, MemTableBytes: smallMemTable})
	defer db.Release()

	disk.free.Store(3 * smallMemTable / 2)
	if err := purgeTopic(t, db, 0, immediately); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v, want a full disk", err)
	}
	disk.free.Store(1 << 29)
	testkit.Check(t, purgeTopic(t, db, 0, immediately))
	expectChunks(t, db, 1, 0, 200)
}

// The caller removes the copy at once. A store that was still at work there would report a
// failure, which stops the node.
func TestACancelledPurgeCopyHasClosedTheCopy(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 20 {
		var inUse sync.WaitGroup
		opts := Options{FS: vfs.NewMem(), InUse: &inUse, OnFailure: func(err error) { t.Error(err) }}
		db, err := Open("/copy", opts)
		testkit.Check(t, err)
		db.Release()
		_ = PurgeCopy(ctx, "/copy", opts)
		lock, err := opts.FS.Lock("/copy/LOCK")
		testkit.Check(t, err)
		testkit.Check(t, errors.Join(lock.Close(), opts.FS.RemoveAll("/copy")))
		inUse.Wait()
	}
}
