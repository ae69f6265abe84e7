package restore_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/archive/restore"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
)

func (n *node) segments(history string) []bucket.Object {
	return testkit.Must(bucket.ListAll(n.t.Context(), n.bucket, history+"/cold/segment/", ""))
}

func TestARestoredClusterTakesOverItsAncestorsColdRecords(t *testing.T) {
	n := beginInDir(t)
	ctx := t.Context()
	for _, key := range []string{"ada", "bob", "cy"} {
		testkit.Must(n.Append(ctx, "t", api.Draft{Key: key, Value: bytes.Repeat([]byte(key), 300_000)}))
	}
	want := n.read("t")[1:]
	n.declare("t", api.TopicSettings{Partitions: 2, Retention: api.Retention{LocalMaxBytes: new(int64(1))}})
	testkit.Eventually(t, "all records are cold", func() bool { return testkit.Must(n.Topic(ctx, "t")).Cold.Records == 3 })
	cold := restore.Target{Index: testkit.Must(n.VerifyCluster(ctx)).Index}
	old := n.sync().History
	segments := n.segments(old)
	testkit.Must(n.Erase(ctx, "t", "ada", client.EraseOptions{}))
	n.sync()
	n.stop()
	wantEqual(t, "the problems", n.verify().Problems, nil)

	dir, result, err := run(t, restore.Source{Bucket: n.bucket}, cold)
	testkit.Check(t, err)
	wantEqual(t, "the cold records", result.Cold, restore.Cold{Records: 2, Archives: []string{"s3://the/archive"}})
	r := serve(t, dir, n.bucket)
	wantEqual(t, "the records", r.read("t")[:2], want)

	// Once its own folder holds them, it can be restored and read without the ancestor's.
	young := r.sync().History
	alone := bucket.Dir(t.TempDir())
	testkit.Eventually(t, "the segments are copied", func() bool {
		if len(r.segments(young)) == 0 {
			return false
		}
		r.sync()
		testkit.Check(t, os.RemoveAll(string(alone)))
		if os.CopyFS(string(alone)+"/"+young, os.DirFS(n.path(young))) != nil { // An upload may be under way.
			return false
		}
		dir, result, err = run(t, restore.Source{Bucket: alone}, restore.Target{})
		return err == nil && result.Cold.Missing == nil
	})
	wantEqual(t, "the records", serve(t, dir, alone).read("t")[:2], want)
	r.stop()

	last := segments[len(segments)-1].Key
	n.damage(last)
	testkit.WantText(t, n.verify().Problems, last+" is damaged, with")
	n.remove(last)
	testkit.WantText(t, n.verify().Problems, last+" is missing, with")
	_, result, err = run(t, restore.Source{Bucket: n.bucket, History: old}, cold)
	if !slices.Contains(testkit.Must(result, err).Cold.Missing, last) {
		t.Errorf("the restore misses %q, and not %s", result.Cold.Missing, last)
	}
}

func TestVerifyNamesASegmentThatOnlyAnUndoneDeletionNeeds(t *testing.T) {
	n := beginInDir(t)
	n.add("ada")
	n.declare("t", api.TopicSettings{Partitions: 2, Retention: api.Retention{LocalMaxBytes: new(int64(1))}})
	testkit.Eventually(t, "the record is cold", func() bool { return testkit.Must(n.Topic(t.Context(), "t")).Cold.Records == 1 })
	testkit.Check(t, n.DeleteTopic(t.Context(), "t"))
	segment := n.segments(n.sync().History)[0].Key
	n.stop()
	wantEqual(t, "the problems", n.verify().Problems, nil)
	n.remove(segment)
	testkit.WantText(t, n.verify().Problems, segment+" is missing, with")
}

// verifyAround runs a verification, and calls meanwhile before the first request that pauseAt picks.
func (n *node) verifyAround(pauseAt func(op buckettest.Op, key string) bool, meanwhile func()) *restore.Report {
	paused, resume, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	pause := sync.OnceFunc(func() {
		close(paused)
		select {
		case <-resume:
		case <-n.t.Context().Done():
		}
	})
	b := buckettest.Wrap(n.bucket)
	b.Set(func(op buckettest.Op, key string) (none buckettest.Fault) {
		if pauseAt(op, key) {
			pause()
		}
		return none
	})
	var report *restore.Report
	scratch := n.t.TempDir()
	go func() {
		var err error
		report, err = restore.Verify(n.t.Context(), restore.Source{Bucket: b}, scratch)
		done <- err
	}()
	testkit.Receive(n.t, paused)
	meanwhile()
	close(resume)
	testkit.Check(n.t, testkit.Receive(n.t, done))
	return report
}

func TestVerifyTellsWhatIsPrunedMeanwhileFromWhatIsLost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// The pruning comes before the nth such request in a folder.
		op         buckettest.Op
		folder     string
		nth        int32
		damageBase bool
	}{
		"segment":          {buckettest.Get, "/segment/", 1, false},
		"log":              {buckettest.List, "/log/", 2, false},
		"erasure":          {buckettest.List, "/erasure/", 2, false},
		"damaged new base": {buckettest.Get, "/segment/", 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, dir := t.Context(), t.TempDir()
			n := serve(t, dir, bucket.Dir(t.TempDir()))
			cool := func(topic string) {
				n.declare(topic, api.TopicSettings{Retention: api.Retention{LocalMaxBytes: new(int64(1))}})
				testkit.Must(n.Append(ctx, topic, api.Draft{Value: []byte("cold")}))
				testkit.Eventually(t, "the record is cold", func() bool { return testkit.Must(n.Topic(ctx, topic)).Cold.Records == 1 })
			}
			n.sync()
			cool("deleted")
			cool("kept")
			testkit.Check(t, n.DeleteTopic(ctx, "deleted"))
			n.declare("t", api.TopicSettings{})
			n.add("ada")
			testkit.Must(n.Erase(ctx, "t", "ada", client.EraseOptions{}))
			history := n.sync().History
			segments := n.segments(history)
			pruned, lost := segments[0].Key, segments[1].Key
			want := lost + " is missing"
			n.stop()

			var requests atomic.Int32
			report := n.verifyAround(func(op buckettest.Op, key string) bool {
				return op == c.op && strings.Contains(key, c.folder) && requests.Add(1) >= c.nth
			}, func() {
				cfg := replica.Config{Dir: dir, ReserveBytes: -1, MinFreeBytes: 1}
				e := testkit.Must(engine.OpenArchiving(ctx, cfg, archive.Config{Bucket: n.bucket, URL: "s3://the/archive", Keep: time.Second}))
				defer e.Close()
				testkit.Eventually(t, "the deleted topic's segment is pruned", func() bool {
					_, err := os.Stat(n.path(pruned))
					return err != nil
				})
				testkit.Check(t, e.Close())
				if n.remove(lost); c.damageBase {
					oldest := testkit.Must(archive.ListBases(ctx, n.bucket, history))[0].Key
					n.damage(oldest)
					want = oldest + " is damaged"
				}
			})
			if len(report.Problems) != 1 || !strings.HasPrefix(report.Problems[0], want) {
				t.Errorf("%s, and the problems are %q", want, report.Problems)
			}
		})
	}
}
