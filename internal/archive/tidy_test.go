package archive

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/testkit"
)

// chain is a made-up history "h", in which an entry's time is its index.
type chain struct {
	t *testing.T
	bucket.Dir
}

func entryAt(index uint64) Entry { return Entry{Index: index, Term: 1, Data: fmt.Append(nil, index)} }

func linkAt(index uint64) (l Link) {
	for l.Index < index {
		l = l.next(entryAt(l.Index + 1))
	}
	return l
}

func (c chain) put(folder string, after, through uint64) Object {
	var body []byte
	for i := after + 1; i <= through; i++ {
		body = appendEntry(body, entryAt(i))
	}
	o := Object{After: linkAt(after), Link: linkAt(through), Time: int64(through)}
	o.Key = o.key("h", folder)
	path := filepath.Join(string(c.Dir), o.Key) // Put would sync each.
	testkit.Check(c.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, body, 0o600)))
	return o
}

func (c chain) list() *Listing { return testkit.Must(List(c.t.Context(), c, "h")) }

func TestTidyingNeverBreaksARestoreWithinTheKeepPeriod(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		random, c := rand.New(rand.NewPCG(seed, 0)), chain{t, bucket.Dir(t.TempDir())}
		end := uint64(1)
		c.put(baseFolder, 0, end)
		for range 60 {
			next := end + 1 + random.Uint64N(3)
			if c.put(logFolder, end, next); random.IntN(5) == 0 {
				c.put(logFolder, end, end+1) // A former leader's.
			}
			if end = next; random.IntN(20) == 0 {
				c.put(baseFolder, 0, end)
			}
		}
		cutoff, faulty := 1+random.Uint64N(end), buckettest.Wrap(c)
		faulty.Set(buckettest.Random(seed, 40))
		for more := true; more; {
			l := c.list()
			changed, damaged, err := tidy(t.Context(), faulty, l, l.Ranges(), tidyLimits{int64(cutoff), end, time.Now().Add(time.Hour)})
			more = changed || err != nil

			ranges := c.list().Ranges()
			if len(ranges) != 1 || ranges[0].Bases[0].Index > cutoff || ranges[0].End().Index != end || damaged != 0 {
				t.Fatalf("seed %d, cutoff %d: %+v", seed, cutoff, ranges)
			}
		}
		l := c.list()
		r := l.Ranges()[0]
		if len(r.Bases) != len(l.Bases) || len(r.Bases) > 1 && r.Bases[1].Index < cutoff || len(r.Logs) > minMergedObjects*len(r.Bases) {
			t.Errorf("seed %d, cutoff %d: too much is left: %+v", seed, cutoff, l)
		}
		for _, o := range r.Logs {
			testkit.Must(ReadEntries(t.Context(), c, o))
		}
	}
}

func TestMergedPartsStayForAWhileAndDamageIsNotMerged(t *testing.T) {
	t.Parallel()
	c := chain{t, bucket.Dir(t.TempDir())}
	c.put(baseFolder, 0, 1)
	c.put(baseFolder, 0, 11)
	var last Object
	for i := range uint64(20) {
		last = c.put(logFolder, i+1, i+2)
	}
	testkit.Check(t, c.Put(t.Context(), last.Key, strings.NewReader("x"), 1))
	for range 2 {
		l := c.list()
		_, damaged, err := tidy(t.Context(), c, l, l.Ranges(), tidyLimits{0, last.Index, time.Now().Add(-time.Hour)})
		if logs := len(c.list().Logs); err != nil || damaged != last.Index || logs != 21 {
			t.Fatalf("%d objects, damaged through %d, %v", logs, damaged, err)
		}
	}
}

func TestABaseThatArrivesAfterAMergeKeepsItsLink(t *testing.T) {
	t.Parallel()
	c := chain{t, bucket.Dir(t.TempDir())}
	c.put(baseFolder, 0, 1)
	for i := range uint64(20) {
		c.put(logFolder, i+1, i+2)
	}
	l := c.list()
	changed, _, err := tidy(t.Context(), c, l, l.Ranges(), tidyLimits{mergeThrough: 11})
	c.put(baseFolder, 0, 11)
	if ranges := c.list().Ranges(); err != nil || !changed || len(ranges[0].Bases) != 2 {
		t.Errorf("%+v, %v", ranges, err)
	}
}

func TestEveryChangeToALogObjectIsFound(t *testing.T) {
	t.Parallel()
	c := chain{t, bucket.Dir(t.TempDir())}
	o := c.put(logFolder, 5, 8)
	path := filepath.Join(string(c.Dir), o.Key)
	whole := testkit.Must(os.ReadFile(path))
	bodies := [][]byte{append(bytes.Clone(whole), 0)}
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		bodies = append(bodies, whole[:i], flipped)
	}
	for _, body := range bodies {
		testkit.Check(t, os.WriteFile(path, body, 0o600))
		if _, err := ReadEntries(t.Context(), c, o); !errors.Is(err, bucket.ErrDamaged) {
			t.Errorf("%x: %v", body, err)
		}
	}
}

func TestAListingSkipsStrayFilesButRefusesALaterFormat(t *testing.T) {
	t.Parallel()
	c := chain{t, bucket.Dir(t.TempDir())}
	o := c.put(baseFolder, 0, 1)
	for _, key := range []string{"h/base/README", o.Key + ".bak", "h/log/1-2.v1"} {
		testkit.Check(t, c.Put(t.Context(), key, strings.NewReader(""), 0))
	}
	if l := c.list(); len(l.Bases) != 1 || len(l.Logs) != 0 {
		t.Errorf("%+v", l)
	}
	testkit.Check(t, c.Put(t.Context(), "h/log/anything.v2", strings.NewReader(""), 0))
	_, err := List(t.Context(), c, "h")
	testkit.WantText(t, err, "format 2", "newer")
}

func TestPruningGoesPastABaseWhoseClockWasAhead(t *testing.T) {
	ranges := []Range{{Bases: []Object{{Time: 1}, {Time: 1000}}}, {Bases: []Object{{Time: 3}, {Time: 1000}, {Time: 5}, {Time: 7}}}}
	for cutoff, want := range map[int64]int64{0: 1, 3: 1, 4: 3, 6: 5, 8: 7} {
		if got := oldestNeeded(ranges, cutoff).Time; got != want {
			t.Errorf("the cutoff %d needs the base of %d, not of %d", cutoff, want, got)
		}
	}
}

func TestMergingReportsDamageThatDecryptionFinds(t *testing.T) {
	t.Parallel()
	c := chain{t, bucket.Dir(t.TempDir())}
	c.put(baseFolder, 0, 1)
	for i := range uint64(10) {
		c.put(logFolder, i+1, i+2)
	}
	l, faulty := c.list(), buckettest.Wrap(c)
	faulty.Set(buckettest.Always(buckettest.Fault{Err: bucket.ErrDamaged}))
	if _, damaged, err := tidy(t.Context(), faulty, l, l.Ranges(), tidyLimits{mergeThrough: 11}); err != nil || damaged != 11 {
		t.Errorf("damaged through %d, %v", damaged, err)
	}
}
