package log

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// post adds a posting that has no record.
func post(w *Writer, term term, p api.Position) {
	t := w.edit(1)
	t.tail.post(term, p)
	w.Head, t.HighWaterMark = p, p
}

// rows returns the number of rows in a span, and the bytes of their values.
func (x *fixture) rows(span store.Span) (rows, bytes int) {
	r := store.NewReader(x.db)
	defer r.Close()
	for _, value := range r.Prefixed(span.Key()) {
		rows, bytes = rows+1, bytes+len(value)
	}
	return rows, bytes
}

// check seeks in both directions and in random order, to catch a stale cached row.
func (x *fixture) check(random *rand.Rand, term term, want []api.Position) {
	x.t.Helper()
	rows := store.NewReader(x.db)
	defer rows.Close()
	list := x.catalog.Reader(rows).termPostings(x.catalog.Topic(1), term, 0)
	from := []api.Position{1, eraPositions - 1, eraPositions, 2 * eraPositions, End}
	for _, p := range want {
		from = append(from, max(p-1, 1), p, p+1)
	}
	from = append(from, from...)
	random.Shuffle(len(from), func(i, j int) { from[i], from[j] = from[j], from[i] })
	for _, p := range from {
		reverse := random.IntN(2) == 0
		if got := list.seek(p, reverse); got != nearest(want, p, reverse) {
			x.t.Fatalf("term %x from %d, reverse %t: got %d, and it has %v", term, p, reverse, got, want)
		}
	}
}

func TestATermIsFoundInRowsBucketsAndTailAcrossEras(t *testing.T) {
	// The first three share a bucket. The last has the low bits of the first.
	terms := []term{1<<60 | 1, 1<<60 | 2, 1<<60 | 3, 2<<60 | 1}
	for seed := range uint64(30) {
		x, random := newFixture(t, api.Events, 1), rand.New(rand.NewPCG(seed, 0))
		want, p := map[term][]api.Position{}, api.Position(0)
		for range 25 {
			x.write(func(w *Writer) {
				for range 1 + random.IntN(1+random.IntN(30)) {
					if p++; random.IntN(40) == 0 {
						p = max(p, eraEnd(p)-api.Position(random.IntN(3)))
					}
					term := terms[random.IntN(len(terms))]
					post(w, term, p)
					want[term] = append(want[term], p)
				}
				if room := random.IntN(5); room > 0 {
					w.flushTail(1, min(room-1, 1)*maxBucketEntries)
				}
			})
			if random.IntN(8) == 0 {
				store.Must(x.db.Flush())
			}
		}
		buckets, _ := x.rows(store.Buckets)
		if own, _ := x.rows(store.Postings); buckets == 0 || own == 0 {
			t.Fatalf("seed %d made %d buckets and %d rows of terms", seed, buckets, own)
		}
		for _, term := range append(terms, 1<<60|4) {
			x.check(random, term, want[term])
		}

		floor := p - api.Position(random.IntN(int(p%eraPositions)+1))
		x.write(func(w *Writer) {
			w.beforeRemoving(1, p, 1).RemovedThrough = floor
		})
		for done := false; !done; {
			x.write(func(w *Writer) { done = w.Sweep(1, 2) })
		}
		for _, term := range terms {
			x.check(random, term, slices.DeleteFunc(want[term], func(p api.Position) bool { return p <= floor }))
		}
	}
}

func TestTermsThatABucketCannotTellApartShareTheirPostings(t *testing.T) {
	x, low, high := newFixture(t, api.Events, 1), term(1<<60|1), term(1<<60|1<<40|1)
	x.write(func(w *Writer) {
		post(w, high, 1)
		post(w, low, 2)
		w.flushTail(1, maxBucketEntries)
	})
	x.check(rand.New(rand.NewPCG(1, 0)), low, []api.Position{1, 2})
}

func TestABucketIsOneRowAndTakesLittleFromEachTail(t *testing.T) {
	const tails, terms = 10, 100
	x := newFixture(t, api.Events, 1)
	for range tails {
		x.write(func(w *Writer) {
			for range terms {
				post(w, term(w.Head), w.Head+1)
			}
			w.flushTail(1, maxBucketEntries)
		})
	}
	if rows, bytes := x.rows(store.Buckets); rows != 1 || bytes != tails*maxBucketEntries*entryBytes {
		t.Errorf("the bucket has %d bytes in %d rows", bytes, rows)
	}
	if rows, _ := x.rows(store.Postings); rows != tails*(terms-maxBucketEntries) {
		t.Errorf("%d terms have rows of their own", rows)
	}
}
