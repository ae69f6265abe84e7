package runner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

func positionsOf(records []Record) (positions []api.Position) {
	for _, r := range records {
		positions = append(positions, r.Position)
	}
	return positions
}

func TestRemoveRecordsKeepsTheOthersInOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 500 {
		var queue, gone, want []Record
		for i := range rng.IntN(12) {
			r := Record{Record: encoded.Record{Position: api.Position(2*i + 1)}}
			if queue = append(queue, r); rng.IntN(2) == 0 {
				gone = append(gone, r)
			} else {
				want = append(want, r)
			}
		}
		if got := positionsOf(removeRecords(queue, gone)); !slices.Equal(got, positionsOf(want)) {
			t.Fatalf("removing %v left %v, want %v", positionsOf(gone), got, positionsOf(want))
		}
	}
}

func TestCheckpointsCutEveryLeaseAtTheLastHandledRecord(t *testing.T) {
	p := &Page{Leases: []api.Lease{{From: 0, To: 9}, {From: 5, To: 9}, {From: 1, To: 2}}}
	for _, position := range []api.Position{2, 3, 7} {
		p.Records = append(p.Records, Record{Record: encoded.Record{Position: position}})
	}
	for n, want := range [][]api.Position{{0, 5, 1}, {2, 5, 2}, {3, 5, 2}, {9, 9, 2}} {
		for i, lease := range p.Checkpoints(n) {
			if lease.To != want[i] || lease.From != p.Leases[i].From {
				t.Errorf("after %d records, lease %d is %+v, want it to end at %d", n, i, lease, want[i])
			}
		}
	}
}

// twoTopics returns a reply with one record in each partition of a topic with four and one with two.
func twoTopics() *wire.PollReply {
	reply := new(wire.PollReply)
	for i, p := range []Partition{{"a", 0}, {"a", 1}, {"a", 2}, {"a", 3}, {"b", 0}, {"b", 1}} {
		reply.Leases = append(reply.Leases, api.Lease{Token: fmt.Sprint(p.Topic, p.Number), Topic: p.Topic, Partition: p.Number, To: 6})
		reply.Records.Append(&encoded.Record{Position: api.Position(i + 1), Topic: p.Topic, Partition: p.Number})
	}
	return reply
}

func TestLeasesThatCanHoldTheSameKeysShareALane(t *testing.T) {
	for _, test := range []struct {
		lanes        int
		distribution api.Distribution
		want         string
	}{
		{2, api.Partitioned, "[[1 3 5] [2 4 6]]"},
		{0, api.Partitioned, "[[1] [2] [3] [4] [5] [6]]"},
		{0, api.SingleOwner, "[[1 2 3 4 5 6]]"},
	} {
		reply := twoTopics()
		reply.Lanes, reply.Distribution = test.lanes, test.distribution
		var got [][]api.Position
		for _, s := range groupByLane(reply) {
			got = append(got, positionsOf(s.records))
		}
		if fmt.Sprint(got) != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestRecordsCarryTheDetailsOfTheirDelivery(t *testing.T) {
	reply := twoTopics()
	reply.History, reply.Lineage = "new", []wire.Ancestor{{History: "old", Through: 1}}
	reply.Leases, reply.NeverApplied = reply.Leases[:3], []api.Position{2}
	reply.Leases[0].DeliveredThrough, reply.Leases[1].DeliveredThrough = 2, 2
	reply.Leases[2].Failed, reply.Leases[2].Attempts = 3, 4
	var got []string
	for r := range Records(reply) {
		got = append(got, fmt.Sprintf("%s %s replay=%v attempt=%d", r.Lease, r.History, r.Replay, r.Attempt))
	}
	if want := []string{"a0 old replay=true attempt=1", "a1 new replay=false attempt=1", "a2 new replay=false attempt=5"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestALeaseWithoutATopicCoversEveryRecordAfterItsCheckpoint(t *testing.T) {
	reply := twoTopics()
	reply.Leases = []api.Lease{{Token: "view", From: 2, To: 6}}
	if got := positionsOf(groupByLane(reply)[0].records); !slices.Equal(got, []api.Position{3, 4, 5, 6}) {
		t.Errorf("got %v", got)
	}
}

func TestAnAssignmentThatMayBeOutOfDateTakesNoLeaseAway(t *testing.T) {
	in := &instance{Session: new(Session), lanes: map[string]*lane{}, replies: 2}
	in.handlers = t.Context()
	reply := twoTopics()
	l := in.newLane(reply, reply.Leases[:1])
	if in.applyAssignment(&wire.Assignment{}, 1) || l.ctx.Err() != nil {
		t.Fatal("an assignment from before the lease's reply was taken as conclusive")
	}
	if !in.applyAssignment(&wire.Assignment{}, 2) || l.ctx.Err() == nil || len(in.lanes) > 0 {
		t.Fatal("a later assignment left the lane running")
	}
}
