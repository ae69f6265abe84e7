package replica

import (
	"testing"
)

func TestALoneNodeLeadsAtOnce(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, func(cfg *Config) { cfg.ElectionTimeout = 10 * patience })
	n := c.nodes[0]
	n.write(5, 100)
	before := n.Status(c.ctx)
	n.kill()
	n.start()
	if !n.Leading() || !n.InContact() || n.ledger.size() != 5 {
		t.Fatalf("after a restart: leading %v, %d of 5 commands", n.Leading(), n.ledger.size())
	}
	if after := n.Status(c.ctx); after.ClusterID != before.ClusterID || after.ID != before.ID || after.Leader != "n1" {
		t.Fatalf("status went from %+v to %+v", before, after)
	}
	c.verify()
}

func TestKillsUnderLoadLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog)
	for _, victims := range []func() []*node{
		func() []*node { return []*node{c.leader()} },
		func() []*node { return []*node{c.follower()} },
		func() []*node { return c.nodes },
	} {
		stop := c.load(2<<10, append(c.except(), c.except()...)...)
		c.awaitWrites(100)
		killed := victims()
		for _, n := range killed {
			n.kill()
		}
		if len(killed) == 1 {
			c.awaitWrites(200)
		}
		for _, n := range killed {
			n.start()
		}
		stop()
		c.verify()
	}
}

func TestAFollowerCatchesUpBySnapshot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog)
	n := c.follower()
	last := n.raft.LastIndex()
	n.kill()
	c.outrun(last)
	n.start()
	c.verify()
	if loads := inspect(n.ledger, func(l *ledger) int { return l.loads }); loads < 2 {
		t.Fatalf("the machine was loaded %d times, so no snapshot was installed", loads)
	}
	c.makeLead(n)
	c.verify()
}
