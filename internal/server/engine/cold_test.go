package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/cold"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

// coldRig is a node whose archive is a directory.
type coldRig struct {
	node
	dir    string
	bucket *buckettest.Faulty
	// want is what topic "t" held before it went cold.
	want []api.Record
}

func startCold(t *testing.T, data, dir string) *coldRig {
	return startColdOn(t, data, dir, bucket.Dir(dir))
}

func startColdOn(t *testing.T, data, dir string, b bucket.Bucket) *coldRig {
	r := &coldRig{dir: dir, bucket: buckettest.Wrap(b)}
	e, err := OpenArchiving(t.Context(), replica.Config{Dir: data, ReserveBytes: -1}, archive.Config{Bucket: r.bucket, URL: "file://" + dir})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, e.Close()) })
	r.node = node{e, t}
	return r
}

// openCold returns a node whose topic "t" has 30 records of three keys, all cold, in three segments.
func openCold(t *testing.T) *coldRig {
	t.Parallel()
	return startCold(t, t.TempDir(), t.TempDir()).fillAndCool()
}

func (r *coldRig) fillAndCool() *coldRig {
	r.retain(api.Retention{})
	for i := range 30 {
		value := bytes.Repeat(fmt.Appendf(nil, "%04d", i), 27_000)
		r.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: fmt.Sprint("k", i%3), Value: value, Headers: map[string]string{"n": fmt.Sprint(i)}}}})
	}
	r.want = r.all()
	r.retain(api.Retention{LocalMaxBytes: new(int64(1))})
	testkit.Eventually(r.t, "all records are cold", func() bool { return do(r.node, wire.GetTopic, wire.TopicRequest{Topic: "t"}).Cold.Records == 30 })
	return r
}

func (r *coldRig) retain(retention api.Retention) {
	do(r.node, wire.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1, Retention: retention}})
}

func (r *coldRig) all() []api.Record {
	return do(r.node, wire.Read, wire.ReadRequest{Topic: "t"}).Records.Decode()
}

func (r *coldRig) expect(what string, got, want []api.Record) {
	r.t.Helper()
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("%s gives %d records, which are not the %d that were written", what, len(got), len(want))
	}
}

func (r *coldRig) listed() []log.Segment {
	return peek(r.Engine, func(v *fsm.View) []log.Segment { return slices.Collect(v.Segments(v.Named("t"), 0)) })
}

func (r *coldRig) stored() []string {
	paths, err := filepath.Glob(filepath.Join(r.dir, "*", "cold", "segment", "[^.]*"))
	testkit.Check(r.t, err)
	return paths
}

func (r *coldRig) failSegments(f buckettest.Fault) {
	r.bucket.Set(func(_ buckettest.Op, key string) (none buckettest.Fault) {
		if strings.Contains(key, "/cold/") {
			return f
		}
		return none
	})
}

func TestAColdReadFailsWithoutTheArchiveAndIsWholeWithIt(t *testing.T) {
	r := openCold(t)
	jobs := api.ConsumerKey{Type: api.Queue, Name: "q"}
	for _, key := range []api.ConsumerKey{groupKey, jobs} {
		do(r.node, wire.Declare, wire.DeclareRequest{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, Start: api.Earliest()}})
	}
	for _, fault := range []buckettest.Fault{{Err: buckettest.ErrInjected}, {Truncate: true, Silent: true, Keep: 100}} {
		r.failSegments(fault)
		for name, err := range map[string]error{
			"read":    errorOf(r.node, wire.Read, wire.ReadRequest{Topic: "t"}),
			"get":     errorOf(r.node, wire.GetRecord, wire.RecordRequest{Topic: "t", Position: 1}),
			"latest":  errorOf(r.node, wire.Latest, wire.LatestRequest{Topic: "t", Key: "k0"}),
			"poll":    errorOf(r.node, wire.Poll, polling("a", 0)),
			"receive": errorOf(r.node, wire.Receive, wire.ReceiveRequest{ConsumerKey: jobs}),
		} {
			if !errors.Is(err, api.ErrArchiveUnavailable) {
				t.Errorf("%s under %+v: %v", name, fault, err)
			}
		}
	}
	if _, err := r.try(api.Commit{Records: []api.Draft{{Topic: "t"}}, Conditions: []api.Condition{{Topic: "t", Key: "k1"}}}); !errors.Is(err, api.ErrConflict) {
		t.Errorf("a cold key looks new: %v", err)
	}
	if at := do(r.node, wire.Seek, wire.SeekRequest{Topic: "t", Time: r.want[0].Time}).Partitions[0].Position; at == nil || *at != 1 {
		t.Errorf("a seek gives %v", at)
	}

	r.bucket.Set(nil)
	testkit.Eventually(t, "the failed downloads have ended", func() bool { return errorOf(r.node, wire.Read, wire.ReadRequest{Topic: "t"}) == nil })
	r.expect("a read", r.all(), r.want)
	r.expect("a poll", do(r.node, wire.Poll, polling("a", 0)).Records.Decode(), r.want)
	r.expect("get", []api.Record{do(r.node, wire.GetRecord, wire.RecordRequest{Topic: "t", Position: 1}).Decode()}, r.want[:1])
	r.expect("latest", []api.Record{do(r.node, wire.Latest, wire.LatestRequest{Topic: "t", Key: "k2"}).Decode()}, r.want[29:])
	job := do(r.node, wire.Receive, wire.ReceiveRequest{ConsumerKey: jobs}).Deliveries[0]
	if r.expect("a receive", []api.Record{job.Record.Decode()}, r.want[:1]); job.Attempt != 1 {
		t.Errorf("the outage cost the job attempts: it is at %d", job.Attempt)
	}
}

func TestColdRecordsSurviveAnEncryptedBucketThatOftenFails(t *testing.T) {
	buckettest.OnEachBackend(t, func(t *testing.T, at buckettest.Location) {
		r, random := startColdOn(t, t.TempDir(), "", at.Open(t, buckettest.KeyFile(t))), buckettest.Random(1, 6)
		r.bucket.Set(func(op buckettest.Op, key string) (none buckettest.Fault) {
			if strings.Contains(key, "/cold/segment/") {
				return random(op, key)
			}
			return none
		})
		r.fillAndCool()
		testkit.Eventually(t, "a read succeeds", func() bool {
			page, err := wire.Read.Call(t.Context(), r, &wire.ReadRequest{Topic: "t"})
			if err != nil {
				testkit.WantCode(t, err, api.ErrArchiveUnavailable)
				return false
			}
			r.expect("a read", page.Records.Decode(), r.want)
			return true
		})
	})
}

func TestAHangingArchiveHoldsUpOnlyColdReads(t *testing.T) {
	r := openCold(t)
	r.failSegments(buckettest.Fault{Hang: true})
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	for range maxPageSlots + 1 {
		go func() {
			_, err := wire.Read.Call(ctx, r, &wire.ReadRequest{Topic: "t"})
			ended <- err
		}()
	}
	last := r.fill(1).Last
	if got := do(r.node, wire.Read, wire.ReadRequest{Topic: "t", Selection: wire.Selection{From: &last}}).Records.Len(); got != 1 {
		t.Errorf("the tail has %d records", got)
	}
	cancel()
	for range maxPageSlots + 1 {
		if err := <-ended; err == nil {
			t.Error("a cold read succeeded")
		}
	}
}

func TestAnErasedColdKeyIsUnreadableAtOnceAndItsSegmentsAreRewritten(t *testing.T) {
	r := openCold(t)
	r.failSegments(buckettest.Fault{Err: buckettest.ErrInjected})
	r.retain(api.Retention{LocalMaxBytes: new(int64(0))})
	do(r.node, wire.Erase, wire.EraseRequest{Topic: "t", Key: "k1"})
	left := do(r.node, wire.Read, wire.ReadRequest{Topic: "t", Selection: wire.Selection{Key: "k1"}}).Records.Decode()
	if len(left) != 1 || !left[0].IsErasure() {
		t.Fatalf("the key has %d records", len(left))
	}
	c := &call{Engine: r.Engine, ctx: t.Context()}
	testkit.WantCode(t, c.awaitRewrites("t", time.Now()), api.ErrWaitTimeout)

	r.bucket.Set(nil)
	do(r.node, wire.Erase, wire.EraseRequest{Topic: "t", Key: "k2", Wait: testkit.Patience})
	var records int64
	for _, s := range r.listed() {
		records += s.Records
	}
	if records != 10 {
		t.Errorf("after the wait the segments hold %d records", records)
	}
	r.collect(newestBase, 0)
	if stored := r.collect(newestBase, 0); stored != 3 {
		t.Errorf("the archive has %d segments, want only the 3 rewritten ones", stored)
	}
	r.expect("a read", r.all()[:10], slices.DeleteFunc(r.want, func(rec api.Record) bool { return rec.Key != "k0" }))
}

// laterBase is a node whose archive has pruned every base before an index.
type laterBase struct {
	coldNode
	index uint64
}

func (n laterBase) Read(ctx context.Context, fn func(*fsm.View) error) error {
	return n.coldNode.Read(ctx, func(v *fsm.View) error {
		v.Archive.Mark.OldestBase = n.index
		return fn(v)
	})
}

const newestBase = 1 << 40

// collect runs a collector, and returns how many segments the archive has then.
func (r *coldRig) collect(oldestBase uint64, keep time.Duration) int {
	c := cold.Collector{Mover: &cold.Mover{Node: laterBase{coldNode{r.Engine}, oldestBase}, Bucket: r.bucket}, Keep: keep}
	testkit.Check(r.t, c.Collect(r.t.Context()))
	return len(r.stored())
}

func TestASegmentStaysWhileARestoreMayNeedIt(t *testing.T) {
	r := openCold(t)
	before := r.index()
	r.retain(api.Retention{MaxBytes: new(int64(15 * 108_100))})
	do(r.node, wire.CompactTopic, wire.TopicRequest{Topic: "t"})
	r.bucket.Set(buckettest.Always(buckettest.Fault{PageSize: 2}))
	got := []int{r.collect(newestBase, 0), r.collect(before, 0), r.collect(newestBase, time.Hour), r.collect(newestBase, 0)}
	if want := []int{3, 3, 3, 2}; !slices.Equal(got, want) {
		t.Fatalf("the archive held %v segments, want %v", got, want)
	}
	r.expect("a read", r.all(), r.want[15:])
}

func TestARestoredClusterBorrowsItsAncestorsSegmentsUntilItHasItsOwn(t *testing.T) {
	origin := openCold(t)
	backup, theirs, data := origin.backup(), origin.stored(), t.TempDir()
	testkit.WantText(t, errorOf(restored(t, backup), wire.Read, wire.ReadRequest{Topic: "t"}), "--archive file://"+origin.dir)
	_, err := Restore(t.Context(), bytes.NewReader(backup), replica.Config{Dir: data})
	testkit.Check(t, err)
	r := startCold(t, data, origin.dir)
	testkit.Eventually(t, "the segments are its own", func() bool {
		return !slices.ContainsFunc(r.listed(), func(s log.Segment) bool { return slices.Contains(theirs, filepath.Join(r.dir, s.Object)) })
	})

	do(origin.node, wire.DeleteTopic, wire.DeleteTopicRequest{Topic: "t"})
	left := func(descendantsOldestBase uint64) int {
		for range 3 { // One run retires, and the next deletes.
			r.collect(descendantsOldestBase, 0)
			origin.collect(newestBase, 0)
		}
		return len(slices.DeleteFunc(r.stored(), func(path string) bool { return !slices.Contains(theirs, path) }))
	}
	if got, want := []int{left(1), left(newestBase)}, []int{3, 0}; !slices.Equal(got, want) {
		t.Fatalf("the ancestor had %v segments while the descendant's first base was kept and after, want %v", got, want)
	}
	r.expect("a read", r.all(), origin.want)
}

func TestApplyingACommandNeverTouchesTheBucket(t *testing.T) {
	r := openCold(t)
	r.failSegments(buckettest.Fault{Hang: true})
	do(r.node, wire.Declare, wire.DeclareRequest{ConsumerKey: groupKey, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, Start: api.Earliest()}})
	do(r.node, wire.Reset, wire.ResetRequest{ConsumerKey: groupKey, Reset: api.Reset{To: api.After(2)}})
	r.commit(api.Commit{Records: []api.Draft{{Topic: "t"}}, Conditions: []api.Condition{{Topic: "t", Key: "k0", After: 28}}})
	do(r.node, wire.Erase, wire.EraseRequest{Topic: "t", Key: "k1"})
	r.retain(api.Retention{MaxBytes: new(int64(500_000))})
	if held := do(r.node, wire.CompactTopic, wire.TopicRequest{Topic: "t"}); held.Cold.Records != 4 {
		t.Errorf("retention left %+v", held.Cold)
	}
	do(r.node, wire.Verify, wire.Empty{})
	r.backup()
	do(r.node, wire.DeleteTopic, wire.DeleteTopicRequest{Topic: "t"})
}

func TestAJobThatWasTakenButCannotBeReadSpendsNoAttempt(t *testing.T) {
	r := openCold(t)
	jobs := api.ConsumerKey{Type: api.Queue, Name: "q"}
	do(r.node, wire.Declare, wire.DeclareRequest{ConsumerKey: jobs, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, Start: api.Earliest(), MaxAttempts: 1}})
	r.failSegments(buckettest.Fault{Err: buckettest.ErrInjected})
	c := &call{r.Engine, t.Context(), wire.Request{Op: wire.Receive.Op}}
	if got, err := c.take(&command.Receive{ConsumerKey: jobs}, new(queueAvailability)); err != nil || len(got.Deliveries) > 0 { // as if it had expected others
		t.Fatalf("got %+v, %v", got, err)
	}
	r.bucket.Set(nil)
	job := do(r.node, wire.Receive, wire.ReceiveRequest{ConsumerKey: jobs}).Deliveries[0]
	if r.expect("a receive", []api.Record{job.Record.Decode()}, r.want[:1]); job.Attempt != 1 {
		t.Fatalf("the job is at attempt %d", job.Attempt)
	}

	// Its dead letter has the whole record, before and after retention has removed that.
	do(r.node, wire.Nack, wire.NackRequest{ConsumerKey: jobs, Receipts: []string{job.Receipt}, Error: "no"})
	dead := func() []api.Record {
		return []api.Record{do(r.node, wire.DeadLetters, wire.ListRequest{ConsumerKey: jobs}).DeadLetters[0].Record.Decode()}
	}
	r.expect("the dead letters", dead(), r.want[:1])
	r.retain(api.Retention{MaxBytes: new(int64(1))})
	testkit.Eventually(t, "the topic is empty", func() bool { return do(r.node, wire.CompactTopic, wire.TopicRequest{Topic: "t"}).Records == 0 })
	r.expect("the dead letters", dead(), r.want[:1])
}

func TestALocalLimitNeedsAnArchive(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	for _, r := range []api.Retention{{LocalMaxBytes: new(int64(1))}, {LocalMaxAge: new(time.Hour)}} {
		err := errorOf(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Retention: r}})
		if !errors.Is(err, api.ErrInvalid) || !strings.Contains(err.Error(), "--archive") {
			t.Errorf("got %v", err)
		}
	}
}
