package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// kindFor returns the kind that a test's name mentions, or else Segments.
func kindFor(t *testing.T) string {
	for _, kind := range []string{Bolt, Pebble} {
		if strings.Contains(strings.ToLower(t.Name()), kind) {
			return kind
		}
	}
	return Segments
}

func TestOnBolt(t *testing.T) { repeatStoreTests(t) }

func TestOnPebble(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector, and does one thing at a time")
	}
	repeatStoreTests(t)
	t.Run("power loss", TestPowerLossKeepsEveryFinishedWriteAndTearsNone)
	t.Run("damage", TestDamageToAnyFileIsNoticed)
	t.Run("salvage", TestSalvageKeepsTheEntriesUpToADamagedWrite)
}

func repeatStoreTests(t *testing.T) {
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
// size, so files are small, and come and go within a test.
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

func (d *testDisk) open(t *testing.T, kind string) *Store {
	t.Helper()
	s, err := Open("/raft", Options{Kind: kind, Disk: store.Options{FS: d}, OnFailure: func(err error) { d.failures <- err }, OnDiskFull: func() {}})
	testkit.Check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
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
	for life := range map[string]uint64{Segments: 120, Pebble: 25}[kindFor(t)] {
		crash := vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: rand.New(rand.NewPCG(life, 0))}
		var syncsLeft atomic.Int64 // Until the power fails. A write that starts a file has several.
		var midway atomic.Pointer[vfs.MemFS]
		running := mem
		s := newTestDisk(running, func(op errorfs.Op) error {
			if isSync(op) && syncsLeft.Add(-1) == 0 {
				midway.Store(running.CrashClone(crash))
			}
			return nil
		}).open(t, kindFor(t))
		if got := contents(t, s); life > 0 && got != before && got != after {
			t.Fatalf("life %d found\n%s\nand neither\n%s\nnor\n%s", life, got, before, after)
		}
		for left := 1 + random.IntN(20); left > 0; left-- {
			if left == 1 && life%2 == 0 {
				before = contents(t, s)
				syncsLeft.Store(1 + int64(life/2%2*(life/4%4)))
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
				logs := entries(last+1, last+1+random.Uint64N(3), random.IntN(100<<10)>>(4*random.IntN(2)))
				for _, log := range logs {
					log.Term = life + 1
				}
				testkit.Check(t, s.StoreLogs(logs))
			}
		}
		syncsLeft.Store(0)
		after = contents(t, s)
		if mem = midway.Load(); mem == nil {
			before, mem = after, running.CrashClone(crash)
		}
		testkit.Check(t, s.Close())
	}
}

func TestAnAppendIsOneSync(t *testing.T) {
	var syncs atomic.Int64
	s := newTestDisk(vfs.NewMem(), func(op errorfs.Op) error {
		if isSync(op) {
			syncs.Add(1)
		}
		return nil
	}).open(t, kindFor(t))
	syncs.Store(0)
	for index := uint64(1); index < 100; index += 2 {
		testkit.Check(t, s.StoreLogs(entries(index, index+1, 100)))
	}
	if syncs.Load() != 50 {
		t.Fatalf("50 appends took %d syncs", syncs.Load())
	}
}

func copyFiles(t *testing.T, from string) (to string) {
	to = filepath.Join(t.TempDir(), "raft")
	testkit.Check(t, os.CopyFS(to, os.DirFS(from)))
	return to
}

// Damage must give an error or the whole log, and never one that silently ends
// early or has forgotten a vote.
func TestDamageToAnyFileIsNoticed(t *testing.T) {
	whole := t.TempDir()
	var want string
	for _, first := range []uint64{1, 7} { // Opening Pebble again flushes the first half.
		s, err := Open(whole, Options{Kind: kindFor(t)})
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
	opts := Options{Kind: kindFor(t), OnFailure: func(error) {}} // Damage to a file that is no longer needed may show later.
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(whole, file.Name()))
		testkit.Check(t, err)
		if strings.HasSuffix(file.Name(), ".seg") {
			content = bytes.TrimRight(content, "\x00")
		}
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

func TestADamagedLengthInBoltIsNotAllocated(t *testing.T) {
	path := filepath.Join(t.TempDir(), "raft.db")
	opts := Options{Kind: Bolt, OnFailure: func(error) {}}
	s := testkit.Must(Open(path, opts))
	testkit.Check(t, s.StoreLogs(entries(1, 1, 5)))
	testkit.Check(t, s.Close())
	// The name of a field now claims to be 2 GiB long.
	damaged := bytes.ReplaceAll(testkit.Must(os.ReadFile(path)), []byte("\xaaExtensions"), []byte("\xdb\x7f\xff\xff\xffnsions"))
	testkit.Check(t, os.WriteFile(path, damaged, 0o600))
	_, err := Open(path, opts)
	testkit.WantText(t, err, "entry 1", "cannot be decoded")
}

func TestSalvageKeepsTheEntriesUpToADamagedWrite(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir, Options{Kind: kindFor(t)})
	testkit.Check(t, err)
	logs := entries(1, 20, 10<<10)
	for _, log := range logs {
		testkit.Check(t, s.StoreLog(log))
	}
	testkit.Check(t, s.Close())
	paths, err := filepath.Glob(filepath.Join(dir, "*.[ls][oe]g"))
	testkit.Check(t, err)
	content, err := os.ReadFile(paths[0])
	testkit.Check(t, err)
	content[bytes.Index(content, logs[8].Data[:100])] ^= 1
	testkit.Check(t, os.WriteFile(paths[0], content, 0o600))
	if s, err := Open(dir, Options{Kind: kindFor(t)}); err == nil {
		t.Fatal(errors.Join(errors.New("the damaged log was opened"), s.Close()))
	}
	s, err = Open(dir, Options{Kind: kindFor(t), SalvageFrom: 3})
	testkit.Check(t, err)
	defer s.Close()
	if first, last := s.Bounds(); first != 3 || last != 8 {
		t.Fatalf("entries %d to %d were salvaged, not 3 to 8", first, last)
	}
}
