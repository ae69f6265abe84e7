package compaction_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/api"
	"github.com/logd/logd/compaction"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

var reader = api.ConsumerKey{Type: api.Group, Name: "reader"}

// node is a state machine in memory, with one topic "t" of one partition.
type node struct {
	t       *testing.T
	machine fsm.Machine
	index   uint64
	now     time.Time
	topic   log.TopicID
}

func newNode(t *testing.T, settings api.TopicSettings) *node {
	n := &node{t: t, now: time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)}
	db := testkit.Must(store.Open("store", store.Options{FS: vfs.NewMem()}))
	defer db.Release()
	testkit.Check(t, n.machine.Load(db))
	t.Cleanup(n.machine.Close)
	apply(n, fsm.Upgrade, fsm.Features)
	settings.Partitions = 1
	apply(n, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: settings})
	n.read(func(v *fsm.View) { n.topic = v.Named("t").ID })
	return n
}

func apply[In, Out any](n *node, cmd fsm.Command[In, Out], in In) *Out {
	return applyAfter(n, 0, cmd, in)
}

func applyAfter[In, Out any](n *node, elapsed time.Duration, cmd fsm.Command[In, Out], in In) *Out {
	n.t.Helper()
	n.index, n.now = n.index+1, n.now.Add(elapsed)
	entry := store.Entry{Cluster: "test", Time: n.now.UnixMilli(), Elapsed: elapsed, Commands: [][]byte{testkit.Must(cmd.Encode(&in, command.RequestID{}))}}
	out, err := cmd.Decode(testkit.Must(n.machine.Apply([]store.Entry{entry}, store.Applied{Index: n.index}))[0][0])
	testkit.Check(n.t, err)
	return out
}

func (n *node) wait(d time.Duration) { applyAfter(n, d, fsm.Tick, command.None{}) }

func (n *node) read(fn func(*fsm.View)) {
	testkit.Check(n.t, n.machine.Read(func(v *fsm.View) error {
		fn(v)
		return nil
	}))
}

// append writes a record for each key. A key that ends in "!" is a tombstone.
func (n *node) append(keys ...string) {
	n.t.Helper()
	var commit api.Commit
	for _, key := range keys {
		key, tombstone := strings.CutSuffix(key, "!")
		commit.Records = append(commit.Records, api.Draft{Topic: "t", Key: key, Tombstone: tombstone})
	}
	var req command.Commit
	req.Add(&commit)
	if err := apply(n, fsm.Commit, req).Outcomes[0].Error; err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) declareReader() {
	apply(n, fsm.Declare, command.Declare{ConsumerKey: reader, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}}})
}

func (n *node) moveReader(after api.Position) {
	apply(n, fsm.Reset, command.Reset{ConsumerKey: reader, To: api.After(after)})
}

func (n *node) isDue() (due bool) {
	n.read(func(v *fsm.View) {
		due = slices.Contains(compaction.DueTopics(v.Reader, v.Consumers, v.Timeline), n.topic)
	})
	return due
}

func (n *node) step(force api.Position, scale int) *command.CompactResult {
	return apply(n, fsm.Compact, command.Compact{Topic: uint64(n.topic), Force: force, Scale: scale})
}

func (n *node) positions() (held []api.Position) {
	n.read(func(v *fsm.View) {
		for rec := range v.Each(log.Range{Topic: v.Topic(n.topic), Through: log.End}) {
			held = append(held, rec.Position)
		}
	})
	return held
}

// wantKept runs the steps that are due, as a leader would, and checks what is left.
func (n *node) wantKept(when string, want ...api.Position) {
	n.t.Helper()
	for n.isDue() {
		n.step(0, 1)
	}
	if got := n.positions(); !slices.Equal(got, want) {
		n.t.Fatalf("%s, the topic holds %v, want %v", when, got, want)
	}
}

func TestATopicWithoutRetentionKeepsEverything(t *testing.T) {
	n := newNode(t, api.TopicSettings{})
	n.append("a", "a", "a!")
	n.wait(1000 * time.Hour)
	n.step(3, 1)
	n.wantKept("after a forced step", 1, 2, 3)
}

func TestASupersededRecordIsKeptForTheLag(t *testing.T) {
	n := newNode(t, api.TopicSettings{Kind: api.ReadModel})
	n.append("a", "b", "a")
	n.wait(compaction.Lag - time.Second)
	n.wantKept("within the lag", 1, 2, 3)
	n.wait(time.Second)
	n.wantKept("after it", 2, 3)
}

func TestForceWaivesTheLagOnlyThroughItsPosition(t *testing.T) {
	n := newNode(t, api.TopicSettings{Kind: api.ReadModel})
	n.append("a", "a", "b", "b")
	for n.step(2, 1).More {
	}
	n.wantKept("after forcing through 2", 2, 3, 4)
}

func TestATombstoneWaitsForItsRetentionAndForEveryConsumer(t *testing.T) {
	n := newNode(t, api.TopicSettings{Kind: api.ReadModel, TombstoneRetention: new(time.Hour)})
	n.append("a", "a!", "b", "b!")
	n.declareReader()
	n.moveReader(2)
	n.wait(time.Hour - time.Second)
	n.wantKept("within their retention", 2, 4)
	n.wait(time.Second)
	n.wantKept("with the consumer between them", 4)
	n.moveReader(4)
	n.wantKept("with the consumer past both")
}

func TestMaxAgeDoesNotWaitForAConsumerButHaltsIt(t *testing.T) {
	n := newNode(t, api.TopicSettings{Retention: api.Retention{MaxAge: new(time.Hour)}})
	n.declareReader()
	n.append("a", "b")
	n.wait(time.Minute)
	n.append("c")
	n.wait(59 * time.Minute)
	n.wantKept("an hour after the first two", 3)
	n.read(func(v *fsm.View) {
		c, _ := v.Consumers.Find(reader)
		if halt := c.Halt(v.Env); halt == nil || halt.Reason != api.HaltGap {
			t.Errorf("the consumer's halt is %+v", halt)
		}
	})
}

func TestUntilConsumedKeepsWhatNoConsumerHasPassed(t *testing.T) {
	n := newNode(t, api.TopicSettings{Retention: api.Retention{UntilConsumed: new(true)}})
	n.append("a", "b", "c")
	n.wantKept("without a consumer", 1, 2, 3)
	n.declareReader()
	n.moveReader(2)
	n.wantKept("with a consumer at 2", 3)
}

func TestTheScaleBoundsAStepAndOutrunsAppends(t *testing.T) {
	n := newNode(t, api.TopicSettings{Kind: api.ReadModel})
	const records = 3000
	n.append(slices.Repeat([]string{"a"}, records)...)
	removedBy := func(scale int) int {
		before := len(n.positions())
		if !n.step(records, scale).More {
			t.Fatalf("a step of scale %d has removed everything", scale)
		}
		return before - len(n.positions())
	}
	if got := removedBy(0); got != 1 {
		t.Errorf("a step of scale 0 removes %d records", got)
	}
	if one, two := removedBy(1), removedBy(2); two != 2*one {
		t.Errorf("steps of scale 1 and 2 remove %d and %d records", one, two)
	}
	if got := removedBy(compaction.ScaleFor(500)); got <= 500 {
		t.Errorf("after 500 appends, a step removes %d records", got)
	}
}

func TestAStepOnADeletedTopicDoesNothing(t *testing.T) {
	n := newNode(t, api.TopicSettings{Kind: api.ReadModel})
	n.append("a", "a")
	apply(n, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
	if result := n.step(2, 1); *result != (command.CompactResult{}) {
		t.Errorf("got %+v", result)
	}
}
