package engine

import (
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/protocol/wire"
)

func TestAttemptsAtOneResetMakeItOnceAndLeaveNoHold(t *testing.T) {
	n := open(t, api.ConsumerSettings{Start: api.Earliest()})
	for round := range int64(40) {
		n.append("a")
		in := wire.ResetRequest{ConsumerKey: groupKey, Reset: api.Reset{To: api.Latest(), DryRun: true}}
		if round%2 == 0 {
			in.Preview = do(n, wire.Reset, in).Reset.Preview
		}
		in.DryRun = false
		req := wire.Request{Op: wire.Reset.Op, In: &in, ID: wire.NewRequestID(time.Now().Add(5 * time.Minute))}
		attempt := func() {
			if out, err := n.Call(t.Context(), req); err != nil {
				t.Errorf("round %d: %v", round, err)
			} else if got := out.(*api.Report).Undelivered.Reset; got != round+1 {
				t.Errorf("round %d: %d records are passed over", round, got)
			}
		}
		var attempts sync.WaitGroup
		for range 8 {
			attempts.Go(attempt)
			do(n, wire.GetConsumer, groupKey) // This staggers them.
		}
		attempts.Wait()
		attempt()
		_ = n.view(func(v *fsm.View) error {
			if c, _ := v.Consumers.Find(groupKey); c.Hold.Serial != 0 {
				t.Fatalf("round %d: the consumer is still held", round)
			}
			return nil
		})
	}
}
