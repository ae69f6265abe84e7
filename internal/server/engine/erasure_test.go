package engine

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func erasing(topic string, wait time.Duration) wire.EraseRequest {
	return wire.EraseRequest{Topic: topic, Key: "ada", Wait: wait}
}

func TestAnErasureLeavesBackupsAtOnceAndEveryFileByTheEndOfItsWait(t *testing.T) {
	for _, raftLog := range []string{"bolt", "segments"} {
		t.Run(raftLog, func(t *testing.T) {
			t.Parallel()
			s := openCluster(t, 3, raftLog)
			n, gone, kept := s.members[0], secrets{}, secrets{}
			for topic, kind := range map[string]api.TopicKind{"events": api.Events, "table": api.ReadModel} {
				do(n.node, wire.PutTopic, wire.PutTopicRequest{Topic: topic, TopicSettings: api.TopicSettings{Kind: kind}})
			}
			queue := api.ConsumerKey{Type: api.Queue, Name: "q"}
			do(n.node, wire.Declare, wire.DeclareRequest{ConsumerKey: queue, ConsumerSettings: api.ConsumerSettings{Topics: []string{"events"}, MaxAttempts: 1}})
			// The key shares each chunk with others, and fills too little of the blob files to
			// trigger a rewrite by its size alone.
			for range 20 {
				var c api.Commit
				for i := range 200 {
					if i%40 == 0 {
						c.Records = append(c.Records, api.Draft{Topic: "events", Key: "ada", Tags: []string{gone.add()}, Value: []byte(gone.add())})
					}
					c.Records = append(c.Records, api.Draft{Topic: "events", Key: fmt.Sprint(i), Value: []byte(kept.add() + rand.Text() + rand.Text() + strings.Repeat(".", 400))})
				}
				n.commit(c)
				n.commit(api.Commit{Records: []api.Draft{{Topic: "table", Key: "ada", Value: []byte(gone.add())}}})
			}
			do(n.node, wire.CompactTopic, wire.TopicRequest{Topic: "table"})
			job := do(n.node, wire.Receive, wire.ReceiveRequest{ConsumerKey: queue, Limit: 1}).Deliveries[0]
			do(n.node, wire.Nack, wire.NackRequest{ConsumerKey: queue, Receipts: []string{job.Receipt}, Error: gone.add()})
			n.commit(api.Commit{Schedules: []api.Schedule{{
				ScheduleKey: api.ScheduleKey{Topic: "events", Name: "reminder"}, Delay: new(time.Hour), Record: api.Draft{Key: "ada", Value: []byte(gone.add())},
			}}})
			for _, m := range s.members {
				if found := gone.countIn(m.backup()); found < len(gone)/2 {
					t.Fatalf("the search finds only %d of %d secrets in a backup", found, len(gone))
				}
				if found := strings.Join(gone.filesIn(m.cfg.Dir), " "); !strings.Contains(found, ".sst") || !strings.Contains(found, ".blob") || !strings.Contains(found, "raft-") {
					t.Fatal("the search sees only into", found)
				}
			}

			preview := erasing("events", 0)
			preview.DryRun = true
			want := api.Erasure{Records: 100, DeadLetters: 1, Schedules: 1}
			if got := do(n.node, wire.Erase, preview); *got != want {
				t.Fatalf("a dry run gives %+v, want %+v", got, want)
			}
			got := do(s.members[1].node, wire.Erase, erasing("events", 0))
			if want.Tombstone = got.Tombstone; *got != want {
				t.Fatalf("the erasure gives %+v, want %+v", got, want)
			}
			do(n.node, wire.Erase, erasing("table", 0))
			backup := s.members[2].backup()
			if left := gone.countIn(backup); left > 0 {
				t.Errorf("a backup holds %d secrets", left)
			}

			do(s.members[1].node, wire.Erase, erasing("events", 5*time.Minute))
			for _, m := range s.members {
				if left := gone.filesIn(m.cfg.Dir); left != nil {
					t.Error("secrets are left in", left)
				}
			}
			if !do(n.node, wire.Verify, wire.Empty{}).Agree {
				t.Error("the replicas differ")
			}
			for _, m := range []node{s.members[2].node, restored(t, backup)} {
				if missing := len(kept) - kept.countIn(readValues(m, "events")); missing != 0 {
					t.Errorf("%d records of other keys are missing", missing)
				}
			}
		})
	}
}

func TestAnErasureWaitsForABackupThatBeganEarlier(t *testing.T) {
	t.Parallel()
	n, gone := openCluster(t, 1, "").members[0], secrets{}
	do(n.node, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	n.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: "ada", Value: []byte(gone.add())}}})
	backup := testkit.Must(n.replica.OpenBackup(t.Context()))
	if err := errorOf(n.node, wire.Erase, erasing("t", time.Second)); !errors.Is(err, api.ErrWaitTimeout) || gone.filesIn(n.cfg.Dir) == nil {
		t.Fatalf("with a backup open: %v", err)
	}
	testkit.Check(t, backup.Close())
	if do(n.node, wire.Erase, erasing("t", 5*time.Minute)); gone.filesIn(n.cfg.Dir) != nil {
		t.Error("secrets are left in", gone.filesIn(n.cfg.Dir))
	}
}

func TestAnErasureOutlivesItsLeaderAndItsWaitNamesThatMember(t *testing.T) {
	t.Parallel()
	s := openCluster(t, 3, "")
	do(s.members[0].node, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	var leader, other *clusterNode
	testkit.Eventually(t, "a node leads", func() bool {
		for i, m := range s.members {
			if m.replica.Leading() {
				leader, other = m, s.members[(i+1)%3]
			}
		}
		return leader != nil
	})
	gone := secrets{}
	var c api.Commit
	for range 3 * eraseWork {
		c.Records = append(c.Records, api.Draft{Topic: "t", Key: "ada", Value: []byte(gone.add())})
	}
	leader.commit(c)
	begun, _, err := propose(t.Context(), leader.Engine, fsm.Erase, &command.Erase{Topic: "t", Key: []byte("ada")}, command.RequestID{})
	if err != nil || begun.Done {
		t.Fatalf("the first step gives %+v, %v", begun, err)
	}
	leader.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: "ada", Value: []byte("later")}}})
	name := leader.replica.Status(t.Context()).Name
	testkit.Check(t, leader.Close())

	testkit.Eventually(t, "the next leader finishes the erasure", func() bool {
		topic, err := wire.GetTopic.Call(t.Context(), other.node, &wire.TopicRequest{Topic: "t"})
		return err == nil && topic.Records == 2
	})
	if values := readValues(other.node, "t"); !strings.HasSuffix(string(values), "later") {
		t.Errorf("the topic holds %q", values)
	}
	err = errorOf(other.node, wire.Erase, erasing("t", 5*time.Minute))
	if !errors.Is(err, api.ErrWaitTimeout) || !strings.Contains(err.Error(), fmt.Sprintf("member %q (it cannot be reached", name)) {
		t.Fatalf("with %s down: %v", name, err)
	}
	if left := gone.filesIn(other.cfg.Dir); left != nil {
		t.Error("secrets are left in", left)
	}
	s.start(leader)
	testkit.Eventually(t, "the member answers", func() bool { return errorOf(other.node, wire.Erase, erasing("t", 5*time.Minute)) == nil })
	if left := gone.filesIn(leader.cfg.Dir); left != nil {
		t.Error("secrets are left on the member that returned, in", left)
	}
}

func TestAnErasureRemovesMoreSchedulesThanOneCommandDoes(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	var c api.Commit
	for i := range eraseWork/2 + 1 {
		key := "ada"
		if i == 0 {
			key = "bob"
		}
		c.Schedules = append(c.Schedules, api.Schedule{ScheduleKey: api.ScheduleKey{Topic: "t", Name: fmt.Sprint(i)}, Delay: new(time.Hour), Record: api.Draft{Key: key}})
	}
	n.commit(c)
	in := erasing("t", 0)
	out, err := n.Call(t.Context(), wire.Request{Op: wire.Erase.Op, In: &in, ID: wire.NewRequestID(time.Now().Add(time.Minute))})
	if testkit.Check(t, err); *out.(*api.Erasure) != (api.Erasure{Schedules: eraseWork / 2, Tombstone: 1}) {
		t.Errorf("the erasure gives %+v", out)
	}
	if left := do(n, wire.Erase, wire.EraseRequest{Topic: "t", Key: "bob", DryRun: true}); left.Schedules != 1 {
		t.Errorf("another key has %+v", left)
	}
}
