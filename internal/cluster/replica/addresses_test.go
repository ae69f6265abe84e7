//go:build !race

package replica

import (
	"slices"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

// The race detector would stop at hashicorp/raft, whose updateLastAppended reads a
// follower's ID without the lock under which a new address is stored. The ID that is
// stored with it is the same, so the read is right either way.
func TestNodesMayChangeTheirAddresses(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.nodes[0].write(1, 0)
	for _, moving := range [][]*node{{c.follower()}, c.nodes} { // One, then all, with no leader to tell.
		for _, n := range moving {
			n.kill()
			n.move()
		}
		for _, n := range moving {
			n.cfg.Peers = c.addresses()
			n.start()
		}
		testkit.Eventually(t, "the new addresses are listed", func() bool {
			return !slices.ContainsFunc(c.leader().members(), func(m Member) bool { return !slices.Contains(c.addresses(), m.Address) })
		})
		c.verify()
	}
}
