package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// singleNode is a one-node cluster that is restarted under different clocks.
type singleNode struct {
	node
	dir string
}

func newSingleNode(t *testing.T, offset, maxAge time.Duration) *singleNode {
	t.Parallel()
	n := &singleNode{node{t: t}, t.TempDir()}
	n.restart(offset)
	do(n.node, wire.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1, Retention: api.Retention{MaxAge: &maxAge}}})
	return n
}

func (n *singleNode) restart(offset time.Duration) {
	if n.Engine != nil {
		_ = n.Close()
	}
	n.node = start(n.t, replica.Config{Dir: n.dir, Now: func() time.Time { return time.Now().Add(offset) }})
}

// times runs retention, and returns how far from now each record's time is.
func (n *singleNode) times() (offsets []time.Duration) {
	do(n.node, wire.CompactTopic, wire.TopicRequest{Topic: "t"})
	for r := range do(n.node, wire.Read, wire.ReadRequest{Topic: "t"}).Records.All() {
		offsets = append(offsets, time.Until(time.UnixMilli(r.Time)).Round(time.Hour))
	}
	return offsets
}

func (n *singleNode) wantTimes(when string, want ...time.Duration) {
	n.t.Helper()
	if got := n.times(); !slices.Equal(got, want) {
		n.t.Fatalf("%s, the records' times are %v from now, want %v", when, got, want)
	}
}

func TestOneWrongClockDeletesNothingAndEndsWithItsCorrection(t *testing.T) {
	n := newSingleNode(t, 0, 7*day)
	n.fill(1)
	n.restart(10 * year)
	n.fill(1)
	n.wantTimes("under the wrong clock", 0, 10*year)
	n.restart(10*year + 2*time.Hour)
	n.wantTimes("at a second start under it", 0, 10*year)

	n.restart(3 * time.Hour)
	last := n.fill(1).Last
	n.wantTimes("after the correction", 0, 3*time.Hour, 3*time.Hour)
	found := do(n.node, wire.Seek, wire.SeekRequest{Topic: "t", Time: time.Now().Add(time.Hour)}).Partitions[0].Position
	if found == nil || *found != last-1 {
		t.Errorf("a seek finds %v, want %d", found, last-1)
	}
	for _, by := range []api.Clock{api.ByTime, api.ByEventTime} {
		if found := do(n.node, wire.Seek, wire.SeekRequest{Topic: "t", Time: time.Now().Add(day), By: by}).Partitions[0].Position; found != nil {
			t.Errorf("a seek by %s finds record %d in the future", by, *found)
		}
	}

	// An outage ages records once the clock has kept to it for a day.
	n.restart(8 * day)
	n.wantTimes("just after a long outage", 0, 3*time.Hour, 3*time.Hour)
	n.restart(9*day + time.Hour)
	n.wantTimes("a day after it")
}

func TestAWrongClockAtTheFirstStartEndsToo(t *testing.T) {
	n := newSingleNode(t, 10*year, day)
	n.fill(1)
	n.restart(0)
	n.fill(1)
	n.wantTimes("after the correction", 0, 0)
}

func TestAClockThatIsBehindDeletesNothing(t *testing.T) {
	n := newSingleNode(t, 0, 30*day)
	n.fill(1)
	n.restart(-5 * year)
	n.fill(1)
	n.wantTimes("under a clock from before the cluster", 0, 0)

	// A clock that reads a time within an outage looks like a correction.
	n.restart(100 * day)
	n.fill(1)
	n.restart(day)
	n.fill(1)
	n.restart(100*day + time.Hour)
	n.times()
	n.restart(110 * day)
	if got := n.times(); len(got) < 2 {
		t.Errorf("of the two records that are 10 days old, %d are left", len(got))
	}
}
