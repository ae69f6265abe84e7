package engine

import (
	"math"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func scheduling(name string, delay time.Duration) wire.PutScheduleRequest {
	return wire.PutScheduleRequest{Schedule: api.Schedule{ScheduleKey: api.ScheduleKey{Topic: "t", Name: name}, Delay: &delay, Record: api.Draft{Value: []byte(name)}}}
}

func (n node) scheduleTotals() api.ScheduleTotals {
	return do(n, wire.GetTopic, wire.TopicRequest{Topic: "t"}).Schedules
}

func (n node) awaitFired(count int64) {
	n.t.Helper()
	testkit.Eventually(n.t, "the schedules to fire", func() bool { return n.scheduleTotals().Fired == count })
}

func TestAnIdleClusterWritesNothingForSchedulesThatAreNotDue(t *testing.T) {
	n := newSingleNode(t, 0, 0)
	do(n.node, wire.PutSchedule, scheduling("far", day))
	do(n.node, wire.PutSchedule, scheduling("now", 0))
	n.awaitFired(1)
	before := n.index()
	if n.idle(upkeepInterval + upkeepInterval/2); n.index() != before {
		t.Errorf("it wrote %d entries", n.index()-before)
	}
}

func TestADueRecordWaitsOutAnOutageAndAFullDisk(t *testing.T) {
	n := newSingleNode(t, 0, 0)
	do(n.node, wire.PutSchedule, scheduling("a", day))
	do(n.node, wire.PutSchedule, scheduling("b", year))
	testkit.Check(t, n.Close())

	n.node = start(t, replica.Config{Dir: n.dir, MinFreeBytes: math.MaxInt64 / 4, Now: func() time.Time { return time.Now().Add(2 * day) }})
	testkit.WantCode(t, errorOf(n.node, wire.PutSchedule, scheduling("c", 0)), api.ErrDiskFull)
	if n.idle(3 * minTickInterval); n.scheduleTotals().Pending != 2 {
		t.Fatalf("on a full disk the totals are %+v", n.scheduleTotals())
	}
	n.restart(2 * day)
	n.awaitFired(1)
	restored(t, n.backup()).awaitFired(1)
}

func TestSchedulesNeedFormat2(t *testing.T) {
	t.Parallel()
	n := start(t, replica.Config{Dir: t.TempDir(), Features: 1})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	testkit.WantCode(t, errorOf(n, wire.PutSchedule, scheduling("a", 0)), api.ErrWrongState)
	testkit.WantCode(t, errorOf(n, wire.CancelSchedule, api.ScheduleKey{Topic: "t", Name: "a"}), api.ErrWrongState)
}
