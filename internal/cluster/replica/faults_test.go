package replica

import (
	"context"
	"crypto/sha256"
	"flag"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/wait"
	"github.com/logd/logd/internal/testkit"
)

var (
	faultSeed  = flag.Uint64("fault-seed", 1, "the seed of the random faults")
	faultSteps = flag.Int("fault-steps", 25, "how many random faults to inject")
)

// TestRandomFaultsBreakNoPromise writes and reads through every node while nodes
// are killed, cut off, replaced and made to lead.
func TestRandomFaultsBreakNoPromise(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog, func(cfg *Config) { cfg.ElectionTimeout = 150 * time.Millisecond })
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	var refused sync.Map // The hashes of commands that certainly did not happen.
	var highest atomic.Uint64
	var clients sync.WaitGroup
	ctx, stop := context.WithCancel(c.ctx)
	defer clients.Wait()
	defer stop()

	client := func(r *Replica, l *ledger) {
		for pace := time.Tick(time.Millisecond); ctx.Err() == nil && r.ctx.Err() == nil; <-pace {
			command := randomCommand(1 << 10)
			if err := c.try(ctx, r, command); err != nil && api.CodeOf(err) != api.ErrOutcomeUnknown {
				refused.Store(sha256.Sum256(command), err)
			}
			seen := highest.Load()
			if r.Sync(ctx) == nil {
				size := l.size()
				if size < seen {
					t.Errorf("read %d commands after another read saw %d", size, seen)
				}
				highest.CompareAndSwap(seen, size)
			}
		}
	}
	serve := func(n *node) {
		r, l := n.Replica, n.ledger
		clients.Go(func() { client(r, l) })
		clients.Go(func() { client(r, l) })
	}
	revive := func(nodes ...*node) {
		for _, n := range nodes {
			if n.Replica == nil {
				serve(n.start())
			}
			testkit.Check(t, n.Err())
		}
	}
	for _, n := range c.nodes {
		serve(n)
	}
	for range *faultSteps {
		n, other := c.nodes[random.IntN(3)], c.nodes[random.IntN(3)]
		revive(n)
		switch random.IntN(9) {
		case 0:
			n.kill()
		case 1:
			n.closeCleanly()
		case 2:
			c.isolate(n)
		case 3:
			c.cut(n, other)
		case 4:
			_ = n.Transfer(c.shortContext(), other.cfg.Name)
		case 5:
			if m, _ := n.members().ByID(n.id); m.Voter {
				_ = n.transport.Campaign(c.ctx)
			}
		case 6:
			c.heal()
			revive(c.nodes...)
			c.awaitVoters(3)
			n.wipe()
			revive(n)
			testkit.Eventually(t, "the wiped node is replaced", func() bool {
				leader := c.leader(n)
				_, listed := leader.members().ByID(n.id)
				return listed || leader.Replace(c.ctx, n.cfg.Name) == nil
			})
		default:
			c.heal()
			revive(c.nodes...)
			c.awaitWrites(20)
		}
		// This is the length of the fault, which is an input. Nothing is being waited for.
		testkit.Check(t, wait.For(c.ctx, time.Duration(random.IntN(300))*time.Millisecond))
	}
	c.heal()
	revive(c.nodes...)
	c.awaitVoters(3)
	stop()
	clients.Wait()
	c.verify()
	for number, sum := range c.nodes[0].ledger.contents(t) {
		if err, ok := refused.Load(sum); ok {
			t.Errorf("command %d was applied, though its writer was told %v", number, err)
		}
	}
}
