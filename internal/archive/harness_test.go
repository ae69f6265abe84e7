package archive_test

import (
	"crypto/rand"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/cluster/entrycodec"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
)

// site is a bucket. Nodes reach it through faults, and the test directly.
type site struct {
	bucket.Dir
	faults *buckettest.Faulty
	keep   time.Duration
}

func newSite(t *testing.T) *site {
	dir := bucket.Dir(t.TempDir())
	return &site{Dir: dir, faults: buckettest.Wrap(dir)}
}

// door returns another way to the same bucket, with faults of its own.
func (s *site) door() *site { return &site{Dir: s.Dir, faults: buckettest.Wrap(s.Dir), keep: s.keep} }

// failPuts is a full bucket.
func failPuts(op buckettest.Op, _ string) (f buckettest.Fault) {
	if op == buckettest.Put {
		f.Err = buckettest.ErrInjected
	}
	return f
}

func hangDeletes(op buckettest.Op, _ string) buckettest.Fault {
	return buckettest.Fault{Hang: op == buckettest.Delete}
}

var absent = buckettest.Always(buckettest.Fault{Err: buckettest.ErrInjected})

type node struct {
	*engine.Engine
	t    *testing.T
	site *site
	cfg  replica.Config
}

// start starts a node, which has no archive if s is nil.
func start(t *testing.T, s *site, cfg replica.Config) *node {
	if cfg.ReserveBytes, cfg.MinFreeBytes, cfg.LeaderWait = -1, 1, 20*time.Second; cfg.Dir == "" {
		cfg.Dir = t.TempDir()
	}
	if cfg.PeerAdvertise != "" {
		cfg.PeerListener = testkit.Must(net.Listen("tcp", cfg.PeerAdvertise))
	}
	var to archive.Config
	if s != nil {
		to = archive.Config{Bucket: s.faults, URL: "file://" + string(s.Dir), Keep: s.keep}
	}
	e := testkit.Must(engine.OpenArchiving(t.Context(), cfg, to))
	t.Cleanup(func() { testkit.Check(t, e.Close()) })
	return &node{e, t, s, cfg}
}

// startAlone starts a cluster of one with a topic "t", and waits for its first base.
func startAlone(t *testing.T, s *site, cfg replica.Config) *node {
	n := start(t, s, cfg)
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	n.sync()
	return n
}

// startCluster starts a node for each site, with a topic "t".
func startCluster(t *testing.T, cfg replica.Config, sites ...*site) (nodes []*node) {
	for range sites {
		address, release, err := child.ReservePort()
		testkit.Check(t, err)
		t.Cleanup(release)
		cfg.Peers = append(cfg.Peers, address)
	}
	for i, s := range sites {
		cfg.Name, cfg.PeerAdvertise = string(rune('a'+i)), cfg.Peers[i]
		nodes = append(nodes, start(t, s, cfg))
	}
	do(nodes[0], wire.InitCluster, wire.Empty{})
	do(nodes[0], wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	return nodes
}

func (n *node) lead() {
	testkit.Eventually(n.t, "the node leads", func() bool {
		c, err := wire.Transfer.Call(n.t.Context(), n, &wire.TransferRequest{To: n.cfg.Name})
		return err == nil && c.Leader == n.cfg.Name
	})
}

func do[In, Out any](n *node, op wire.Typed[In, Out], in In) *Out {
	n.t.Helper()
	out, err := op.Call(n.t.Context(), n, &in)
	if err != nil {
		n.t.Fatalf("%s: %v", op.Name, err)
	}
	return out
}

// commitOf returns a commit of one record of key "k", whose value does not compress.
func commitOf(size int) *encoded.Batch {
	value := make([]byte, size)
	_, _ = rand.Read(value)
	var b encoded.Batch
	b.Add(&api.Commit{Records: []api.Draft{{Topic: "t", Key: "k", Value: value}}})
	return &b
}

func (n *node) append(size int) api.Position {
	n.t.Helper()
	out, err := wire.Commit.Call(n.t.Context(), n, commitOf(size))
	testkit.Check(n.t, err)
	if refusal := out.Outcomes[0].Error; refusal != nil {
		n.t.Fatal(refusal)
	}
	return out.Outcomes[0].Last
}

func (n *node) sync() *api.ArchiveStatus {
	n.t.Helper()
	return do(n, wire.SyncArchive, wire.SyncArchiveRequest{})
}

func (n *node) status() *api.ArchiveStatus { return do(n, wire.GetArchive, wire.Empty{}) }

func (n *node) list() *archive.Listing {
	return testkit.Must(archive.List(n.t.Context(), n.site, n.status().History))
}

// checkReplay fails unless each base of the last range, with the entries after it, gives the
// state that the node has now.
func (n *node) checkReplay() {
	n.t.Helper()
	want := do(n, wire.GetHash, wire.Empty{})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "later"}) // The state may end with a mark, which is not shipped alone.
	n.sync()
	ranges := n.list().Ranges()
	last := ranges[len(ranges)-1]
	bases := slices.DeleteFunc(slices.Clone(last.Bases), func(o archive.Object) bool { return o.Index > want.Index })
	if len(bases) == 0 {
		n.t.Fatalf("no base is as old as entry %d", want.Index)
	}
	for _, base := range bases {
		if got := replay(n.t, n.site, base, last, want.Index); got != want.Hash {
			n.t.Errorf("the replay from entry %d to %d gives another state", base.Index, want.Index)
		}
	}
}

func replay(t *testing.T, b bucket.Bucket, base archive.Object, r archive.Range, through uint64) (hash string) {
	dir := filepath.Join(t.TempDir(), "store")
	body := testkit.Must(b.Get(t.Context(), base.Key, 0, bucket.ToEnd))
	testkit.Check(t, errors.Join(snapshot.Unpack(body, vfs.Default, dir), body.Close()))
	db := testkit.Must(store.Open(dir, store.Options{}))
	defer db.Release()
	var m fsm.Machine
	testkit.Check(t, m.Load(db))
	defer m.Close()
	for _, o := range r.LogsAfter(base.Index) {
		for _, e := range testkit.Must(archive.ReadEntries(t.Context(), b, o)) {
			if len(e.Data) > 0 && e.Index <= through {
				entry := testkit.Must(new(entrycodec.Decoder).Decode(e.Data))
				entry.Index, entry.Term = e.Index, e.Term
				testkit.Must(m.Apply([]store.Entry{entry}, store.Applied{Index: e.Index, Term: e.Term}))
			}
		}
	}
	testkit.Check(t, m.Read(func(v *fsm.View) (err error) {
		hash, err = v.Hash(t.Context())
		return err
	}))
	return hash
}
