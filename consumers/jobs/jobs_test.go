package jobs

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

func newBatch(t *testing.T) *store.Batch {
	db := testkit.Must(store.Open("store", store.Options{FS: vfs.NewMem(), MemTableBytes: 1 << 20}))
	b := store.NewBatch(db)
	t.Cleanup(func() {
		b.Close()
		db.Release()
	})
	return b
}

func TestSavedJobsLoadUnchanged(t *testing.T) {
	b, random := newBatch(t), rand.New(rand.NewPCG(1, 0))
	var stored Queue
	for range 50 {
		var want []Job
		for p := range api.Position(5 * blockPositions) {
			if old := stored.Job(p); old != nil && random.IntN(4) > 0 {
				want = append(want, *old)
			} else if random.IntN(40) == 0 {
				want = append(want, Job{
					Position: p, Topic: 1, Partition: 2, Key: "key", Blocked: 3, LastBlocked: 400, Attempts: 5, Strikes: 6, Receipt: random.Uint64(), Due: 8,
					Redriven: p&1 != 0, Placeholder: p&2 != 0, TimeoutExempt: p&4 != 0, ExemptTimeouts: 9, IsolatedBy: "worker",
				})
			}
		}
		SaveJobs(b, 7, stored.Jobs, Set{}.With(want...))
		if stored.Load(b.Reader, 7, "queue/q"); !slices.Equal(list(stored.Jobs.All()), want) {
			t.Fatalf("saved %+v, and loaded %+v", want, list(stored.Jobs.All()))
		}
	}
}

func TestARowFromANewerVersionIsRefused(t *testing.T) {
	row := appendJobs(nil, []Job{{Position: 1}})
	for _, bad := range [][]byte{{jobsVersion + 1}, slices.Concat(row[:1], []byte{knownJobFlags + 1}, row[2:]), row[:len(row)-1]} {
		var err error
		func() {
			defer store.Catch(&err)
			decodeJobs(bad)
		}()
		testkit.WantText(t, err, "malformed, or from a newer version")
	}
}

func TestRetriesComeBackInOrderOfDueTime(t *testing.T) {
	b, random := newBatch(t), rand.New(rand.NewPCG(1, 0))
	topics := log.Load(b.Reader).Writer(b)
	topics.Create(1, "t", 2, log.Settings{})
	q := NewQueue(7, "queue/q")
	var want []Job
	for i, due := range random.Perm(100) {
		j := Job{Position: api.Position(i + 1), Topic: 1, Partition: i % 2, Redriven: i%3 == 0, ExemptTimeouts: i % 5, Due: store.Elapsed(due + 10)}
		q.AddRetry(&topics.Reader, b, &j)
		want = append(want, j)
	}
	if early := q.DueRetry(b.Reader, 9, true); early != nil || q.NextRetry(9) != 10 {
		t.Fatalf("before any is due, got %+v, and the next at %d", early, q.NextRetry(9))
	}

	slices.SortFunc(want, func(a, b Job) int { return cmp.Compare(a.Due, b.Due) })
	for _, suspects := range []bool{false, true} {
		for _, next := range want {
			if next.IsSuspect() != suspects {
				continue
			}
			if got := q.DueRetry(b.Reader, 1000, suspects); got == nil || *got != next {
				t.Fatalf("got %+v, want %+v", got, next)
			}
			q.TakeRetry(b, &next)
		}
	}
	if key, _, found := b.First(store.Retries.Key(), store.PrefixEnd(store.Retries.Key())); found || len(q.Retries) > 0 {
		t.Errorf("row %x and lists %+v are left", key, q.Retries)
	}
}
