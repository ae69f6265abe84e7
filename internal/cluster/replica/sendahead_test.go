package replica

import (
	"bytes"
	"crypto/sha256"
	"maps"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// campaign has n elected, in a cluster that may have no leader to hand over.
func (n *node) campaign() {
	n.cluster.t.Helper()
	testkit.Eventually(n.cluster.t, n.cfg.Name+" leads", func() bool {
		return n.Leading() || n.transport.Campaign(n.cluster.ctx) == nil && n.poll(n.cluster.ctx, 2*time.Second, n.Leading)
	})
}

func TestAnEntryThatOnlyAFollowerStoredIsKeptOrReplacedEverywhere(t *testing.T) {
	t.Parallel()
	for name, kept := range map[string]bool{"kept": true, "replaced": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var full atomic.Bool
			c := startCluster(t, 3, noSpontaneousElections, func(cfg *Config) {
				if cfg.Name == "n1" {
					cfg.Store.FS = failWrites(&full, ".seg", syscall.ENOSPC)
				}
			})
			leader, holder, other := c.nodes[0], c.nodes[1], c.nodes[2]
			other.kill()

			// Nothing is sent ahead while one of Raft's periodic appends is on its way.
			var command []byte
			testkit.Eventually(t, "the follower holds an entry that the leader lacks", func() bool {
				leader.campaign()
				leader.write(1, 0)
				_, last := leader.dir.Log.Bounds()
				command = randomCommand(64 << 10)
				full.Store(true)
				testkit.WantCode(t, c.try(c.ctx, leader.Replica, command), api.ErrOutcomeUnknown)
				testkit.Eventually(t, "the leader gives up its term", func() bool { return !leader.Leading() })
				full.Store(false)
				if _, now := leader.dir.Log.Bounds(); now != last {
					t.Fatalf("the leader's log went from entry %d to %d on a full disk", last, now)
				}
				return leader.poll(c.ctx, 5*time.Second, func() bool {
					entry, err := holder.dir.Log.Read(last + 1)
					return err == nil && bytes.Contains(entry.Data, command)
				})
			})

			if kept {
				holder.campaign()
				other.start()
			} else {
				holder.kill()
				other.start()
				leader.campaign()
				leader.write(1, 0)
				holder.start()
			}
			c.verify()
			if got := slices.Contains(slices.Collect(maps.Values(holder.ledger.contents(t))), sha256.Sum256(command)); got != kept {
				t.Fatalf("the command was applied: %v", got)
			}
		})
	}
}
