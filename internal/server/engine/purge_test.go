package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
)

// secrets is a set of random texts, by which records are found in files. The compression
// of tables and entries only replaces repeats, so it leaves the first occurrence of each
// intact.
type secrets map[string]bool

const secretBytes = 16

func (s secrets) add() string {
	text := rand.Text()
	s[text[5:][:secretBytes]] = true // Compression may merge its ends with the neighbouring bytes.
	return text
}

func (s secrets) countIn(content []byte) (n int) {
	for i := range len(content) - secretBytes + 1 {
		if c := content[i]; c >= '2' && c <= 'Z' && s[string(content[i:i+secretBytes])] {
			n++
		}
	}
	return n
}

// filesIn lists the files under dir that hold a secret.
func (s secrets) filesIn(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if content, _ := os.ReadFile(path); s.countIn(content) > 0 {
			paths = append(paths, strings.TrimPrefix(path, dir))
		}
		return nil
	})
	return paths
}

// testCluster is a cluster whose clock the test can put forward.
type testCluster struct {
	t          *testing.T
	readAheads atomic.Int64
	members    []*clusterNode
}

// clusterNode is a node, and the slog.Handler of its own log.
type clusterNode struct {
	node
	slog.Handler
	cfg replica.Config
	// noted, purged and failed count what it has logged about purges.
	noted, purged, failed atomic.Int32
}

func (*clusterNode) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (m *clusterNode) Handle(_ context.Context, r slog.Record) error {
	for text, count := range map[string]*atomic.Int32{"will be purged": &m.noted, "purged deleted": &m.purged, "still in this node's files": &m.failed} {
		if strings.Contains(r.Message, text) {
			count.Add(1)
		}
	}
	return nil
}

func openCluster(t *testing.T, size int, raftLog string) *testCluster {
	s := &testCluster{t: t}
	var peers []string
	for range size {
		address, release, err := child.ReservePort()
		testkit.Check(s.t, err)
		t.Cleanup(release)
		peers = append(peers, address)
	}
	for _, address := range peers {
		m := &clusterNode{Handler: slog.DiscardHandler}
		m.cfg = replica.Config{
			Dir: t.TempDir(), RaftLog: raftLog, PeerAdvertise: address, Peers: peers, Logger: slog.New(m),
			LeaderWait: 20 * time.Second, ReserveBytes: -1, Store: store.Options{MemTableBytes: 1 << 20},
			Now: func() time.Time { return time.Now().Add(time.Duration(s.readAheads.Load())) },
		}
		s.members = append(s.members, m)
		s.start(m)
	}
	testkit.Check(s.t, s.members[0].replica.Init(t.Context()))
	return s
}

func (s *testCluster) start(m *clusterNode) {
	cfg := m.cfg
	cfg.PeerListener = testkit.Must(net.Listen("tcp", cfg.PeerAdvertise))
	m.node = start(s.t, cfg)
}

// awaitPurge advances the clock until every member has purged, which must take at most
// limit. No file may then hold a secret.
func (s *testCluster) awaitPurge(gone secrets, limit time.Duration) {
	s.t.Helper()
	for _, m := range s.members {
		testkit.Eventually(s.t, "the purge is noted", func() bool { return m.noted.Load() > 0 })
	}
	s.readAheads.Add(int64(16 * time.Minute))
	for _, m := range s.members {
		testkit.Eventually(s.t, "the purge is over", func() bool {
			if m.failed.Swap(0) > 0 { // The jump may cause an election.
				s.readAheads.Add(int64(3 * time.Minute))
			}
			return m.purged.Load() > 0
		})
		var left []string
		defer func() {
			if left != nil {
				s.t.Error("secrets are left in", left)
			}
		}()
		testkit.Eventually(s.t, "the files are deleted", func() bool { left = gone.filesIn(m.cfg.Dir); return left == nil })
	}
	if passed := time.Duration(s.readAheads.Load()); passed > limit {
		s.t.Errorf("that took %v", passed)
	}
}

func TestADeletionLeavesBackupsAtOnceAndEveryFileWithinTheHour(t *testing.T) {
	for _, raftLog := range []string{"bolt", "segments"} {
		t.Run(raftLog, func(t *testing.T) {
			t.Parallel()
			s := openCluster(t, 3, raftLog)
			n, stopped := s.members[0], s.members[2]
			gone, kept, quoted := secrets{}, secrets{}, secrets{}
			for topic, kind := range map[string]api.TopicKind{"events": api.Events, "kept": api.Events, "table": api.ReadModel} {
				do(n.node, wire.PutTopic, wire.PutTopicRequest{Topic: topic, TopicSettings: api.TopicSettings{Kind: kind}})
			}
			queue := api.ConsumerKey{Type: api.Queue, Name: "q"}
			do(n.node, wire.Declare, wire.DeclareRequest{ConsumerKey: queue, ConsumerSettings: api.ConsumerSettings{Topics: []string{"events"}, MaxAttempts: 1}})
			// The deleted topics fill too little of the blob files to trigger a rewrite by
			// their size alone.
			for range 20 {
				var c api.Commit
				for i := range 200 {
					c.Records = append(c.Records, api.Draft{Topic: "kept", Value: []byte(kept.add() + strings.Repeat(".", 400))})
					if i < 40 {
						c.Records = append(c.Records, api.Draft{Topic: "table", Key: gone.add(), Value: []byte(gone.add())},
							api.Draft{Topic: "events", Key: gone.add(), Value: []byte(gone.add())})
					}
				}
				n.commit(c)
			}
			job := do(n.node, wire.Receive, wire.ReceiveRequest{ConsumerKey: queue, Limit: 1}).Deliveries[0]
			do(n.node, wire.Nack, wire.NackRequest{ConsumerKey: queue, Receipts: []string{job.Receipt}, Error: gone.add()})
			if testkit.Check(s.t, stopped.replica.Sync(t.Context())); gone.countIn(n.backup()) < len(gone)/2 {
				t.Fatal("the search does not see into a backup")
			}
			if found := strings.Join(gone.filesIn(n.cfg.Dir), " "); !strings.Contains(found, ".sst") || !strings.Contains(found, ".blob") || !strings.Contains(found, "raft-") {
				t.Fatal("the search sees only into", found)
			}
			refused := api.Commit{Records: []api.Draft{{Topic: "events", Key: quoted.add()}}}
			n.commit(refused)
			refused.Conditions = []api.Condition{{Topic: "events", Key: refused.Records[0].Key, After: 1}}
			var batch encoded.Batch
			if batch.Add(&refused); !errors.Is(do(n.node, wire.Commit, batch).Outcomes[0].Error, api.ErrConflict) {
				t.Fatal("no answer quotes the key")
			}

			testkit.Check(s.t, stopped.Close())
			do(n.node, wire.DeleteConsumer, queue)
			do(n.node, wire.DeleteTopic, wire.DeleteTopicRequest{Topic: "events"})
			do(n.node, wire.DeleteTopic, wire.DeleteTopicRequest{Topic: "table"})
			backup := s.members[1].backup()
			if left := gone.countIn(backup) + quoted.countIn(backup); left > 0 {
				t.Fatalf("a backup holds %d secrets", left)
			}
			s.start(stopped)
			testkit.Check(s.t, n.Close())
			s.start(n)
			s.awaitPurge(gone, time.Hour)

			fromBackup := &clusterNode{node: restored(t, backup)}
			testkit.Check(s.t, stopped.Close())
			s.start(stopped)
			for _, m := range append(s.members, fromBackup) {
				if missing := len(kept) - kept.countIn(readValues(m.node, "kept")); missing != 0 {
					t.Errorf("%d records of another topic are missing", missing)
				}
			}
		})
	}
}

func readValues(n node, topic string) (values []byte) {
	for after := api.Position(0); ; {
		page := do(n, wire.Read, wire.ReadRequest{Topic: topic, Selection: wire.Selection{After: &after}})
		if page.Records.Len() == 0 {
			return values
		}
		for r := range page.Records.All() {
			values, after = append(values, r.Body...), r.Position
		}
	}
}

func TestWhatRetentionAndCompactionRemoveIsGoneWithinADay(t *testing.T) {
	for _, stopped := range []bool{false, true} {
		s := openCluster(t, 1, "")
		n, gone, kept := s.members[0], secrets{}, secrets{}
		do(n.node, wire.PutTopic, wire.PutTopicRequest{Topic: "events"})
		do(n.node, wire.PutTopic, wire.PutTopicRequest{Topic: "table", TopicSettings: api.TopicSettings{Kind: api.ReadModel}})
		// Retention cuts through the one chunk of these.
		n.commit(api.Commit{Records: []api.Draft{
			{Topic: "events", Value: []byte(gone.add())}, {Topic: "events", Value: []byte(kept.add())}, {Topic: "table", Key: "k", Value: []byte(gone.add())},
		}})
		if gone.countIn(n.backup()) != len(gone) {
			t.Fatal("the search does not see into a backup")
		}
		n.commit(api.Commit{Records: []api.Draft{{Topic: "table", Key: "k", Value: []byte(kept.add())}}})
		do(n.node, wire.PutTopic, wire.PutTopicRequest{Topic: "events", TopicSettings: api.TopicSettings{Retention: api.Retention{MaxBytes: new(int64(50))}}})
		for _, topic := range []string{"events", "table"} {
			do(n.node, wire.CompactTopic, wire.TopicRequest{Topic: topic})
		}

		if stopped {
			testkit.Check(s.t, n.Close())
			s.readAheads.Add(int64(23 * time.Hour))
			s.start(n)
		} else {
			s.readAheads.Add(int64(12 * time.Hour))
			s.awaitPurge(gone, 24*time.Hour)
		}
		if backup := n.backup(); gone.countIn(backup) > 0 || kept.countIn(backup) != len(kept) {
			t.Errorf("a backup holds %d records that were removed, and %d that were not", gone.countIn(backup), kept.countIn(backup))
		}
	}
}
