package restore_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/restore"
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
