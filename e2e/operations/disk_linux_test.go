package operations

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestAFullDiskRefusesAppendsLosesNothingAndRecovers(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"n1": 1, "n3": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			disk := filepath.Join(dir, name)
			testkit.Check(t, os.Mkdir(disk, 0o700))
			if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=64m"); err != nil {
				testkit.Missing(t, "root, to mount a tmpfs: "+err.Error())
			}
			t.Cleanup(func() { testkit.Check(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
			nodes := testkit.Must(proctest.New(dir, proctest.Config{Nodes: size}))
			small := nodes.Nodes[size-1]
			t.Cleanup(func() {
				if nodes.Close(); t.Failed() {
					t.Log(small.Log())
				}
			})
			c, ctx := furnish(t, nodes), t.Context()
			c.run(0, "n1    leader", "cluster", "transfer", "n1")
			testkit.Must(c.DeclareTopic(ctx, "kept", api.TopicSettings{}))
			appendNoise(t, c.Client, "kept", 5, 10)

			// A refusal may be brief, because trimming the Raft log gives its space back.
			stored := 0
			for tries := 0; ; tries++ {
				testkit.Check(t, small.WaitReady()) // So that it does not fall behind what it can report.
				_, err := c.Append(ctx, "t", noise(1, 512<<10)...)
				if !errors.Is(err, api.ErrDiskFull) || !strings.Contains(err.Error(), name) {
					testkit.Check(t, err)
					stored++
				} else if strings.Contains(c.run(0, "", "cluster", "status"), "disk nearly full") {
					break
				}
				if tries > 200 {
					t.Fatalf("after %d appends of 512 KiB, the status does not report a full disk", stored)
				}
			}

			// The first start spends the reserve, unless the appends have, and the second finds it spent.
			for _, filler := range []string{"filler-1", "filler-2"} {
				testkit.Check(t, small.Stop())
				if err := os.WriteFile(filepath.Join(disk, filler), make([]byte, 64<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
					t.Fatalf("fill the rest: %v", err)
				}
				testkit.Check(t, small.Start())
				testkit.Check(t, small.WaitReady())
			}
			own := connect(t, client.Config{Addrs: []string{small.Addr}})
			if _, err := own.Append(ctx, "kept", noise(1, 10)...); !errors.Is(err, api.ErrDiskFull) {
				t.Errorf("after a restart: got %v", err)
			}
			if got := len(readAll(t, own, "t")); got != stored {
				t.Errorf("it holds %d of %d records", got, stored)
			}
			group := testkit.Must(own.Join(ctx, "g", client.ConsumerConfig{Topics: []string{"kept"}}, client.CommitManually))
			testkit.Must(group.Poll(ctx, api.MaxWait))
			testkit.Check(t, errors.Join(group.Commit(ctx), group.Close()))

			testkit.Check(t, own.DeleteTopic(ctx, "t"))
			testkit.Eventually(t, "appends resume", func() bool {
				_, err := c.Append(ctx, "kept", noise(1, 10)...)
				return !errors.Is(err, api.ErrDiskFull)
			})
			if got := len(readAll(t, own, "kept")); got != 6 {
				t.Errorf("the other topic holds %d records", got)
			}
			c.healthy(size)
		})
	}
}

func storeOf(dir string) string { return testkit.Must(filepath.Glob(filepath.Join(dir, "store-*")))[0] }

// flipBit flips a bit in the middle of a stopped node's largest file, and returns its number.
func flipBit(t *testing.T, dir string) (name string) {
	var largest []byte
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(storeOf(dir), "*"))) {
		if data := testkit.Must(os.ReadFile(path)); store.IsDataFile(path) && len(data) > len(largest) {
			largest, name = data, path
		}
	}
	largest[len(largest)/2] ^= 1
	testkit.Check(t, os.WriteFile(name, largest, 0o600))
	return strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
}

// rewriteChunk changes a stopped node's first chunk, under a good checksum.
func rewriteChunk(t *testing.T, dir string, edit func([]byte)) {
	db := testkit.Must(store.Open(storeOf(dir), store.Options{MustExist: true}))
	defer db.Release()
	rows := store.NewReader(db)
	defer rows.Close()
	key, value, _ := rows.First(store.Chunks.Key(), store.PrefixEnd(store.Chunks.Key()))
	value = append([]byte(nil), value...)
	edit(value)
	testkit.Check(t, errors.Join(db.Set(key, value, pebble.NoSync), db.Persist(t.Context())))
}

// fillForDamage writes more than a node reads when it starts, which is the records
// that are not yet indexed.
func fillForDamage(t *testing.T, c *client.Client) (records int) {
	const commits, each = 4, 10_000
	for range commits {
		drafts := noise(each, 50)
		for i := range drafts {
			drafts[i].Key, drafts[i].Tags = strconv.Itoa(i), []string{"a", "b", "c"}
		}
		testkit.Must(c.Append(t.Context(), "t", drafts...))
	}
	return commits * each
}

func TestACorruptStoreStopsItsNodeAndDoesNotSpread(t *testing.T) {
	c := startCluster(t, proctest.Config{})
	records, n := fillForDamage(t, c.Client), c.Nodes[2]
	for _, damage := range []func() (named string){
		func() string { return flipBit(t, n.Dir) },
		func() string {
			rewriteChunk(t, n.Dir, func(chunk []byte) { chunk[0] = 0xff })
			return storeOf(n.Dir)
		},
	} {
		testkit.Check(t, n.WaitReady())
		testkit.Check(t, n.Stop())
		named, logged := damage(), len(n.Log())
		if n.Start() == nil { // A compaction may come upon the damage before any read.
			_ = n.WaitReady()
		}
		for after := 0; after < records; after += 10_000 {
			_, _ = plain.New(t, n.URL).Try("GET /v1/topics/t/records?limit=10000&after="+strconv.Itoa(after), nil)
		}
		if err, log := n.Wait(), n.Log()[logged:]; err == nil || n.Running() || !strings.Contains(log, named) || !strings.Contains(log, "logd cluster replace") {
			t.Fatalf("want it stopped over %s, got %v:\n%s", named, err, log)
		}
		if got := len(readAll(t, c.Client, "t")); got != records {
			t.Errorf("the others hold %d records", got)
		}
		testkit.Check(t, os.RemoveAll(n.Dir))
		testkit.Check(t, n.Start())
		c.run(0, n.Name, "cluster", "replace", n.Name)
		c.healthy(3)
	}
}

func TestAnEmbeddedNodeTellsItsHostOfACorruptStore(t *testing.T) {
	t.Parallel()
	cfg := logd.Config{Dir: t.TempDir(), Logger: quiet}
	n := testkit.Must(logd.Open(t.Context(), cfg))
	testkit.Must(n.Client().DeclareTopic(t.Context(), "t", api.TopicSettings{}))
	fillForDamage(t, n.Client())
	testkit.Check(t, n.Close())
	rewriteChunk(t, cfg.Dir, func(chunk []byte) { chunk[0] = 0xff })

	n, err := logd.Open(t.Context(), cfg)
	testkit.Check(t, err)
	go func() { _, _ = n.Client().Record(t.Context(), "t", 1) }()
	if <-n.Done(); !strings.Contains(n.Err().Error(), storeOf(cfg.Dir)) {
		t.Errorf("got %v", n.Err())
	}
	testkit.Check(t, n.Close())
}

func TestVerifyFindsTheReplicaThatDiffersUnderLoad(t *testing.T) {
	c := startCluster(t, proctest.Config{})
	appendNoise(t, c.Client, "t", 1, 100)
	l, n := startLoad(t, c.Client, "t", 10), c.Nodes[1]
	c.run(0, "n1    leader", "cluster", "transfer", "n1")
	first := connect(t, client.Config{Addrs: []string{c.Nodes[0].Addr}})
	for range 3 {
		// On waking it gets the entry to be verified in the midst of others.
		n.Pause()
		l.await(3)
		verified := make(chan api.Verification)
		go func() {
			v, _ := first.VerifyCluster(t.Context())
			verified <- v
		}()
		l.await(10)
		n.Resume()
		if v := <-verified; !v.Agree || len(v.Members) != 3 {
			t.Fatalf("got %+v", v)
		}
	}
	testkit.Check(t, n.Stop())
	rewriteChunk(t, n.Dir, func(chunk []byte) { chunk[len(chunk)-1]++ })
	testkit.Check(t, n.Start())
	testkit.Check(t, n.WaitReady())
	if v := testkit.Must(c.VerifyCluster(t.Context())); v.Agree || v.Members[0].Hash != v.Members[2].Hash || v.Members[1].Hash == "" {
		t.Errorf("got %+v", v)
	}
	c.run(1, "the nodes differ", "cluster", "verify")
	l.stop()
}
