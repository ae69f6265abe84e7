package fsm_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

// segments is the archive of all tests. It holds a *log.SegmentData under its checksum.
var segments sync.Map

func archived(s log.Segment) *log.SegmentData {
	data, _ := segments.Load(s.Object)
	return data.(*log.SegmentData)
}

// readUncached is read on a node whose cache is empty.
func (r *replica) readUncached(fn func(*fsm.View)) {
	r.t.Helper()
	var cold log.ColdRead
	attempt := func(v *fsm.View) error {
		fn(v)
		return nil
	}
	err := r.m.ReadCold(&cold, attempt)
	if errors.Is(err, log.ErrNotFetched) {
		for _, need := range cold.Needs {
			testkit.Check(r.t, need.Keep(archived(need.Segment)))
		}
		err = r.m.ReadCold(&cold, attempt)
	}
	testkit.Check(r.t, err)
}

func (l *leader) upload(t *log.Topic, d *log.SegmentDraft, replaces string) command.PutSegment {
	object, err := d.Encode()
	testkit.Check(l.t, err)
	d.Object = fmt.Sprint(d.Checksum)
	data, err := d.Decode(object)
	testkit.Check(l.t, err)
	segments.Store(d.Object, data)
	req := fsm.SegmentCommand(t.ID, d.Segment)
	req.Replaces = replaces
	return *req
}

// uploadDue uploads the segments that a local limit would make due, and rewrites the stale ones.
func (l *leader) uploadDue(limit int64) (uploaded []command.PutSegment) {
	l.read(func(v *fsm.View) {
		for _, t := range v.All() {
			limited := *t
			if limited.LocalMaxBytes = limit; t.IsReadModel() {
				continue
			}
			for _, d := range v.DueSegments(&limited, v.Timeline, 2) {
				uploaded = append(uploaded, l.upload(t, d, ""))
			}
			for s := range v.StaleSegments(t) {
				d, err := archived(s).Rewrite(s, v.HeldIn(t, s))
				testkit.Check(l.t, err)
				uploaded = append(uploaded, l.upload(t, d, s.Object))
			}
		}
	})
	return uploaded
}

func (l *leader) cool(limit int64) {
	for _, req := range l.uploadDue(limit) {
		mustRun(l, fsm.PutSegment, req)
	}
}

func (l *leader) fillCopies() {
	var due []*command.FillCopies
	l.read(func(v *fsm.View) {
		for _, t := range v.All() {
			if req := v.PlanFill(t); req != nil {
				due = append(due, req)
			}
		}
	})
	for _, req := range due {
		mustRun(l, fsm.FillCopies, *req)
	}
}

// cooling moves a world's records to the archive while its property runs.
type cooling struct {
	*rand.Rand
	// uploaded is committed only at the next step, so other commands come between.
	uploaded []command.PutSegment
}

func (w *world) coolSome() {
	c := w.cooling
	if c == nil || c.IntN(4) > 0 {
		return
	}
	for _, req := range c.uploaded {
		_, _ = run(w.leader, fsm.PutSegment, req) // Retention or a deletion may have overtaken it.
	}
	c.uploaded = w.uploadDue([]int64{1, 100, 30_000}[c.IntN(3)])
}

// checkCold checks the counters and the catalogue, and that every other command would have had the
// same result if no record had gone cold.
func (w *world) checkCold() {
	w.read(func(v *fsm.View) {
		for _, t := range v.All() {
			var records, size int64
			for rec := range v.Each(log.Range{Topic: t, Through: log.End}) {
				if rec.IsStub() != (rec.Position <= t.Cold.Through) {
					w.t.Fatalf("record %d of %s is on the wrong side of %d", rec.Position, t.Name, t.Cold.Through)
				} else if rec.IsStub() {
					records, size = records+1, size+int64(len(v.Whole(rec).Body))
				}
			}
			if records != t.Cold.Records || size != t.Cold.Bytes {
				w.t.Fatalf("%s has %d cold records of %d bytes, and counts %+v", t.Name, records, size, t.Cold)
			}
			stale := slices.Collect(v.StaleSegments(t))
			for s := range v.Segments(t, 0) {
				if s.Through <= t.RemovedThrough || s.After >= t.RemovedThrough && int64(len(v.HeldIn(t, s))) != s.Records && !slices.Contains(stale, s) {
					w.t.Fatalf("%s keeps removed records in %+v", t.Name, s)
				}
			}
		}
	})

	isCold := func(e store.Entry) bool {
		return len(e.Commands) == 1 && (e.Commands[0][0] == 100 || e.Commands[0][0] == 101)
	}
	entries := slices.Clone(w.entries)
	for i := range entries {
		if isCold(entries[i]) {
			entries[i].Commands = [][]byte{encode(w.t, fsm.Pin, &command.None{}, command.RequestID{})}
		}
	}
	for i, results := range newReplica(w.t, 0).apply(entries...) {
		const compact = 5 // Replicas may differ in whether a sweep of the indexes is still due.
		if !isCold(w.entries[i]) && entries[i].Commands[0][0] != compact && !slices.EqualFunc(results, w.results[i], bytes.Equal) {
			w.t.Fatalf("entry %d gives %q with cold records, and %q without", i, w.results[i], results)
		}
	}
}

func coldLeader(t *testing.T, keys ...string) *leader {
	l := newLeader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "a", TopicSettings: api.TopicSettings{Partitions: 1}})
	for _, key := range keys {
		if _, err := l.commit(api.Commit{Records: []api.Draft{{Topic: "a", Key: key, Value: []byte("value of " + key)}}}); err != nil {
			t.Fatal(err)
		}
	}
	return l
}

func TestADeadLetterOfAColdRecordOutlivesRetention(t *testing.T) {
	t.Parallel()
	l, key := coldLeader(t, "k"), api.ConsumerKey{Type: api.Queue, Name: "q"}
	l.cool(1)
	mustRun(l, fsm.Declare, command.Declare{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"a"}, Start: api.Earliest(), MaxAttempts: 1}})
	taken, err := l.receive(command.Receive{ConsumerKey: key})
	testkit.Check(t, err)
	mustRun(l, fsm.Nack, command.Nack{ConsumerKey: key, Receipts: []string{taken[0].Receipt}, Error: "no"})
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "a", TopicSettings: api.TopicSettings{Retention: api.Retention{MaxBytes: new(int64(1))}}})

	for _, held := range []int64{1, 0} { // Retention waits for the copy's body.
		var topic log.TopicID
		l.read(func(v *fsm.View) { topic = v.Named("a").ID })
		mustRun(l, fsm.Compact, command.Compact{Topic: uint64(topic), Scale: 1})
		l.consumer(key, func(v *fsm.View, c *consumers.Consumer) {
			dead := queue.DeadLetters(v.Env, c, 0, 10).DeadLetters
			if len(dead) != 1 || string(dead[0].Record.Decode().Value) != "value of k" || v.Named("a").Records != held {
				t.Fatalf("the dead letters are %+v, and the topic holds %d records, want %d", dead, v.Named("a").Records, held)
			}
		})
		l.fillCopies()
	}
}

func TestASegmentOfAnEarlierTermIsRefused(t *testing.T) {
	t.Parallel()
	l := coldLeader(t, "k")
	req := l.uploadDue(1)[0]
	late := store.Entry{Term: 2, Time: l.now.UnixMilli(), Commands: [][]byte{encode(t, fsm.PutSegment, &req, command.RequestID{})}}
	if _, err := fsm.PutSegment.Decode(l.apply(late)[0][0]); !errors.Is(err, api.ErrConflict) {
		t.Fatalf("got %v", err)
	}
}

func TestAPageOfSparseColdRecordsEndsEarlyAndMissesNone(t *testing.T) {
	t.Parallel()
	w := &world{leader: coldLeader(t)}
	for range 100 {
		_, _ = w.commit(api.Commit{Records: []api.Draft{{Topic: "a", Key: "k", Value: []byte("v")}}})
		w.cool(1)
	}
	first, _ := w.page([]string{"a"}, reads.Selection{Key: "k"})
	all, _ := w.readAll(w.replica, []string{"a"}, reads.Selection{Key: "k"})
	if first.CaughtUp || first.Records.Len() != 64 || len(all) != 100 {
		t.Fatalf("the first page has %d records, and all have %d", first.Records.Len(), len(all))
	}
}

func TestRecordsGoColdByAge(t *testing.T) {
	t.Parallel()
	l := coldLeader(t, "first")
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "a", TopicSettings: api.TopicSettings{Retention: api.Retention{LocalMaxAge: new(40 * time.Second)}}})
	var got []int64
	for _, d := range []time.Duration{5 * time.Second, 40 * time.Second, 5 * time.Second} { // At 45 s the first waits for company, and at 50 s the second is due too.
		l.jump(d)
		_, _ = l.commit(api.Commit{Records: []api.Draft{{Topic: "a"}}})
		l.cool(0)
		l.read(func(v *fsm.View) { got = append(got, v.Named("a").Cold.Records) })
	}
	if want := []int64{0, 0, 2}; !reflect.DeepEqual(got, want) {
		t.Fatalf("the cold records numbered %v, want %v", got, want)
	}
}
