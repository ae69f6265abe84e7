//go:build !race

package contract

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
)

// This is the script from which the samples of an archive are recorded. A real leader writes every
// object. The commands that their entries may hold are left to the samples of a Raft log.

// archivingNode is a cluster of one.
type archivingNode struct {
	*client.Client
	t      *testing.T
	site   site
	engine *engine.Engine
}

func startArchiving(t *testing.T, s site, data string) archivingNode {
	cfg := replica.Config{Dir: data, ReserveBytes: -1, MinFreeBytes: 1}
	e := testkit.Must(engine.OpenArchiving(t.Context(), cfg, archive.Config{Bucket: s, URL: "file:///archive"}))
	c := (*client.Client)(rpc.New(rpc.Config{Nodes: []wire.Backend{e}, Logger: slog.New(slog.DiscardHandler)}))
	return archivingNode{c, t, s, e}
}

func (n archivingNode) stop() {
	n.sync()
	testkit.Check(n.t, errors.Join(n.Close(), n.engine.Close()))
}

func (n archivingNode) sync() (history string) {
	return testkit.Must(n.SyncArchive(n.t.Context(), testkit.Patience)).History
}

// add commits records, each given as KEY=VALUE.
func (n archivingNode) add(topic string, records ...string) api.Position {
	var drafts []api.Draft
	for _, record := range records {
		key, value, _ := strings.Cut(record, "=")
		drafts = append(drafts, api.Draft{Key: key, Value: []byte(value)})
	}
	return testkit.Must(n.Append(n.t.Context(), topic, drafts...))
}

// awaitObject waits until a folder of the node's history has an object.
func (n archivingNode) awaitObject(folder string) {
	prefix := n.sync() + folder
	testkit.Eventually(n.t, "there is an object in "+folder, func() bool {
		return len(testkit.Must(bucket.ListAll(n.t.Context(), n.site, prefix, ""))) > 0
	})
}

// now returns the point that the node is at, with the hash that the node itself has.
func (n archivingNode) now(records string) restorePoint {
	state := testkit.Must(wire.GetHash.Call(n.t.Context(), n.engine, &wire.Empty{}))
	return restorePoint{History: n.sync(), Index: state.Index, Hash: state.Hash, Records: records}
}

// recordArchive returns the sample of an archive with two histories. The second is a restore of the first.
func recordArchive(t *testing.T, key string) []byte {
	ctx, dir, data := t.Context(), t.TempDir(), t.TempDir()
	s := openSite(t, dir, key)
	n := startArchiving(t, s, data)
	testkit.Must(n.DeclareTopic(ctx, "local", api.TopicSettings{Partitions: 1}))
	n.add("local", "x=1")
	first := n.sync()
	testkit.Must(n.DeclareTopic(ctx, "cold", api.TopicSettings{Partitions: 1, Retention: api.Retention{LocalMaxBytes: new(int64(1))}}))
	n.add("cold", "a=1", "b=2", "c=3")
	testkit.Eventually(t, "the records are cold", func() bool { return testkit.Must(n.Topic(ctx, "cold")).Cold.Records == 3 })

	// A restore of these two reads the first segment, and must repeat the erasure.
	points := []restorePoint{{History: first, Position: n.add("local", "y=2"), Records: "a=1 c=3 -b x=1 y=2"}}
	n.add("local", "z=3")
	points = append(points, n.now("a=1 c=3 -b x=1 y=2 z=3"))
	testkit.Must(n.Erase(ctx, "cold", "b", client.EraseOptions{Wait: api.MaxErasureWait}))
	n.stop()

	n = startArchiving(t, s, data) // A new leader retires the segment that the erasure replaced.
	n.awaitObject("/cold/retired/")
	n.add("local", "long="+strings.Repeat("compressed", 500))
	n.stop()
	end := restorePoint{History: first, Records: "a=1 c=3 -b x=1 y=2 z=3 long=" + strings.Repeat("compressed", 500)}

	data, _ = s.restore(t, end)
	n = startArchiving(t, s, data)
	n.awaitObject("/cold/borrowed/")
	n.awaitObject("/cold/segment/")
	n.add("local", "second=4")
	points = append(points, end, restorePoint{History: n.sync(), Records: end.Records + " second=4"})
	n.stop()

	for i, p := range points {
		_, result := s.restore(t, p)
		if p.Hash != "" && p.Hash != result.Hash {
			t.Fatalf("the restore of entry %d does not give the state that the node had", p.Index)
		}
		points[i].Reached, points[i].Hash = result.Point, result.Hash
	}
	writeJSON(dir, sampleRestores, points)
	checkArchive(t, dir, key)
	return pack(dir)
}
