package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

const queue = "/v1/consumers/queue/q"

// receive returns the positions that it was given, and their receipts.
func receive(a *plain.API, wait string) (positions []uint64, receipts []string) {
	reply := plain.As[struct {
		Deliveries []struct {
			Receipt string
			Record  plain.Record
		}
	}](a.Insist("POST "+queue+"/receive", `{"limit":100,"wait":"`+wait+`"}`))
	for _, d := range reply.Deliveries {
		positions, receipts = append(positions, d.Record.Position), append(receipts, d.Receipt)
	}
	return positions, receipts
}

func settle(a *plain.API, verb string, receipts []string, more string) {
	list, _ := json.Marshal(receipts)
	a.Insist("POST "+queue+"/"+verb, fmt.Sprintf(`{"receipts":%s%s}`, list, more)).OK()
}

func queueLeft(a *plain.API) (lag, pending int64) {
	t := plain.As[struct {
		Topics []struct{ Lag, Pending int64 }
	}](a.Insist("GET "+queue, "")).Topics[0]
	return t.Lag, t.Pending
}

func TestOnlyTheUnacknowledgedRecordComesAgainAfterAFailover(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	c.api(0).Insist("PUT "+queue, `{"topics":["t"],"ack_timeout":"10m"}`).OK()
	c.api(0).Append("t", strings.Repeat(`{"value":1}`+"\n", 10))
	leader := c.leader()
	_, receipts := receive(c.api(leader), "30s")
	settle(c.api(leader), "ack", slices.Concat(receipts[:2], receipts[3:]), "")
	settle(c.api(leader), "extend", receipts[2:3], `,"timeout":"2s"`)
	c.Nodes[leader].Kill()

	other := c.api(leader + 1)
	again, receipts := receive(other, "60s")
	if !slices.Equal(again, []uint64{3}) {
		t.Fatalf("%v came again, want 3", again)
	}
	settle(other, "ack", receipts, "")
	if more, _ := receive(other, "0s"); more != nil {
		t.Errorf("%v came again too", more)
	}
	if lag, pending := queueLeft(other); lag != 0 || pending != 0 {
		t.Errorf("lag %d, pending %d", lag, pending)
	}
}

func TestARecordArrivesAfterRedrivesAndARestart(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	a := c.api(0)
	a.Insist("PUT "+queue, `{"topics":["t"],"max_attempts":1}`).OK()
	a.Append("t", `{"value":1} {"value":2} {"value":3}`)
	want := func(lag, pending int64, positions ...uint64) []string {
		t.Helper()
		got, receipts := receive(a, "30s")
		if gotLag, gotPending := queueLeft(a); !slices.Equal(got, positions) || gotLag != lag || gotPending != pending {
			t.Fatalf("received %v with lag %d and %d pending; want %v, %d and %d", got, gotLag, gotPending, positions, lag, pending)
		}
		return receipts
	}
	settle(a, "nack", want(3, 3, 1, 2, 3), "")
	for range 5 {
		a.Insist("POST "+queue+"/redrive", "").OK()
		settle(a, "nack", want(0, 3, 1, 2, 3), "")
	}

	c.KillAll()
	testkit.Check(c.t, c.StartAll())
	testkit.Check(c.t, c.WaitReady())
	a.Append("t", `{"value":4}`)
	want(1, 1, 4)
}
