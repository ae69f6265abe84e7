package compaction_test

import (
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/compaction"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
)

// overdue is long enough for a removal that is due to count as behind.
const overdue = 5 * time.Second

func (n *node) wantBehind(when string, want bool) {
	n.t.Helper()
	n.read(func(v *fsm.View) {
		if got := compaction.IsBehind(v.Reader, v.Consumers, v.Timeline, v.Topic(n.topic)); got != want {
			n.t.Errorf("%s, behind is %v", when, got)
		}
	})
}

func TestAReadModelIsBehindOnlyWhenARemovalIsOverdue(t *testing.T) {
	n := newNode(t, api.TopicSettings{Kind: api.ReadModel, TombstoneRetention: new(time.Minute)})
	n.declareReader()
	n.append("a", "a!")
	n.wait(compaction.Lag)
	n.wantBehind("when a superseded record has just become due", false)
	n.wait(overdue)
	n.wantBehind("when it is overdue", true)
	n.step(0, 1)
	n.wantBehind("while a consumer needs the tombstone", false)
	n.moveReader(2)
	n.wantBehind("once it has passed the tombstone", true)
}

func TestRecordsThatAConsumerNeedsAreNoBacklog(t *testing.T) {
	n := newNode(t, api.TopicSettings{Retention: api.Retention{UntilConsumed: new(true)}})
	n.declareReader()
	n.append("a", "b")
	n.moveReader(1)
	n.wantBehind("just after a record was consumed", false)
	n.wait(overdue)
	n.wantBehind("when its removal is overdue", true)
	n.step(0, 1)
	n.wantBehind("with only an unconsumed record", false)
}

func TestATopicIsBehindWellPastItsMaxAge(t *testing.T) {
	n := newNode(t, api.TopicSettings{Retention: api.Retention{MaxAge: new(time.Second)}})
	n.append("a")
	n.wait(time.Second)
	n.wantBehind("at max_age", false)
	n.wait(overdue)
	n.wantBehind("well past it", true)
}

func TestATopicIsBehindWellOverItsMaxBytes(t *testing.T) {
	n := newNode(t, api.TopicSettings{Retention: api.Retention{MaxBytes: new(int64(1 << 20))}})
	var req command.Commit
	req.Add(&api.Commit{Records: slices.Repeat([]api.Draft{{Topic: "t", Value: make([]byte, api.MaxValueBytes)}}, 7)})
	apply(n, fsm.Commit, req)
	n.wait(overdue)
	n.wantBehind("6 MiB over", false)
	apply(n, fsm.Commit, req)
	apply(n, fsm.Commit, req)
	n.wantBehind("20 MiB over", true)
}

func TestStepsOfTheOffsettingScaleRemoveTwiceWhatWasAppended(t *testing.T) {
	const appended = 256
	n := newNode(t, api.TopicSettings{Kind: api.ReadModel})
	n.append(slices.Repeat([]string{"a"}, 4*appended)...)
	n.wait(compaction.Lag)
	n.step(0, int(compaction.ScaleToOffset(appended, 0)))
	if held := len(n.positions()); held != 2*appended {
		t.Errorf("%d records are left", held)
	}
}

func TestRetentionOffsetsAnAppendOfSmallRecords32Times(t *testing.T) {
	const appended = 64
	n := newNode(t, api.TopicSettings{Retention: api.Retention{MaxAge: new(time.Second)}})
	n.append(slices.Repeat([]string{"a"}, 33*appended)...)
	n.wait(overdue)
	n.step(0, int(compaction.ScaleToOffset(appended, 0)))
	if held := len(n.positions()); held != appended {
		t.Errorf("%d records are left", held)
	}
}

func TestAReadModelIsFarBehindOnlyAfterItIsBehind(t *testing.T) {
	n := newNode(t, api.TopicSettings{Kind: api.ReadModel})
	n.append("a", "a")
	n.wait(compaction.Lag + 3*time.Second)
	for _, want := range []bool{false, true} {
		n.wantBehind("when a removal is overdue", true)
		n.read(func(v *fsm.View) {
			if got := compaction.IsFarBehind(v.Reader, v.Timeline, v.Topic(n.topic)); got != want {
				t.Errorf("far behind is %v", got)
			}
		})
		n.wait(overdue)
	}
}
