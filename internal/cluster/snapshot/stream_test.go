package snapshot

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// checkpointOf returns a checkpoint of a store with this many chunks of 32 KiB.
func checkpointOf(t testing.TB, fs vfs.FS, dir string, chunks uint64) *Checkpoint {
	opts := store.Options{FS: fs}
	db, err := store.Open(fs.PathJoin(dir, "store"), opts)
	testkit.Check(t, err)
	defer db.Release()
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, 32<<10)
	b := db.NewBatch()
	for i := range chunks {
		_, _ = random.Read(value)
		testkit.Check(t, b.Set(store.Chunks.Key(i), value, nil))
	}
	testkit.Check(t, errors.Join(store.Applied{Index: 7}.Put(b), b.Commit(pebble.NoSync)))
	c, err := Take(t.Context(), db, fs.PathJoin(dir, "checkpoint"), opts, false)
	testkit.Check(t, err)
	return c
}

func TestAnUnpackedSnapshotSurvivesPowerLoss(t *testing.T) {
	var stream bytes.Buffer
	_, err := checkpointOf(t, vfs.NewMem(), "", 3).WriteTo(&stream)
	testkit.Check(t, err)
	stream.WriteString("next")
	disk := vfs.NewCrashableMem()
	testkit.Check(t, Unpack(&stream, disk, "/copy"))

	db, err := store.Open("/copy", store.Options{FS: disk.CrashClone(vfs.CrashCloneCfg{}), MustExist: true})
	testkit.Check(t, err)
	defer db.Release()
	if applied, err := store.ReadApplied(db); err != nil || applied.Index != 7 || stream.String() != "next" {
		t.Fatalf("got %+v, %v, with %q left unread", applied, err, &stream)
	}
}

func TestDamageToAnyFileOfRecordsNeverTravels(t *testing.T) {
	// Few chunks stay in a table, and many go to a blob file.
	for suffix, chunks := range map[string]uint64{".sst": 3, ".blob": 300} {
		c := checkpointOf(t, vfs.Default, t.TempDir(), chunks)
		_, err := c.WriteTo(io.Discard)
		testkit.Check(t, err)
		largest := slices.MaxFunc(c.header.Files, func(a, b file) int { return cmp.Compare(a.Size, b.Size) })
		path := filepath.Join(c.dir, largest.Name)
		content, err := os.ReadFile(path)
		testkit.Check(t, err)
		content[len(content)/2] ^= 1
		testkit.Check(t, os.WriteFile(path, content, 0o600))

		var reported error
		c.opts.OnFailure = func(err error) { reported = err }
		if _, err := c.WriteTo(io.Discard); err == nil || reported == nil || !strings.Contains(reported.Error(), suffix) {
			t.Errorf("damage to %s gave %v, and %v was reported", largest.Name, err, reported)
		}
	}
}

// heapWatch notes the most live heap that it sees, after each MiB that it passes
// on. Garbage does not count: without cgo, every block that Pebble reads is some.
type heapWatch struct {
	io.Reader
	unseen int
	peak   int64
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func (w *heapWatch) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if w.unseen += n; w.unseen >= 1<<20 {
		w.unseen, w.peak = 0, max(w.peak, liveHeap())
	}
	return n, err
}

func TestATransferHoldsFarLessThanTheStore(t *testing.T) {
	dir := t.TempDir()
	c := checkpointOf(t, vfs.Default, dir, 2000)
	before := liveHeap()
	r, w := io.Pipe()
	go func() { _, err := c.WriteTo(w); w.CloseWithError(err) }()
	watch := &heapWatch{Reader: r}
	testkit.Check(t, Unpack(watch, vfs.Default, dir+"/copy"))
	if used := watch.peak - before; watch.peak == 0 || used > c.Size()/8 {
		t.Fatalf("%d bytes took %d bytes of memory", c.Size(), used)
	}
}

func TestAStreamCannotWriteOutsideItsDirectory(t *testing.T) {
	for _, name := range []string{"../escape", "/escape", "..", "", `a\b`} {
		stream := append(header{Files: []file{{name, 1}}}.encode(), 'x')
		sum := sha256.Sum256(stream)
		fs := vfs.NewMem()
		err := Unpack(bytes.NewReader(append(stream, sum[:]...)), fs, "/copy")
		if left, _ := fs.List("/"); !errors.Is(err, ErrDamaged) || len(left) > 0 {
			t.Errorf("%q gave %v, and left %v", name, err, left)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	var stream bytes.Buffer
	_, err := checkpointOf(f, vfs.NewMem(), "", 0).WriteTo(&stream)
	testkit.Check(f, err)
	f.Add(stream.Bytes())
	f.Add(header{Files: []file{{"a", 1 << 60}}}.encode())
	f.Add([]byte(`{"files":[{"name":"a","size":2},{"name":"b.sst","size":1}]}` + "\nabc"))
	f.Fuzz(func(t *testing.T, data []byte) {
		// The input is also tried as a list and the files' contents, with the checksums that fit them.
		list, contents, _ := bytes.Cut(data, []byte("\n"))
		sealed := append(encodeList(list), contents...)
		sum := sha256.Sum256(sealed)
		for _, stream := range [][]byte{data, append(sealed, sum[:]...)} {
			fs := vfs.NewMem()
			err := Unpack(bytes.NewReader(stream), fs, "/copy")
			if left, _ := fs.List("/"); err != nil && len(left) > 0 || err == nil && len(left) != 1 {
				t.Fatalf("%v left %v", err, left)
			}
		}
	})
}
