package store

import (
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/testkit"
)

func newTestBatch(t *testing.T) (*DB, *Batch) {
	db := mustOpen(t, Options{FS: vfs.NewMem()})
	t.Cleanup(db.Release)
	b := NewBatch(db)
	t.Cleanup(b.Close)
	return db, b
}

func TestABatchReadsItsOwnWrites(t *testing.T) {
	_, b := newTestBatch(t)
	lo, hi := Jobs.Key(), PrefixEnd(Jobs.Key())
	if _, _, ok := b.First(lo, hi); ok {
		t.Fatal("an empty store has a row")
	}
	var later Deferred
	later.Set(Jobs.Key(9), []byte("z"))
	later.Delete(Jobs.Key(1))
	b.Set(Jobs.Key(1), []byte("gone"))
	b.Append(Jobs.Key(2), []byte("a"))
	b.Append(Jobs.Key(2), []byte("b"))
	if key, _, _ := b.Last(lo, hi); LastNumber(key) != 2 {
		t.Fatalf("before the deferred writes, the last row is %x", key)
	}
	later.WriteTo(b)
	var values []string
	for _, value := range b.Prefixed(lo) {
		values = append(values, string(value))
	}
	if !slices.Equal(values, []string{"ab", "z"}) || len(later) != 0 {
		t.Fatalf("the rows are %q, and %d writes are still deferred", values, len(later))
	}
}

func TestDeletingADeadLetterMarksItForAPurge(t *testing.T) {
	for span, want := range map[Span]bool{DeadLetters: true, Skipped: false} {
		db, b := newTestBatch(t)
		b.Delete(span.Key(1, 2))
		b.Commit(Applied{Index: 1})
		if got := testkit.Must(db.Marked()); got != want {
			t.Errorf("span %#x: marked is %v", span, got)
		}
	}
}

func TestPagesFollowAListAsItGrowsAndShrinks(t *testing.T) {
	_, b := newTestBatch(t)
	var stored []int
	for _, size := range []int{1, pageItems, 3*pageItems + 1, pageItems + 1, 0} {
		list := slices.Repeat([]int{size}, size)
		SavePages(b, Topics.Key(1), stored, list)
		if stored = LoadPages[int](b.Reader, Topics.Key(1)); !slices.Equal(stored, list) {
			t.Fatalf("%d items came back as %v", size, stored)
		}
	}
}

func TestARowWithAnUnknownFieldIsAFailure(t *testing.T) {
	err := func() (err error) {
		defer Catch(&err)
		Decode[struct{ Known int }]([]byte(`{"Known":1,"Newer":2}`))
		return nil
	}()
	testkit.WantText(t, err, "corrupt store", "Newer")
}
