package client_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
)

var chaosSeed = flag.Uint64("chaos", 1, "the seed of the test with random faults; 0 picks one")

// Instances come and go, operators interfere, handlers fail and requests are lost,
// delayed and repeated. The tables must still equal one pass over the log.
func TestTablesAreExactUnderRandomFaults(t *testing.T) {
	both(t, func(e *env) {
		seed := *chaosSeed
		for seed == 0 {
			seed = rand.Uint64()
		}
		e.Log("seed", seed)
		plan := rand.New(rand.NewPCG(seed, 0))
		var mu sync.Mutex
		faults := rand.New(rand.NewPCG(seed, 1))
		oneIn := func(n int) bool {
			mu.Lock()
			defer mu.Unlock()
			return faults.IntN(n) == 0
		}
		faulty := e.through(func(ctx context.Context, req wire.Request, send func() (any, error)) (any, error) {
			if req.Op == wire.GetCluster.Op {
				return send()
			}
			if oneIn(20) {
				return nil, api.ErrUnavailable.Errorf("lost")
			}
			out, err := send()
			if oneIn(10) {
				rpc.Sleep(ctx, 10*time.Millisecond)
			}
			if oneIn(20) {
				return nil, errors.New("the reply was lost")
			}
			return out, err
		})

		a, b, out := e.topic("a", 4), e.topic("b", 4), e.topic("out", 1)
		hashes, total := client.NewTable[uint64](e.c, e.name("hashes")), client.NewTable[int](e.c, e.name("total"))
		define := func(c *client.Client, distribution api.Distribution) *client.Consumer {
			cfg := reading(a, b)
			cfg.PageSize, cfg.Distribution = 16, distribution
			return client.Project(c, e.name("p"), client.Tables(hashes, total), cfg, client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
				err := errors.Join(
					hashes.In(tx).Update(ctx, ev.Topic+ev.Key, func(h uint64) uint64 { return h*31 + uint64(ev.Position) }),
					tx.Append(out, api.Draft{}))
				if err == nil && ev.Data.N%10 == 0 {
					err = total.In(tx).Update(ctx, "tenths", func(n int) int { return n + 1 })
				}
				if oneIn(200) {
					return client.Transient(errBoom)
				}
				return err
			}))
		}
		operator := define(e.c, "")
		stops := []func(){e.run(define(faulty, ""))}
		for range 30 {
			e.fill([]string{a, b}[plan.IntN(2)], 30, 12)
			switch plan.IntN(10) {
			case 0, 1, 2:
				stops = append(stops, e.run(define(faulty, "")))
			case 3, 4:
				if i := plan.IntN(len(stops)); len(stops) > 1 {
					stops[i]()
					stops = append(stops[:i], stops[i+1:]...)
				}
			case 5:
				e.ok(operator.Pause(e.ctx, time.Minute))
				e.ok(operator.Resume(e.ctx))
			case 6:
				e.ok(operator.Rebuild(e.ctx, api.Rebuild{}))
			case 7:
				e.ok(define(e.c, []api.Distribution{api.Partitioned, api.SingleOwner}[plan.IntN(2)]).Declare(e.ctx))
			default:
				e.caughtUp(operator)
			}
		}
		e.reaches(operator, api.Running)
		e.caughtUp(operator)

		want := map[string]uint64{}
		for _, r := range testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topics: []string{a, b}}))) {
			want[r.Topic+r.Key] = want[r.Topic+r.Key]*31 + uint64(r.Position)
		}
		e.equal(rows(e, hashes), want)
		e.equal([]int64{int64(rows(e, total)["tenths"]), testkit.Must(e.c.Topic(e.ctx, out)).Records}, []int64{90, 900})
	})
}
