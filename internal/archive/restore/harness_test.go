package restore_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/restore"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
)

// node is a cluster of one.
type node struct {
	*client.Client
	t      *testing.T
	engine *engine.Engine
	bucket bucket.Bucket
}

// serve starts a node, which has no archive if b is nil.
func serve(t *testing.T, dir string, b bucket.Bucket) *node { return serveAt(t, dir, b, time.Now) }

func serveAt(t *testing.T, dir string, b bucket.Bucket, now func() time.Time) *node {
	var to archive.Config
	if b != nil {
		to = archive.Config{Bucket: b, URL: "s3://the/archive"}
	}
	e := testkit.Must(engine.OpenArchiving(t.Context(), replica.Config{Dir: dir, ReserveBytes: -1, MinFreeBytes: 1, Now: now}, to))
	c := (*client.Client)(rpc.New(rpc.Config{Nodes: []wire.Backend{e}, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { testkit.Check(t, errors.Join(c.Close(), e.Close())) })
	return &node{c, t, e, b}
}

// begin starts a new node with a topic "t", and waits for its first base.
func begin(t *testing.T, b bucket.Bucket) *node {
	n := serve(t, t.TempDir(), b)
	n.declare("t", api.TopicSettings{Partitions: 2})
	n.sync()
	return n
}

// beginInDir is begin for a parallel test that changes the archive's files.
func beginInDir(t *testing.T) *node {
	t.Parallel()
	return begin(t, bucket.Dir(t.TempDir()))
}

func (n *node) declare(topic string, settings api.TopicSettings) {
	testkit.Must(n.DeclareTopic(n.t.Context(), topic, settings))
}

// add commits a record to "t" for each key, and returns the last position. Values do not compress.
func (n *node) add(keys ...string) api.Position {
	var records []api.Draft
	for _, key := range keys {
		records = append(records, api.Draft{Key: key, Value: []byte(rand.Text())})
	}
	return testkit.Must(n.Append(n.t.Context(), "t", records...))
}

func (n *node) sync() api.ArchiveStatus {
	return testkit.Must(n.SyncArchive(n.t.Context(), testkit.Patience))
}

func (n *node) list() *archive.Listing {
	return testkit.Must(archive.List(n.t.Context(), n.bucket, n.sync().History))
}

func collect[T any](seq iter.Seq2[T, error]) (list []T) {
	for item, err := range seq {
		list = append(list, testkit.Must(item, err))
	}
	return list
}

func (n *node) read(topic string) []api.Record {
	return collect(n.Read(n.t.Context(), client.Query{Topic: topic}))
}

// wantKeys checks the keys of the records of "t". An erasure's has a minus before it.
func (n *node) wantKeys(want string) {
	n.t.Helper()
	var keys []string
	for _, r := range n.read("t") {
		if r.IsErasure() {
			r.Key = "-" + r.Key
		}
		keys = append(keys, r.Key)
	}
	if got := strings.Join(keys, " "); got != want {
		n.t.Fatalf("the topic has %q, want %q", got, want)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.2000s, want %.2000s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// run restores into a new directory, which must not exist after a failure.
func run(t *testing.T, source restore.Source, target restore.Target) (dir string, _ *restore.Result, _ error) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "data")
	result, err := restore.Run(t.Context(), source, restore.Options{Target: target, Node: replica.Config{Dir: dir}, Hash: true})
	if _, statErr := os.Stat(dir); err != nil && !errors.Is(statErr, fs.ErrNotExist) {
		t.Fatalf("the directory is left after %v", err)
	}
	return dir, result, err
}

// restored serves a restore of the node's archive, without an archive.
func (n *node) restored(target restore.Target) (*node, *restore.Result) {
	n.t.Helper()
	dir, result, err := run(n.t, restore.Source{Bucket: n.bucket}, target)
	testkit.Check(n.t, err)
	return serve(n.t, dir, nil), result
}

func (n *node) wantRefusal(target restore.Target, parts ...string) {
	n.t.Helper()
	_, _, err := run(n.t, restore.Source{Bucket: n.bucket}, target)
	testkit.WantText(n.t, err, parts...)
}

func (n *node) verify() *restore.Report {
	scratch := n.t.TempDir()
	report := testkit.Must(restore.Verify(n.t.Context(), restore.Source{Bucket: n.bucket}, scratch))
	wantEqual(n.t, "the files that are left", len(testkit.Must(os.ReadDir(scratch))), 0)
	return report
}

// stop closes the node, so that it does not repair its archive.
func (n *node) stop() { testkit.Check(n.t, n.engine.Close()) }

func (n *node) path(key string) string { return filepath.Join(string(n.bucket.(bucket.Dir)), key) }

func (n *node) remove(key string) { testkit.Check(n.t, os.Remove(n.path(key))) }

// damage flips a bit in the middle of an object.
func (n *node) damage(key string) {
	data := testkit.Must(os.ReadFile(n.path(key)))
	data[len(data)/2] ^= 1
	testkit.Check(n.t, os.WriteFile(n.path(key), data, 0o600))
}
