package fsm_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// shape is a load of appends. An entry holds requests, a request holds commits,
// and a commit holds records for one topic.
type shape struct {
	requests, commits, records int
	topics                     int
	// keys is how many there are to pick from, or 0 if every record has its own.
	keys        int
	conditional bool
}

// BenchmarkStore shows what a record costs a follower from the entry on, in the
// CPU time of the whole process, so with flushes and compactions. An operation is
// a record: give it millions, as in -benchtime 4000000x.
func BenchmarkStore(b *testing.B) {
	for _, load := range []struct {
		name string
		shape
	}{
		{"batch", shape{requests: 8, commits: 1, records: 100, topics: 1, keys: 10_000}},
		{"distinct", shape{requests: 8, commits: 1, records: 100, topics: 1}},
		{"topics", shape{requests: 8, commits: 1, records: 100, topics: 100, keys: 10_000}},
		{"many", shape{requests: 1, commits: 100, records: 1, topics: 1, keys: 10_000}},
		{"conditional", shape{requests: 1, commits: 30, records: 1, topics: 1, keys: 10_000, conditional: true}},
		{"one", shape{requests: 1, commits: 1, records: 1, topics: 1, keys: 10_000}},
	} {
		b.Run(load.name, load.run)
	}
}

func usage(b *testing.B) (used unix.Rusage) {
	testkit.Check(b, unix.Getrusage(unix.RUSAGE_SELF, &used))
	return used
}

func processTime(b *testing.B) time.Duration {
	used := usage(b)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// orders returns values that compress about as well as real ones.
func orders(random *rand.Rand) (values [1024][]byte) {
	for i := range values {
		values[i] = fmt.Appendf(nil, `{"order":"%016x","customer":"customer-%04d","status":"placed","city":"Lisbon","at":17672256%05d,`+
			`"items":[{"sku":%05d,"qty":1,"cents":%05d},{"sku":%05d,"qty":2,"cents":%05d}],"trace":"%016x%016x%016x%09x"}`,
			random.Uint64(), random.IntN(1e4), random.IntN(1e5), random.IntN(1e5), random.IntN(1e5), random.IntN(1e5), random.IntN(1e5),
			random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64N(1<<36))
	}
	return values
}

func (s shape) run(b *testing.B) {
	l := &leader{replica: &replica{t: b, fs: vfs.Default, dir: b.TempDir()}, now: epoch}
	l.open()
	defer l.m.Close()
	topics := make([]string, s.topics)
	for i := range topics {
		topics[i] = fmt.Sprint("orders-", i)
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: topics[i]})
	}
	random := rand.New(rand.NewPCG(1, 2))
	values, versions := orders(random), make([]api.Position, s.keys)
	var head api.Position
	var raw int
	drafts := make([]api.Draft, s.records)
	var req command.Commit
	nextEntry := func() store.Entry {
		l.now = l.now.Add(5 * time.Millisecond)
		e := store.Entry{Cluster: "first", Time: l.now.UnixMilli()}
		for range s.requests {
			req.Data = req.Data[:0]
			for range s.commits {
				commit, topic := api.Commit{Records: drafts}, topics[random.IntN(s.topics)]
				for i := range drafts {
					head++
					key := int(head)
					if s.keys > 0 {
						key = random.IntN(s.keys)
					}
					drafts[i] = api.Draft{Topic: topic, Key: fmt.Sprint("customer-", key), Value: values[int(head)%len(values)], JSON: true}
					raw += len(drafts[i].Key) + len(drafts[i].Value)
					if s.conditional {
						commit.Conditions = []api.Condition{{Topic: topic, Key: drafts[i].Key, After: versions[key]}}
						versions[key] = head
					}
				}
				req.Add(&commit)
			}
			id := command.RequestID{Deadline: l.now.Add(30 * time.Second)}
			binary.BigEndian.PutUint64(id.ID[:], random.Uint64())
			e.Commands = append(e.Commands, encode(b, fsm.Commit, &req, id))
		}
		return e
	}

	// Making the entries is timed on its own thread's clock, and left out.
	start, blocks, making := processTime(b), usage(b).Oublock, time.Duration(0)
	for int(head) < b.N {
		var entries []store.Entry
		making += threadTime(b, func() {
			for range 16 {
				entries = append(entries, nextEntry())
			}
		})
		for _, e := range entries {
			l.apply(e)
		}
	}
	testkit.Check(b, l.db.Flush())
	b.ReportMetric(float64(processTime(b)-start-making)/float64(head), "cpu-ns/op")
	b.ReportMetric(float64(usage(b).Oublock-blocks)*512/float64(raw), "written/raw")
	b.ReportMetric(float64(l.db.Metrics().DiskSpaceUsage())/float64(raw), "disk/raw")
	l.read(func(v *fsm.View) {
		if v.Head != head {
			b.Fatalf("%d records were stored, of %d", v.Head, head)
		}
	})
}

func threadTime(b *testing.B, work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Timespec
	testkit.Check(b, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before))
	work()
	testkit.Check(b, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after))
	return time.Duration(after.Nano() - before.Nano())
}
