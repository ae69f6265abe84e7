package fsm_test

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

func init() { verbs["producer"], verbs["produce"] = (*step).newProducer, (*step).produce }

// produce sends one batch, with a commit for each record.
func (l *leader) produce(owner string, b encoded.Produced, records ...api.Draft) encoded.Outcome {
	var commits []api.Commit
	for _, d := range records {
		commits = append(commits, api.Commit{Records: []api.Draft{d}})
	}
	req := batchOf(l.t, commits...)
	b.Commits = len(commits)
	req.Extras = command.CommitExtras{KeyOwner: &owner, Produced: []encoded.Produced{b}}
	return mustRun(l, fsm.Commit, *req).Outcomes[0]
}

func (s *step) newProducer() (string, error) {
	s.saved[s.subject] = fmt.Sprint(mustRun(s.leader, fsm.NewProducer, command.None{}).ID)
	return "", nil
}

// produce takes a topic and records, and the fields by, epoch, sequence, partition and token.
func (s *step) produce() (string, error) {
	number := func(text string) int64 { return testkit.Must(strconv.ParseInt(cmp.Or(text, "0"), 10, 64)) }
	b := encoded.Produced{Producer: number(cmp.Or(s.saved[s.take("by")], "-1")), Epoch: int16(number(s.take("epoch"))), Sequence: int32(number(s.take("sequence")))}
	records := s.drafts(s.subject)
	for i := range records {
		records[i].Partition = new(int(number(s.fields["partition"])))
	}
	switch o := s.leader.produce(s.take("token"), b, records...); {
	case o.Error != nil:
		return fmt.Sprint(o.Error.Code, " ", o.Error.Field), nil
	case o.Replayed:
		return fmt.Sprint("duplicate of offset ", o.Offsets[0].Offset), nil
	default:
		return fmt.Sprint("offset ", o.Offsets[0].Offset), nil
	}
}

func (c *chaos) produce() {
	try(c, fsm.NewProducer, command.None{})
	records := c.someCommit().Records
	topic, partition := c.topic(), c.IntN(3)
	for i := range records[:len(records)-c.IntN(2)] {
		records[i].Topic, records[i].Partition = topic, &partition
	}
	b := encoded.Produced{Producer: int64(c.IntN(3) - 1), Epoch: int16(c.IntN(3) - 1), Sequence: pick[int32](c.world, 0, 0, 1, 2, -1, math.MaxInt32)}
	c.leader.produce(c.instance(), b, records...)
}

func TestProducerIDsNeverRepeat(t *testing.T) {
	t.Parallel()
	seen := map[int64]bool{}
	giveOut := func(l *leader) {
		for range 3 {
			id := mustRun(l, fsm.NewProducer, command.None{}).ID
			if seen[id] {
				t.Fatalf("%d was given out twice", id)
			}
			seen[id] = true
		}
	}
	l := newLeader(t, 5)
	giveOut(l)
	l.now = l.now.Add(-time.Hour)
	l.restart()
	giveOut(l)
	for i := range 2 { // Two restores of a backup from before all of those.
		restored := newLeader(t, 5)
		restored.fork(fmt.Sprint("restore", i))
		restored.jump(time.Duration(i+1) * time.Second)
		giveOut(restored)
	}
}

func TestARestoreToAPositionKeepsEveryWholeBatchThroughIt(t *testing.T) {
	t.Parallel()
	l := newLeader(t, 5)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	one := api.Commit{Records: []api.Draft{{Topic: "t", Partition: new(0)}}}
	req := batchOf(t, one, one, one, one, one)
	req.Extras = command.CommitExtras{KeyOwner: new(""), Produced: []encoded.Produced{{Commits: 1}, {Commits: 1, Sequence: 1}, {Commits: 2, Sequence: 2}, {Commits: 1, Sequence: 4}}}
	first := mustRun(l, fsm.Commit, *req).Outcomes[0].First
	for i, want := range []int64{1, 2, 2, 4, 5} {
		r := newReplica(t, 5)
		_, stopped, err := r.m.ApplyUntil(l.entries, store.Applied{Index: uint64(len(l.entries))}, first+api.Position(i))
		testkit.Check(t, err)
		r.read(func(v *fsm.View) {
			if got := v.Named("t").Records; got != want || !stopped {
				t.Errorf("through record %d: got %d records, want %d; stopped: %v", i+1, got, want, stopped)
			}
		})
	}
}
