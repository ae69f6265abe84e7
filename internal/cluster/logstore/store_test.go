package logstore

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// fixture is a Store on a real file, whose backend can be made to fail.
type fixture struct {
	*Store
	t        *testing.T
	path     string
	faults   *faulty
	failures []error
	freed    int
}

type faulty struct {
	backend
	// writeErrors are returned by the next writes, one each.
	writeErrors []error
	readError   error
	// syncError is returned by appends that did write.
	syncError error
}

func (f *faulty) write(do func() error) (err error) {
	if len(f.writeErrors) == 0 {
		return do()
	}
	err, f.writeErrors = f.writeErrors[0], f.writeErrors[1:]
	return err
}

func (f *faulty) Append(logs []raft.Log) error {
	return f.write(func() error { return errors.Join(f.backend.Append(logs), f.syncError) })
}

func (f *faulty) SetState(value []byte) error {
	return f.write(func() error { return f.backend.SetState(value) })
}

func (f *faulty) Get(index uint64) (raft.Log, error) {
	log, err := f.backend.Get(index)
	return log, errors.Join(err, f.readError)
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, path: filepath.Join(t.TempDir(), "raft.db")}
	f.reopen()
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func (f *fixture) reopen() {
	if f.Store != nil {
		testkit.Check(f.t, f.Close())
	}
	backend, err := openBackend(f.path, Options{Kind: kindFor(f.t)})
	testkit.Check(f.t, err)
	f.faults = &faulty{backend: backend}
	f.Store, err = newStore(f.faults, Options{
		Kind:       kindFor(f.t),
		OnFailure:  func(err error) { f.failures = append(f.failures, err) },
		OnDiskFull: func() { f.freed++ },
	})
	testkit.Check(f.t, err)
}

func entries(first, last uint64, size int) (logs []*raft.Log) {
	for index := first; index <= last; index++ {
		logs = append(logs, &raft.Log{Index: index, Term: 1, Data: bytes.Repeat([]byte{byte(index)}, size)})
	}
	return logs
}

// returns reports whether do returns, and does not end its goroutine.
func returns(do func()) (returned bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
		returned = true
	}()
	<-done
	return returned
}

func TestTheLogMatchesAModel(t *testing.T) {
	f := newFixture(t)
	random := rand.New(rand.NewPCG(1, 2))
	var model []*raft.Log
	next, marked := uint64(1), uint64(0)
	for step := range uint64(300) {
		switch op := random.IntN(10); {
		case op == 0:
			f.reopen()
		case op == 1 && len(model) > 0:
			marked = max(marked, model[random.IntN(len(model))].Index)
			testkit.Check(t, f.Update(func(s *State) { s.Snapshot.Index = marked }))
			testkit.Check(t, f.Compact(next)) // It stops at the snapshot's own entry.
			model = model[marked-model[0].Index:]
		case op == 2 && next-1 > marked:
			from := marked + 1 + random.Uint64N(next-1-marked)
			testkit.Check(t, f.DeleteRange(from, next-1))
			model, next = model[:from-model[0].Index], from
		default:
			logs := entries(next, next+random.Uint64N(3), random.IntN(3*spacedAtBytes))
			for _, log := range logs {
				log.Term = step
			}
			testkit.Check(t, f.StoreLogs(logs))
			model, next = append(model, logs...), next+uint64(len(logs))
		}
		size := int64(0)
		for _, want := range model {
			size += int64(len(want.Data)) + entryOverheadBytes
			got, err := f.readBackend(want.Index)
			if cached, _ := f.Read(want.Index); err != nil || got.Term != want.Term || cached.Term != want.Term || !bytes.Equal(got.Data, want.Data) {
				t.Fatalf("step %d: entry %d has term %d, and error %v", step, want.Index, got.Term, err)
			}
		}
		first, last := f.Bounds()
		if f.BytesAfter(0) != size || len(model) > 0 && (first != model[0].Index || last != next-1 || f.Tail(size) != first || f.Tail(size-1) != first+1) {
			t.Fatalf("step %d: %d bytes in entries %d to %d, not %d bytes before %d", step, f.BytesAfter(0), first, last, size, next)
		}
	}
}

func TestAVoteIsOneWrite(t *testing.T) {
	f := newFixture(t)
	testkit.Check(t, f.SetUint64([]byte(keyVoteTerm), 5))
	testkit.Check(t, f.Set([]byte(keyVote), []byte("a")))
	testkit.Check(t, f.SetUint64([]byte(keyVoteTerm), 6))
	f.reopen() // A crash before the candidate is saved.
	term, _ := f.GetUint64([]byte(keyVoteTerm))
	if candidate, _ := f.Get([]byte(keyVote)); term != 5 || string(candidate) != "a" {
		t.Fatalf("the vote is for %q in term %d", candidate, term)
	}
}

func TestWhatIsMissingHasTheErrorsThatRaftComparesWith(t *testing.T) {
	f := newFixture(t)
	if err := f.GetLog(1, new(raft.Log)); err != raft.ErrLogNotFound { //nolint:errorlint // Raft uses ==.
		t.Errorf("a missing entry gives %v", err)
	}
	if _, err := f.Get([]byte(keyVote)); err == nil || err.Error() != "not found" {
		t.Errorf("a missing vote gives %v", err)
	}
}

func TestAGapIsRefused(t *testing.T) {
	f := newFixture(t)
	testkit.Check(t, f.StoreLogs(entries(1, 2, 1)))
	if err := f.StoreLogs(entries(4, 4, 1)); err == nil || len(f.failures) != 1 {
		t.Fatalf("got %v, and failures %v", err, f.failures)
	}
}

func TestAClearedLogConflictsWithAnyLeaders(t *testing.T) {
	f := newFixture(t)
	testkit.Check(t, f.StoreLogs(entries(1, 10, 1)))
	testkit.Check(t, f.Update(func(s *State) { s.Snapshot = Marker{Index: 5, Term: 2, Installed: true} }))
	testkit.Check(t, f.DeleteRange(1, 10))
	var log raft.Log
	if err := f.GetLog(6, &log); err != nil || log.Term != 0 {
		t.Fatalf("entry 6 is %+v, %v", log, err)
	}
	testkit.Check(t, f.DeleteRange(6, 10))
	testkit.Check(t, f.StoreLogs(entries(6, 6, 1)))
	if err := f.GetLog(7, &log); !errors.Is(err, raft.ErrLogNotFound) {
		t.Fatalf("once the log goes on, entry 7 gives %v", err)
	}
}

func TestAFullDiskIsNoFailure(t *testing.T) {
	f := newFixture(t)
	full := []error{syscall.ENOSPC, syscall.ENOSPC, syscall.ENOSPC}
	f.faults.writeErrors = full
	if err := f.StoreLogs(entries(1, 1, 1)); !store.IsDiskFull(err) {
		t.Fatalf("got %v", err)
	}
	testkit.Check(t, f.StoreLogs(entries(1, 2, 1))) // Its second try succeeds.
	f.faults.writeErrors = full
	testkit.Check(t, f.SetUint64([]byte(keyTerm), 7)) // It waits, since Raft would panic.
	if f.State().Term != 7 || f.freed != 4 || len(f.failures) > 0 {
		t.Fatalf("term %d, %d calls for space, failures %v", f.State().Term, f.freed, f.failures)
	}

	// Unless it leaves Raft believing in entries that are gone.
	testkit.Check(t, f.DeleteRange(2, 2))
	f.faults.writeErrors = full
	if err := f.StoreLogs(entries(2, 2, 1)); err == nil || len(f.failures) != 1 || returns(func() { _ = f.SetUint64([]byte(keyTerm), 8) }) {
		t.Fatalf("got %v, and failures %v", err, f.failures)
	}
}

func TestAnAppendThatIsWrittenAndNotSyncedIsAFailure(t *testing.T) {
	f := newFixture(t)
	f.faults.syncError = syscall.ENOSPC
	if err := f.StoreLogs(entries(1, 2, 1)); err == nil || len(f.failures) != 1 {
		t.Fatalf("got %v, and failures %v", err, f.failures)
	}
}

func TestALeaderStopsIfItCannotStoreItsOwnMembership(t *testing.T) {
	for want, appended := range []time.Time{{}, time.Now()} { // As follower, then as leader.
		f := newFixture(t)
		f.faults.writeErrors = []error{syscall.ENOSPC, syscall.ENOSPC}
		if err := f.StoreLog(&raft.Log{Index: 1, Type: raft.LogConfiguration, AppendedAt: appended}); err == nil || len(f.failures) != want {
			t.Fatalf("got %v, and failures %v", err, f.failures)
		}
	}
}

func TestAFailureEndsRaftsGoroutineInPlaceOfAPanic(t *testing.T) {
	f := newFixture(t)
	f.faults.writeErrors = []error{syscall.EIO}
	if returns(func() { _ = f.SetUint64([]byte(keyTerm), 1) }) || len(f.failures) != 1 || f.StoreLogs(entries(1, 1, 1)) == nil {
		t.Fatalf("after a failed write the failures are %v", f.failures)
	}

	f = newFixture(t)
	testkit.Check(t, f.StoreLogs(entries(1, 3, cacheBytes/2)))
	f.faults.readError = syscall.EIO
	if !returns(func() { _ = f.GetLog(3, new(raft.Log)) }) || returns(func() { _ = f.GetLog(1, new(raft.Log)) }) || len(f.failures) != 1 {
		t.Fatalf("after a failed read the failures are %v", f.failures)
	}
}

func TestBoltWritesALargeEntryOnce(t *testing.T) {
	f := newFixture(t)
	const count, size = 20, 256 << 10
	for _, log := range entries(1, count, size) {
		testkit.Check(t, f.StoreLog(log))
	}
	stats := f.faults.backend.(boltBackend).db.Stats()
	if written := stats.TxStats.GetPageAlloc(); written > count*size*5/4 {
		t.Fatalf("%d bytes of entries took %d bytes of pages", count*size, written)
	}
}

// A damaged file must give an error or the whole log: never a panic, other
// entries, or a log that silently ends early.
func TestDamageAnywhereInBoltsFileIsNoticed(t *testing.T) {
	f := newFixture(t)
	const last = 12
	for _, log := range entries(1, last-1, 3000) {
		testkit.Check(t, f.StoreLog(log))
	}
	testkit.Check(t, f.SetUint64([]byte(keyTerm), 9))
	testkit.Check(t, f.StoreLogs(entries(last, last, 3000)))
	testkit.Check(t, f.Close())
	whole, err := os.ReadFile(f.path)
	testkit.Check(t, err)
	whole = whole[:len(bytes.TrimRight(whole, "\x00"))/os.Getpagesize()*os.Getpagesize()+os.Getpagesize()]

	random := rand.New(rand.NewPCG(3, 4))
	refused := 0
	for page := 0; page < len(whole); page += os.Getpagesize() {
		for range 8 {
			at, bit := page+random.IntN(80), byte(1)<<random.IntN(8) // Where the structure is.
			damaged := bytes.Clone(whole)
			damaged[at] ^= bit
			path := filepath.Join(t.TempDir(), "raft.db")
			testkit.Check(t, os.WriteFile(path, damaged, 0o600))
			s, err := Open(path, Options{Kind: Bolt})
			if err != nil {
				refused++
				continue
			}
			// An empty state is refused by the node, which looks for its ID in it.
			if _, got := s.Bounds(); s.State().Term != 0 && (got != last || s.State().Term != 9) {
				t.Errorf("bit %#x of byte %d left entries up to %d, in term %d", bit, at, got, s.State().Term)
			}
			testkit.Check(t, s.Close())
		}
	}
	if refused == 0 {
		t.Fatal("no damage was noticed")
	}
}

func TestAMoveThatHoldsUpAppendsCountsAsAWrite(t *testing.T) {
	f := newFixture(t)
	testkit.Check(t, f.StoreLogs(entries(1, 3, 10)))
	testkit.Check(t, f.MoveTo(t.Context(), f.path+".new", Segments, func() error {
		if f.WriteDuration() == 0 {
			t.Error("a leader whose disk hangs here would not know that it is stuck")
		}
		return nil
	}))
	if f.WriteDuration() != 0 {
		t.Error("it is still busy")
	}
}
