package restore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/archive/restore"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// shop counts the records of each key in a table, and has a queue that fails on the key "bad".
type shop struct {
	counts            *client.Table[int]
	projection, queue *client.Consumer
}

func newShop(n *node) shop {
	cfg := client.ConsumerConfig{Topics: []string{"t"}, Start: api.Earliest(), MaxAttempts: 1}
	s := shop{counts: client.NewTable[int](n.Client, "counts")}
	s.projection = client.Project(n.Client, "count", client.Tables(s.counts), cfg, client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
		count, _, err := s.counts.In(tx).Get(ctx, m.Key)
		return errors.Join(err, s.counts.In(tx).Put(m.Key, count+1))
	}))
	s.queue = client.Work(n.Client, "jobs", cfg, client.OnRecord(func(_ context.Context, _ *client.Tx, m client.Message) error {
		if m.Key == "bad" {
			return errors.New("no good")
		}
		return nil
	}))
	return s
}

// catchUp runs the consumers until they have passed a position.
func (s shop) catchUp(t *testing.T, through api.Position) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	testkit.Check(t, errors.Join(s.projection.Declare(ctx), s.queue.Declare(ctx)))
	running.Go(func() {
		if err := client.Run(ctx, s.projection, s.queue); err != nil {
			t.Error(err)
		}
	})
	testkit.Check(t, errors.Join(s.projection.Wait(ctx, through), s.queue.Wait(ctx, through)))
}

func TestARestoreGivesTheWholeStateThroughAFaultyEncryptedBucket(t *testing.T) {
	buckettest.OnEachBackend(t, func(t *testing.T, l buckettest.Location) {
		ctx := t.Context()
		n := begin(t, l.Open(t, buckettest.KeyFile(t)))
		before := newShop(n)
		before.catchUp(t, n.add("a", "bad", "a", "b"))
		for range 4 {
			n.sync()
			n.add("c")
		}
		testkit.Check(t, n.ScheduleAfter(ctx, "t", "reminder", time.Hour, api.Draft{Key: "later"}))
		want := testkit.Must(n.VerifyCluster(ctx))
		records, schedules := n.read("t"), collect(n.Schedules(ctx, "t", ""))
		n.add("lost")
		n.sync()

		faulty := buckettest.Wrap(n.bucket)
		faulty.Set(buckettest.Random(1, 4))
		var done, total int64
		source := restore.Source{Bucket: faulty, Progress: func(_ string, d, t int64) { done, total = d, t }}
		dir, result, err := run(t, source, restore.Target{Index: want.Index})
		testkit.Check(t, err)
		wantEqual(t, "the hash", result.Hash, want.Members[0].Hash)
		wantEqual(t, "writes to the bucket", faulty.Calls(buckettest.Put)+faulty.Calls(buckettest.Delete), 0)
		if done == 0 || done > total {
			t.Errorf("the progress ended at %d of %d", done, total)
		}

		r := serve(t, dir, nil)
		after := newShop(r)
		wantEqual(t, "the records", r.read("t"), records)
		wantEqual(t, "the schedules", collect(r.Schedules(ctx, "t", "")), schedules)
		wantEqual(t, "the table", r.read("counts"), n.read("counts"))
		for _, c := range []*client.Consumer{after.projection, after.queue} {
			report := testkit.Must(c.Report(ctx))
			wantEqual(t, "paused", report.PausedByRestore, true)
			wantEqual(t, "the pending records", *report.Topics[0].Pending, 4)
			testkit.Check(t, c.Resume(ctx))
		}
		after.catchUp(t, r.add("a"))
		wantEqual(t, "the dead letters", len(collect(after.queue.DeadLetters(ctx))), 1)
		for key, want := range map[string]int{"a": 3, "c": 4, "lost": 0} {
			got, _, err := after.counts.Get(ctx, key)
			wantEqual(t, "the count of "+key, testkit.Must(got, err), want)
		}

		faulty.Set(buckettest.Random(2, 4))
		wantEqual(t, "the problems", testkit.Must(restore.Verify(ctx, source, t.TempDir())).Problems, nil)
		for _, keyFile := range []string{"", buckettest.KeyFile(t)} {
			if _, _, err := run(t, restore.Source{Bucket: l.Open(t, keyFile)}, restore.Target{}); !errors.Is(err, bucket.ErrKey) {
				t.Errorf("the key file %q gives %v", keyFile, err)
			}
		}
	})
}

func TestARestoreToAPositionEndsWithAWholeCommit(t *testing.T) {
	n := beginInDir(t)
	n.add("a")
	var batch encoded.Batch // One command, in one entry.
	for _, keys := range []string{"b", "c c c", "d d"} {
		var commit api.Commit
		for key := range strings.FieldsSeq(keys) {
			commit.Records = append(commit.Records, api.Draft{Topic: "t", Key: key})
		}
		batch.Add(&commit)
	}
	testkit.Must(wire.Commit.Call(t.Context(), n.engine, &batch))
	n.sync()
	for position, want := range map[api.Position]string{1: "a", 2: "a b", 4: "a b", 5: "a b c c c", 6: "a b c c c", 7: "a b c c c d d"} {
		r, result := n.restored(restore.Target{Position: position})
		r.wantKeys(want)
		wantEqual(t, "the position", int(result.Position), len(strings.Fields(want)))
		if next := r.add("new"); next <= 7 {
			t.Errorf("position %d is used again", next)
		}
	}
	n.wantRefusal(restore.Target{Position: 8}, "does not reach position 8", "position 7")
	n.wantRefusal(restore.Target{Position: 1, Index: 9}, "only one of")
}

func TestARestoreToATimeHasNoLaterCommit(t *testing.T) {
	n := beginInDir(t)
	var times []time.Time
	for _, key := range []string{"a", "b"} {
		testkit.Eventually(t, "the clock has moved", func() bool { return times == nil || time.Since(times[0]) > 2*time.Millisecond })
		times = append(times, testkit.Must(n.Record(t.Context(), "t", n.add(key))).Time)
	}
	n.sync()
	for at, want := range map[time.Time]string{times[0]: "a", times[1].Add(-time.Millisecond): "a", times[1]: "a b", times[1].Add(time.Hour): "a b"} {
		r, _ := n.restored(restore.Target{Time: at})
		r.wantKeys(want)
	}
	n.wantRefusal(restore.Target{Time: times[0].Add(-time.Hour)}, "does not go back to", "the first point")
}

func TestARestoreToATimeGoesPastAClockThatWasAhead(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	n := serveAt(t, t.TempDir(), bucket.Dir(t.TempDir()), func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) })
	n.declare("t", api.TopicSettings{})
	n.sync()
	ahead.Store(int64(48 * time.Hour))
	n.add("a")
	n.sync()
	ahead.Store(0)
	n.add("b")
	testkit.Eventually(t, "a base follows the correction", func() bool { return len(n.list().Bases) == 2 })
	n.add("c")
	n.sync()
	r, _ := n.restored(restore.Target{Time: time.Now()})
	r.wantKeys("a b c")
}

func TestARestoreUndoesADeletionButNoErasure(t *testing.T) {
	n := beginInDir(t)
	ctx := t.Context()
	n.add("ada", "bob", "ada", "cy")
	secret := n.read("t")[0].Value
	testkit.Check(t, n.ScheduleAfter(ctx, "t", "reminder", time.Hour, api.Draft{Key: "ada", Value: secret}))
	beforeErasure := n.add("di")
	testkit.Must(n.Erase(ctx, "t", "ada", client.EraseOptions{}))
	n.add("ada")
	testkit.Check(t, n.DeleteTopic(ctx, "t"))
	n.sync()

	r, _ := n.restored(restore.Target{})
	_, err := r.Topic(ctx, "t")
	testkit.WantCode(t, err, api.ErrTopicNotFound)

	deletions := testkit.Must(restore.Deletions(ctx, restore.Source{Bucket: n.bucket}, time.Now().Add(-time.Hour)))
	if len(deletions) != 1 || deletions[0].Kind != "topic" || deletions[0].Name != "t" {
		t.Fatalf("the deletions are %+v", deletions)
	}
	r, result := n.restored(restore.Target{Index: deletions[0].Before})
	r.wantKeys("bob cy di -ada ada")
	wantEqual(t, "the keys erased again", result.ErasedKeys, 0)

	dir, result, err := run(t, restore.Source{Bucket: n.bucket}, restore.Target{Position: beforeErasure})
	testkit.Check(t, err)
	wantEqual(t, "the keys erased again", result.ErasedKeys, 1)
	testkit.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && bytes.Contains(testkit.Must(os.ReadFile(path)), secret) {
			t.Errorf("%s has an erased value", path)
		}
		return err
	}))
	r = serve(t, dir, nil)
	r.wantKeys("bob cy di -ada")
	wantEqual(t, "the schedules", collect(r.Schedules(ctx, "t", "")), nil)
}

func TestAKeyStaysErasedAcrossAHoleAndALostErasureIsNamed(t *testing.T) {
	n := beginInDir(t)
	early := n.add("ada", "bob")
	n.sync()
	testkit.Must(n.Erase(t.Context(), "t", "ada", client.EraseOptions{}))
	l := n.list()
	n.stop()
	erasure := l.Erasures[0].Key
	whole := testkit.Must(os.ReadFile(n.path(erasure)))

	n.remove(erasure)
	testkit.WantText(t, n.verify().Problems, `lacks the erasure at index`, `in topic "t"`)
	testkit.Check(t, os.WriteFile(n.path(erasure), whole[1:], 0o600))
	n.wantRefusal(restore.Target{Position: early}, erasure+" is damaged", "erased keys could come back")

	testkit.Check(t, os.WriteFile(n.path(erasure), whole, 0o600))
	n.remove(l.Logs[len(l.Logs)-1].Key)
	r, _ := n.restored(restore.Target{Position: early})
	r.wantKeys("bob -ada")
}

func TestAHoleRefusesAndNamesTheLastPoint(t *testing.T) {
	for name, spoil := range map[string]func(*node, string){"missing": (*node).remove, "damaged": (*node).damage} {
		t.Run(name, func(t *testing.T) {
			n := beginInDir(t)
			n.add("a")
			logs := n.list().Logs
			last := logs[len(logs)-1].Index
			n.add("b")
			bad := n.list().Logs[len(logs)].Key
			n.add("c")
			n.sync()
			n.stop()
			wantEqual(t, "the problems", n.verify().Problems, nil)

			spoil(n, bad)
			for _, target := range []restore.Target{{}, {Position: 3}, {Time: time.Now()}, {Index: last + 1}} {
				n.wantRefusal(target, "has a hole", fmt.Sprintf("--until-index %d", last), "position 1")
			}
			r, _ := n.restored(restore.Target{Index: last})
			r.wantKeys("a")
			problems := n.verify().Problems
			if testkit.WantText(t, problems, fmt.Sprintf("has a hole after index %d", last)); name == "damaged" {
				testkit.WantText(t, problems, bad+" is damaged")
			}
		})
	}
}

func TestALaterBaseRestoresWhatFollowsAHole(t *testing.T) {
	n := beginInDir(t)
	n.add("a")
	logs := n.list().Logs
	n.add("b", "c")
	lost := n.list().Logs[len(logs)].Key
	whole := testkit.Must(os.ReadFile(n.path(lost)))
	n.remove(lost)
	n.add("d")
	n.sync() // It notices, and takes a base.
	n.add("e")
	bases := n.list().Bases
	n.stop()

	r, _ := n.restored(restore.Target{})
	r.wantKeys("a b c d e")
	n.wantRefusal(restore.Target{Position: 2}, "has a hole", "position 1")

	testkit.Check(t, os.WriteFile(n.path(lost), whole, 0o600))
	for position, want := range map[api.Position]string{3: "a b c", 4: "a b c d", 5: "a b c d e"} { // Before, at and after the second base.
		r, _ = n.restored(restore.Target{Position: position})
		r.wantKeys(want)
	}
	n.damage(bases[1].Key)
	r, result := n.restored(restore.Target{})
	r.wantKeys("a b c d e")
	wantEqual(t, "what was avoided", result.Avoided, []string{bases[1].Key + " is damaged"})
	wantEqual(t, "the problems", n.verify().Problems, result.Avoided)
	n.damage(bases[0].Key)
	n.wantRefusal(restore.Target{}, "no whole base")
}

func TestARestoreOutlastsAStallAndGivesUpOnADeadBucket(t *testing.T) {
	n := beginInDir(t)
	n.add("a")
	n.sync()
	faulty := buckettest.Wrap(n.bucket)
	var seen sync.Map
	faulty.Set(func(op buckettest.Op, key string) buckettest.Fault {
		_, again := seen.LoadOrStore(key, true)
		return buckettest.Fault{Hang: op == buckettest.Get && !again && strings.Contains(key, "/base/"), PageSize: 1}
	})
	_, result, err := run(t, restore.Source{Bucket: faulty, Patience: 4 * time.Second}, restore.Target{})
	wantEqual(t, "the position", testkit.Must(result, err).Position, 1)

	for _, part := range []string{"/base/0", "/log/0"} {
		faulty.Set(func(op buckettest.Op, key string) buckettest.Fault {
			return buckettest.Fault{Truncate: strings.Contains(key, part)}
		})
		_, _, err = run(t, restore.Source{Bucket: faulty, Patience: time.Second}, restore.Target{})
		testkit.WantText(t, err, "the bucket keeps failing")
	}
	_, _, err = run(t, restore.Source{Bucket: bucket.Dir(t.TempDir())}, restore.Target{})
	testkit.WantText(t, err, "no archive at this URL")
}

func TestOverdueSchedulesAreAnnouncedAndFireOnce(t *testing.T) {
	n := beginInDir(t)
	ctx := t.Context()
	at := testkit.Must(n.Commit(ctx, api.Commit{
		Records:   []api.Draft{{Topic: "t", Key: "a"}},
		Schedules: []api.Schedule{{ScheduleKey: api.ScheduleKey{Topic: "t", Name: "soon"}, Delay: new(10 * time.Millisecond), Record: api.Draft{Key: "due"}}},
	})).Last
	fired := func(n *node) {
		testkit.Eventually(t, "the schedule has fired", func() bool { return collect(n.Schedules(ctx, "t", "")) == nil })
		n.wantKeys("a due")
	}
	fired(n)
	n.sync()
	for target, overdue := range map[restore.Target]int64{{Position: at}: 1, {}: 0} {
		r, result := n.restored(target)
		wantEqual(t, "the overdue schedules", result.OverdueSchedules, overdue)
		fired(r)
	}
}

func TestARestoredClusterHasAHistoryOfItsOwn(t *testing.T) {
	buckettest.OnEachBackend(t, func(t *testing.T, l buckettest.Location) {
		ctx := t.Context()
		n := begin(t, l.Open(t, ""))
		n.add("a")
		n.add("b")
		old := n.sync().History
		n.stop()
		objects := testkit.Must(bucket.ListAll(ctx, n.bucket, old+"/", ""))
		dir, _, err := run(t, restore.Source{Bucket: n.bucket}, restore.Target{Position: 1})
		r := serve(t, testkit.Must(dir, err), n.bucket)
		r.sync()
		r.add("c")
		testkit.Must(r.Erase(ctx, "t", "a", client.EraseOptions{}))
		young := r.sync().History

		wantEqual(t, "the ancestor's objects", testkit.Must(bucket.ListAll(ctx, n.bucket, old+"/", "")), objects)
		n.wantRefusal(restore.Target{}, "--history", old, young)
		for history, want := range map[string]string{old: "a b", young: "c -a"} {
			dir, result, err := run(t, restore.Source{Bucket: n.bucket, History: history}, restore.Target{})
			serve(t, testkit.Must(dir, err), nil).wantKeys(want)
			wantEqual(t, "where else keys were erased", result.ErasedElsewhere, map[string][]string{old: {young}}[history])
		}
		report := n.verify()
		wantEqual(t, "the problems", report.Problems, nil)
		wantEqual(t, "the ranges", len(report.Spans), 2)
	})
}
