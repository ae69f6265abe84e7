package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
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

// kindFor returns Pebble within TestOnPebble, and Bolt elsewhere.
func kindFor(t *testing.T) string {
	if strings.HasPrefix(t.Name(), "TestOnPebble/") {
		return Pebble
	}
	return Bolt
}

func TestOnPebble(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector, and does one thing at a time")
	}
	for name, test := range map[string]func(*testing.T){
		"model":        TestTheLogMatchesAModel,
		"vote":         TestAVoteIsOneWrite,
		"missing":      TestWhatIsMissingHasTheErrorsThatRaftComparesWith,
		"gap":          TestAGapIsRefused,
		"cleared":      TestAClearedLogConflictsWithAnyLeaders,
		"full disk":    TestAFullDiskIsNoFailure,
		"not synced":   TestAnAppendThatIsWrittenAndNotSyncedIsAFailure,
		"membership":   TestALeaderStopsIfItCannotStoreItsOwnMembership,
		"raft failure": TestAFailureEndsRaftsGoroutineInPlaceOfAPanic,
	} {
		t.Run(name, test)
	}
}

// testDisk is a disk in memory that calls a hook before each operation. It reports a small
// size, so memtables are small, and files are flushed and reused within a test.
type testDisk struct {
	vfs.FS
	free     atomic.Uint64
	failures chan error
}

func newTestDisk(mem *vfs.MemFS, before func(errorfs.Op) error) *testDisk {
	d := &testDisk{FS: errorfs.Wrap(mem, errorfs.InjectorFunc(before)), failures: make(chan error, 1)}
	d.free.Store(32 << 20)
	return d
}

func (d *testDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load(), TotalBytes: 64 << 20}, nil
}

// ReuseForWrite keeps the hook, which errorfs drops for a reused file.
func (d *testDisk) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.Rename(old, path); err != nil {
		return nil, err
	}
	return d.OpenReadWrite(path, category)
}

func (d *testDisk) open(t *testing.T) *Store {
	t.Helper()
	s, err := Open("/raft", Options{Kind: Pebble, Disk: store.Options{FS: d}, OnFailure: func(err error) { d.failures <- err }, OnDiskFull: func() {}})
	testkit.Check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
}

func writesAhead(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileWrite && strings.HasSuffix(op.Path, ".log")
}

// contents describes all that a store's backend holds.
func contents(t *testing.T, s *Store) string {
	text := fmt.Sprintf("%+v", s.State())
	first, last := s.Bounds()
	for index := first; index != 0 && index <= last; index++ {
		log, err := s.readBackend(index)
		testkit.Check(t, err)
		text += fmt.Sprintf(" %d@%d:%x", index, log.Term, log.Extensions)
	}
	return text
}

// The power fails during a write or after it, and any part of the unsynced data may
// survive. Each round continues from what the previous one left.
func TestPowerLossKeepsEveryFinishedWriteAndTearsNone(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	mem := vfs.NewCrashableMem()
	var before, after string
	for life := range uint64(25) {
		crash := vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: rand.New(rand.NewPCG(life, 0))}
		var armed atomic.Bool
		var midway atomic.Pointer[vfs.MemFS]
		running := mem
		s := newTestDisk(running, func(op errorfs.Op) error {
			if isSync(op) && armed.CompareAndSwap(true, false) {
				midway.Store(running.CrashClone(crash))
			}
			return nil
		}).open(t)
		if got := contents(t, s); life > 0 && got != before && got != after {
			t.Fatalf("life %d found\n%s\nand neither\n%s\nnor\n%s", life, got, before, after)
		}
		for left := 1 + random.IntN(20); left > 0; left-- {
			if left == 1 && life%2 == 0 {
				before = contents(t, s)
				armed.Store(true)
			}
			first, last := s.Bounds()
			marked := s.State().Snapshot.Index
			switch op := random.IntN(8); {
			case op == 0:
				testkit.Check(t, s.SetUint64([]byte(keyVoteTerm), life))
				testkit.Check(t, s.Set([]byte(keyVote), fmt.Append(nil, "n", left)))
			case op == 1 && last > marked+1:
				testkit.Check(t, s.Update(func(state *State) { state.Snapshot.Index = last - 1 }))
			case op == 2 && marked > first:
				testkit.Check(t, s.Compact(marked))
			case op == 3 && last > marked+1:
				testkit.Check(t, s.DeleteRange(last, last))
			default:
				logs := entries(last+1, last+1+random.Uint64N(3), random.IntN(100<<10))
				for _, log := range logs {
					log.Term = life + 1
				}
				testkit.Check(t, s.StoreLogs(logs))
			}
		}
		after = contents(t, s)
		if mem = midway.Load(); mem == nil {
			before, mem = after, running.CrashClone(vfs.CrashCloneCfg{})
		}
		testkit.Check(t, s.Close())
	}
}

func TestAnAppendToPebbleIsOneSync(t *testing.T) {
	var syncs atomic.Int64
	s := newTestDisk(vfs.NewMem(), func(op errorfs.Op) error {
		if isSync(op) {
			syncs.Add(1)
		}
		return nil
	}).open(t)
	syncs.Store(0)
	for index := uint64(1); index < 100; index += 2 {
		testkit.Check(t, s.StoreLogs(entries(index, index+1, 100)))
	}
	if syncs.Load() != 50 {
		t.Fatalf("50 appends took %d syncs", syncs.Load())
	}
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
	s := disk.open(t)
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
			s := disk.open(t)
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

func copyFiles(t *testing.T, from string) (to string) {
	to = filepath.Join(t.TempDir(), "raft")
	testkit.Check(t, os.CopyFS(to, os.DirFS(from)))
	return to
}

// Damage must give an error or the whole log, and never one that silently ends
// early or has forgotten a vote.
func TestDamageToAnyOfPebblesFilesIsNoticed(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector, and does one thing at a time")
	}
	whole := t.TempDir()
	var want string
	for _, first := range []uint64{1, 7} { // Opening it again flushes the first half.
		s, err := Open(whole, Options{Kind: Pebble})
		testkit.Check(t, err)
		for _, log := range entries(first, first+5, 3000) {
			testkit.Check(t, s.StoreLog(log))
		}
		testkit.Check(t, s.SetUint64([]byte(keyTerm), first))
		want = contents(t, s)
		testkit.Check(t, s.Close())
	}
	files, err := os.ReadDir(whole)
	testkit.Check(t, err)
	flip := func(at func(size int) int) func(string, []byte) error {
		return func(path string, content []byte) error {
			content = bytes.Clone(content)
			content[max(at(len(content)), 0)] ^= 4
			return os.WriteFile(path, content, 0o600)
		}
	}
	refused := 0
	opts := Options{Kind: Pebble, OnFailure: func(error) {}} // Damage to a file that is no longer needed may show later.
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(whole, file.Name()))
		testkit.Check(t, err)
		for name, damage := range map[string]func(string, []byte) error{
			"missing":       func(path string, _ []byte) error { return os.Remove(path) },
			"cut short":     func(path string, content []byte) error { return os.Truncate(path, int64(len(content)*3/4)) },
			"in the middle": flip(func(size int) int { return size / 2 }),
			"near the end":  flip(func(size int) int { return size - 30 }),
		} {
			if len(content) == 0 && name != "missing" {
				continue
			}
			dir := copyFiles(t, whole)
			testkit.Check(t, damage(filepath.Join(dir, file.Name()), content))
			s, err := Open(dir, opts)
			if err != nil { // A second attempt must not accept the damage either.
				refused++
				if s, err = Open(dir, opts); err != nil {
					continue
				}
			}
			if got := contents(t, s); got != want {
				t.Errorf("%s %s left %s", file.Name(), name, got)
			}
			testkit.Check(t, s.Close())
		}
	}
	if refused == 0 {
		t.Fatal("no damage was noticed")
	}
}

func TestSalvageKeepsPebblesEntriesUpToADamagedWrite(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir, Options{Kind: Pebble})
	testkit.Check(t, err)
	logs := entries(1, 20, 10<<10)
	for _, log := range logs {
		testkit.Check(t, s.StoreLog(log))
	}
	testkit.Check(t, s.Close())
	paths, err := filepath.Glob(filepath.Join(dir, "*.log"))
	testkit.Check(t, err)
	content, err := os.ReadFile(paths[0])
	testkit.Check(t, err)
	content[bytes.Index(content, logs[8].Data[:100])] ^= 1
	testkit.Check(t, os.WriteFile(paths[0], content, 0o600))
	if s, err := Open(dir, Options{Kind: Pebble}); err == nil {
		t.Fatal(errors.Join(errors.New("the damaged log was opened"), s.Close()))
	}
	s, err = Open(dir, Options{Kind: Pebble, SalvageFrom: 3})
	testkit.Check(t, err)
	defer s.Close()
	if first, last := s.Bounds(); first != 3 || last != 8 {
		t.Fatalf("entries %d to %d were salvaged, not 3 to 8", first, last)
	}
}
