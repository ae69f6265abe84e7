package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestAFrozenLeaderTakesNoLeaseFromALiveInstance(t *testing.T) {
	const ttl = 4 * time.Second
	c := start(t, proctest.Config{}, `{"partitions":1}`)
	c.api(0).Append("t", `{"value":1}`)
	c.api(0).Insist("PUT "+group, `{"topics":["t"],"lease_ttl":"`+ttl.String()+`"}`).OK()
	leader := c.leader()
	held, leases := poll(c.api(leader+1), `"instance":"a"`)

	renewFor := func(d time.Duration) {
		beat := time.NewTicker(ttl / 10)
		defer beat.Stop()
		for end := time.Now().Add(d); time.Now().Before(end); <-beat.C {
			c.api(leader+1).Insist("POST "+group+"/heartbeat", `{"instance":"a"}`).OK()
		}
	}
	c.Nodes[leader].Pause()
	renewFor(3 * ttl)
	c.Nodes[leader].Resume()
	renewFor(ttl / 2)

	if got := firstPartition(c.api(leader + 1)); got.Instance != "a" || got.Epoch != held.Epoch {
		t.Fatalf("the lease of epoch %d is now %+v", held.Epoch, got)
	}
	c.api(leader).Insist(commit, `{"checkpoints":`+leases+`}`, "Idempotency-Key: a").OK()
}

func TestElectionsDoNotKeepADeadInstanceAlive(t *testing.T) {
	const ttl = 3 * time.Second
	c := start(t, proctest.Config{}, `{"partitions":1}`)
	c.api(0).Append("t", `{"value":1}`)
	c.api(0).Insist("PUT "+group, `{"topics":["t"],"lease_ttl":"`+ttl.String()+`"}`).OK()
	poll(c.api(0), `"instance":"dead"`)

	// No leader lasts a whole TTL, so one that started the count afresh would
	// never drop the instance.
	for range 12 {
		leader := c.leader()
		term, cancel := context.WithTimeout(t.Context(), ttl/2)
		expired := false
		testkit.Poll(func() bool {
			reply := c.tryEachNode(term, leader, "GET "+group, "")
			expired = reply != nil && strings.Contains(string(reply.Body), `"ORPHANED"`)
			return expired || term.Err() != nil
		})
		if cancel(); expired {
			return
		}
		c.Nodes[leader].Kill()
		testkit.Check(c.t, c.Nodes[leader].Start())
	}
	t.Fatal("the instance outlived twelve leaders")
}
