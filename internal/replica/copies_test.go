package replica

import (
	"testing"

	"github.com/logd/logd/api"
)

func TestACopyOfARunningMemberStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
	original := c.follower()
	original.kill()
	twin := c.plan()
	check(t, copyDir(original.cfg.Dir, twin.cfg.Dir))
	original.start().write(3, 0)

	twin.cfg.Name, twin.cfg.Peers = "", nil
	err := twin.open()
	if err == nil {
		receive(t, twin.Done())
		err = twin.Err()
	}
	wantText(t, err, "copy", original.cfg.PeerAdvertise)
	twin.kill()
	if m, _ := findMember(c.leader().members(), byID(original.id)); m.Address != original.cfg.PeerAdvertise {
		t.Fatalf("the member is now %+v", m)
	}
	c.verify()
}

func TestAnOlderCopyPutBackInPlaceStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
	n, older := c.follower(), t.TempDir()
	n.kill()
	check(t, copyDir(n.cfg.Dir, older))
	n.start().write(3, 0)
	leader := c.leader()
	eventually(t, "it has acknowledged them", func() bool { return leader.transport.Progress(n.id).Match == leader.raft.LastIndex() })
	n.kill()
	replacePath(t, n.cfg.Dir, older)
	err := n.open()
	if err == nil {
		receive(t, n.Done())
		err = n.Err()
	}
	wantText(t, err, "had acknowledged", "logd cluster replace")
}

func TestInitRefusesCopiesOfOneDirectory(t *testing.T) {
	t.Parallel()
	c := planCluster(t, 3)
	c.nodes[0].start().kill()
	check(t, copyDir(c.nodes[0].cfg.Dir, c.nodes[1].cfg.Dir))
	for _, n := range c.nodes {
		n.start()
	}
	for _, n := range c.nodes {
		err := n.Init(c.ctx)
		wantCode(t, err, api.ErrWrongState)
		wantText(t, err, "cop")
	}
}
