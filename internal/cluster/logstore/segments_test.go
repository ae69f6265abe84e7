package logstore

import (
	"bytes"
	"io"
	"io/fs"
	"slices"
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

func noFault(errorfs.Op) error { return nil }

func readFile(mem *vfs.MemFS, path string) []byte {
	f := testkit.Must(mem.Open(path))
	defer f.Close()
	return testkit.Must(io.ReadAll(f))
}

func writeFile(t *testing.T, mem *vfs.MemFS, path string, content []byte) {
	f := testkit.Must(mem.Create(path, vfs.WriteCategoryUnspecified))
	testkit.Must(f.WriteAt(content, 0))
	testkit.Check(t, f.Close())
}

// clone copies a disk with all that was written to it.
func clone(mem *vfs.MemFS) *vfs.MemFS {
	to := vfs.NewMem()
	testkit.Must(vfs.Clone(mem, to, "/raft", "/raft"))
	return to
}

func segmentFiles(mem *vfs.MemFS) (paths []string) {
	for _, name := range testkit.Must(mem.List("/raft")) {
		if strings.HasSuffix(name, ".seg") {
			paths = append(paths, "/raft/"+name)
		}
	}
	slices.Sort(paths)
	return paths
}

func openOn(mem *vfs.MemFS, salvageFrom uint64) (*Store, error) {
	return Open("/raft", Options{Disk: store.Options{FS: mem}, SalvageFrom: salvageFrom})
}

func storeEach(t *testing.T, s *Store, term uint64, logs []*raft.Log) {
	t.Helper()
	for _, log := range logs {
		log.Term = term
		testkit.Check(t, s.StoreLog(log))
	}
}

func TestEveryFlippedByteAndEveryTruncationOfASegmentIsRefused(t *testing.T) {
	mem := vfs.NewMem()
	s := newTestDisk(mem, noFault).open(t, Segments)
	storeEach(t, s, 1, entries(1, 3, 5))
	testkit.Check(t, s.DeleteRange(3, 3))
	testkit.Check(t, s.SetUint64([]byte(keyTerm), 2))
	storeEach(t, s, 2, entries(3, 3, 5))
	path := segmentFiles(mem)[0]
	whole := bytes.TrimRight(readFile(mem, path), "\x00")
	for at := range whole {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1 << (at % 8)
		for _, content := range [][]byte{flipped, whole[:at]} {
			writeFile(t, mem, path, content)
			_, err := openOn(mem, 0)
			testkit.WantText(t, err, "damaged")
			if !bytes.Equal(readFile(mem, path), content) {
				t.Fatalf("the file with damage at byte %d was changed", at)
			}
		}
	}
}

// A power loss may leave the counter behind. Only the last write can then pass for torn.
func TestDamageBeforeAnIntactWriteIsRefusedWithoutTheCounter(t *testing.T) {
	mem := vfs.NewMem()
	s := newTestDisk(mem, noFault).open(t, Segments)
	counter := readFile(mem, SyncCounterPath("/raft"))
	logs := entries(1, 3, 100)
	storeEach(t, s, 1, logs)
	writeFile(t, mem, SyncCounterPath("/raft"), counter)
	for _, log := range logs {
		damaged, path := clone(mem), segmentFiles(mem)[0]
		writeFile(t, damaged, path, bytes.Replace(readFile(mem, path), log.Data, make([]byte, 100), 1))
		s, err := openOn(damaged, 0)
		if log.Index < 3 {
			testkit.WantText(t, err, "00000001.seg is damaged")
		} else if testkit.Check(t, err); testkit.Must(s.LastIndex()) != 2 {
			t.Errorf("after a torn write the log holds %s", contents(t, s))
		}
	}
}

// Entries 3 to 6 are written twice, so each has a stale frame in an earlier file.
func replacedSuffix(t *testing.T) (*vfs.MemFS, *Store) {
	mem := vfs.NewMem()
	s := newTestDisk(mem, noFault).open(t, Segments)
	storeEach(t, s, 1, entries(1, 6, minSegmentBytes/2))
	testkit.Check(t, s.DeleteRange(3, 6))
	storeEach(t, s, 2, entries(3, 6, minSegmentBytes/2))
	testkit.Check(t, s.SetUint64([]byte(keyTerm), 2))
	return mem, s
}

func TestALostSegmentNeverBringsBackAReplacedEntry(t *testing.T) {
	mem, _ := replacedSuffix(t)
	for _, path := range segmentFiles(mem) {
		damaged := clone(mem)
		testkit.Check(t, damaged.Remove(path))
		_, err := openOn(damaged, 0)
		testkit.WantText(t, err, "damaged")

		// What is salvaged was the log at some time: it does not mix the two histories.
		s := testkit.Must(openOn(damaged, 2))
		terms := map[uint64]bool{}
		for index := uint64(3); index <= 6; index++ {
			if log, err := s.Read(index); err == nil {
				terms[log.Term] = true
			}
		}
		if len(terms) > 1 {
			t.Errorf("without %s, salvage gives %s", path, contents(t, s))
		}
	}
}

func TestCompactedSegmentsAreRemovedAndAnyMayComeBack(t *testing.T) {
	mem, s := replacedSuffix(t)
	before := clone(mem)
	testkit.Check(t, s.Update(func(state *State) { state.Snapshot.Index = 5 }))
	testkit.Check(t, s.Compact(5))
	want := contents(t, s)
	testkit.Check(t, s.Close())
	kept := segmentFiles(mem)
	if len(kept) != 1 {
		t.Fatalf("two entries take the files %v", kept)
	}
	removed := slices.DeleteFunc(segmentFiles(before), func(path string) bool { return path == kept[0] })
	for subset := range 1 << len(removed) {
		crashed := clone(mem)
		for i, path := range removed {
			if subset>>i&1 == 1 {
				writeFile(t, crashed, path, readFile(before, path))
			}
		}
		s := testkit.Must(openOn(crashed, 0))
		got := contents(t, s)
		if testkit.Check(t, s.Close()); got != want || !slices.Equal(segmentFiles(crashed), kept) {
			t.Fatalf("with files %b back, the log is %s, in %v", subset, got, segmentFiles(crashed))
		}
	}
}

// limitedFS lets files grow by only so many bytes, and cuts short the write that passes that.
type limitedFS struct {
	vfs.FS
	room *int64
}

func (l limitedFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := l.FS.Create(path, category)
	return limitedFile{f, l.room}, err
}

type limitedFile struct {
	vfs.File
	room *int64
}

func (f limitedFile) WriteAt(p []byte, offset int64) (int, error) {
	size := testkit.Must(f.Stat()).Size()
	n := min(int64(len(p)), size-offset+*f.room)
	*f.room -= max(offset+n-size, 0)
	if testkit.Must(f.File.WriteAt(p[:n], offset)) < len(p) {
		return int(n), &fs.PathError{Op: "write", Err: syscall.ENOSPC}
	}
	return len(p), nil
}

func TestAFullDiskRefusesAWriteAndLeavesNoTraceOfIt(t *testing.T) {
	for _, room := range []int64{0, 20, 1000, 100 << 10} {
		mem, left := vfs.NewMem(), int64(1<<30)
		disk := newTestDisk(mem, noFault)
		disk.FS = limitedFS{mem, &left}
		s := disk.open(t, Segments)
		for index := uint64(1); index < 8; index++ { // Some of these start a segment.
			left = room
			if err := s.StoreLogs(entries(index, index+1, paddingBytes)); !store.IsDiskFull(err) {
				t.Fatalf("with %d bytes free, entry %d gives %v", room, index, err)
			}
			if got, want := contents(t, testkit.Must(openOn(clone(mem), 0))), contents(t, s); got != want {
				t.Fatalf("a restart finds %s, not %s", got, want)
			}
			left = 200 << 10 // Too little for the padding.
			testkit.Check(t, s.SetUint64([]byte(keyTerm), index))
			left = 1 << 30
			storeEach(t, s, 1, entries(index, index, 150<<10))
		}
		if got, want := contents(t, testkit.Must(openOn(clone(mem), 0))), contents(t, s); got != want || len(disk.failures) > 0 {
			t.Fatalf("a restart finds %s, not %s; %d failures", got, want, len(disk.failures))
		}
	}
}

func TestAFailedSyncStopsTheLogEvenIfTheDiskIsFull(t *testing.T) {
	for _, path := range []string{"/raft/00000001.seg", "/raft/00000002.seg", "/raft"} {
		var failing atomic.Bool
		disk := newTestDisk(vfs.NewMem(), func(op errorfs.Op) error {
			if isSync(op) && op.Path == path && failing.CompareAndSwap(true, false) {
				return syscall.ENOSPC
			}
			return nil
		})
		s := disk.open(t, Segments)
		failing.Store(true)
		for index := uint64(1); s.StoreLogs(entries(index, index, 100<<10)) == nil; index++ {
			if index > 10 {
				t.Fatalf("appends go on after a sync of %s failed", path)
			}
		}
		if testkit.WantText(t, testkit.Receive(t, disk.failures), "not synced"); s.Update(func(*State) {}) == nil {
			t.Errorf("a write follows the failed sync of %s", path)
		}
	}
}

// A process that is killed before its sync leaves the write in the kernel's cache. The next
// one may acknowledge it.
func TestAnUnsyncedWriteThatARestartFindsSurvivesAPowerLoss(t *testing.T) {
	for _, size := range []int{10, minSegmentBytes} { // The second write starts a segment, or not.
		mem := vfs.NewCrashableMem()
		var killed atomic.Bool
		s := newTestDisk(mem, func(op errorfs.Op) error {
			if isSync(op) && killed.Load() {
				return syscall.EIO
			}
			return nil
		}).open(t, Segments)
		storeEach(t, s, 1, entries(1, 1, size))
		killed.Store(true)
		testkit.WantText(t, s.StoreLogs(entries(2, 2, 10)), "not synced")
		want := contents(t, testkit.Must(openOn(mem, 0)))
		if got := contents(t, testkit.Must(openOn(mem.CrashClone(vfs.CrashCloneCfg{}), 0))); got != want {
			t.Errorf("the log went from %s to %s", want, got)
		}
	}
}

// A copy-on-write file system needs free space even to remove a file.
func TestARemovalThatFindsTheDiskFullDoesNotStopLaterDeletions(t *testing.T) {
	mem := vfs.NewMem()
	disk := newTestDisk(mem, func(op errorfs.Op) error {
		if op.Kind == errorfs.OpRemove && op.Path == "/raft/00000001.seg" {
			return syscall.ENOSPC
		}
		return nil
	})
	s := disk.open(t, Segments)
	storeEach(t, s, 1, entries(1, 4, minSegmentBytes))
	testkit.Check(t, s.Update(func(state *State) { state.Snapshot.Index = 3 }))
	testkit.Check(t, s.Compact(2))
	s.backend.(*segmentLog).removals.Wait()
	testkit.Check(t, s.Compact(3))
	testkit.Check(t, s.DeleteRange(4, 4))
	want := contents(t, s)
	testkit.Check(t, s.Close())

	s = testkit.Must(openOn(mem, 0))
	got := contents(t, s)
	if testkit.Check(t, s.Close()); got != want || segmentFiles(mem)[0] != "/raft/00000003.seg" {
		t.Fatalf("a restart finds %s, not %s, in %v", got, want, segmentFiles(mem))
	}
}

// A recovery uses a salvaged log only if its state names the node.
func TestSalvageOfAMovedLogFindsItsState(t *testing.T) {
	mem := vfs.NewMem()
	s := testkit.Must(Open("/old", Options{Disk: store.Options{FS: mem}}))
	testkit.Check(t, s.Update(func(state *State) { state.Node = "n1" }))
	storeEach(t, s, 1, entries(1, 3, moveBytes))
	testkit.Check(t, s.MoveTo(t.Context(), "/raft", Segments, func() error { return nil }))
	at, _ := s.backend.(*segmentLog).locate(3)
	path := s.backend.(*segmentLog).path(at.segment.number)
	testkit.Check(t, s.Close())
	content := readFile(mem, path)
	content[at.offset] ^= 1
	writeFile(t, mem, path, content)

	s = testkit.Must(openOn(mem, 1))
	if _, last := s.Bounds(); last != 2 || s.State().Node != "n1" {
		t.Fatalf("salvage gives %s", contents(t, s))
	}
}

// startOfSegment returns a log of one file, in which entry 1 is long and holds another log's frames.
func startOfSegment(t *testing.T) (mem *vfs.MemFS, path string) {
	other := vfs.NewMem()
	storeEach(t, newTestDisk(other, noFault).open(t, Segments), 7, entries(1, 5, 10))
	logs := entries(1, 4, 100)
	logs[0].Data = append(make([]byte, 1000), bytes.TrimRight(readFile(other, segmentFiles(other)[0]), "\x00")...)

	mem = vfs.NewMem()
	s := newTestDisk(mem, noFault).open(t, Segments)
	counter := readFile(mem, SyncCounterPath("/raft"))
	storeEach(t, s, 1, logs)
	writeFile(t, mem, SyncCounterPath("/raft"), counter) // As after a power loss.
	return mem, segmentFiles(mem)[0]
}

func TestASegmentWhoseMarkerIsDamagedIsRefusedAndSalvaged(t *testing.T) {
	for _, damage := range []struct {
		fill  byte
		bytes int
		first uint64
	}{{0, markerBytes, 1}, {0xff, markerBytes, 1}, {0, 512, 2}, {0xff, 512, 2}} {
		mem, path := startOfSegment(t)
		content := readFile(mem, path)
		copy(content, bytes.Repeat([]byte{damage.fill}, damage.bytes))
		writeFile(t, mem, path, content)

		s := testkit.Must(openOn(mem, 1))
		if first, last := s.Bounds(); first != damage.first || last != 4 || testkit.Must(s.Read(4)).Term != 1 {
			t.Errorf("after damage %v, salvage gives entries %d to %d", damage, first, last)
		}
		_, err := openOn(mem, 0)
		testkit.WantText(t, err, "00000001.seg is damaged")
	}
}
