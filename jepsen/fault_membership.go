package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit/proctest"
)

// flapDuringJoin is about as long as a join takes on a sound network.
const flapDuringJoin = 2 * time.Second

func replaceMember(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	node.Kill()
	return node.Name, func() error { return p.replace(ctx, node) }, nil
}

// removeMember takes a running node out, and later lets it join as a new one.
func removeMember(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	return node.Name, func() error { return p.join(ctx, node) }, p.remove(ctx, recoveryLimit, p.others(node)[0], node)
}

// partitionedChange makes the two sides of a partition disagree about the membership.
// The leader is cut off just as it removes a node of the other side, and that side then
// removes the leader. Both nodes join again empty, while one node after another is cut
// off.
func partitionedChange(ctx context.Context, p *process) (string, func() error, error) {
	old, err := p.awaitLeader(ctx, setupLimit, nil)
	if err != nil {
		return "", nil, missed(err)
	}
	others := p.others(old)
	removed, survivor, half := others[0], others[1], len(others)/2+1
	stop := background(ctx, func(ctx context.Context) {
		_, _ = wire.RemoveMember.Call(ctx, p.backendOf(old), &wire.MemberRequest{Name: removed.Name})
	})
	rpc.Sleep(ctx, p.between(0, 3*time.Millisecond))
	p.separate(others[:half], slices.Concat(others[half:], []*proctest.Node{old}))
	// If the first removal got through, neither side may have a majority.
	if err = p.remove(ctx, setupLimit/2, survivor, old); err != nil {
		err = missed(err)
	}
	return namesOf([]*proctest.Node{old, removed}), func() error {
		p.cluster.Heal()
		stop()
		// Either removal may still take effect, so both are completed.
		if err := errors.Join(p.remove(ctx, recoveryLimit, survivor, old), p.remove(ctx, recoveryLimit, survivor, removed)); err != nil {
			return err
		}
		briefly, cancel := context.WithTimeout(ctx, flapDuringJoin)
		defer cancel()
		_, stopFlapping, _ := flap(briefly, p)
		return errors.Join(p.join(ctx, old, removed), stopFlapping())
	}, err
}

// remove asks one node to remove another, until that is no member.
func (r *run) remove(ctx context.Context, limit time.Duration, helper, node *proctest.Node) error {
	return eventually(ctx, limit, func(ctx context.Context) error {
		_, err := wire.RemoveMember.Call(ctx, r.backendOf(helper), &wire.MemberRequest{Name: node.Name})
		if m, viewErr := memberNamed(ctx, r.backendOf(helper), node.Name); viewErr == nil && m.ID == "" {
			return nil // An earlier try may have done it.
		}
		return errors.Join(fmt.Errorf("%s is still a member", node.Name), err)
	})
}

// memberNamed returns a member as the cluster has committed it, or the zero Member.
func memberNamed(ctx context.Context, node wire.Backend, name string) (api.Member, error) {
	if _, err := wire.Ready.Call(ctx, node, &wire.Empty{}); err != nil {
		return api.Member{}, err
	}
	view, err := wire.GetCluster.Call(ctx, node, &wire.Empty{})
	if err != nil {
		return api.Member{}, err
	}
	for _, m := range view.Members {
		if m.Name == name {
			return m, nil
		}
	}
	return api.Member{}, nil
}

// replace empties some nodes, and gives them the places that they had.
func (p *process) replace(ctx context.Context, nodes ...*proctest.Node) error {
	helper := p.backendOf(p.others(nodes...)[0])
	return p.rejoin(ctx, nodes, func(ctx context.Context, node *proctest.Node) error {
		_, err := wire.ReplaceMember.Call(ctx, helper, &wire.MemberRequest{Name: node.Name})
		return err
	})
}

// join empties some nodes that are no members, which then join by themselves.
func (r *run) join(ctx context.Context, nodes ...*proctest.Node) error {
	return r.rejoin(ctx, nodes, func(context.Context, *proctest.Node) error { return nil })
}

// rejoin empties some nodes and starts them, and waits for each to have a vote. It calls
// admit only until that succeeds, since a repeat waits for seconds for another empty node.
func (r *run) rejoin(ctx context.Context, nodes []*proctest.Node, admit func(context.Context, *proctest.Node) error) error {
	for _, node := range nodes {
		node.Kill()
		files, _ := filepath.Glob(filepath.Join(node.Dir, "*"))
		for _, path := range files {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	if err := r.restart(nodes...)(); err != nil {
		return err
	}
	for _, node := range nodes {
		admitErr := errors.New("it has not been admitted")
		err := eventually(ctx, recoveryLimit, func(ctx context.Context) error {
			if admitErr != nil {
				r.watch.setProbing(node.Name, "joining")
				admitErr = admit(ctx, node)
			}
			r.watch.setProbing(node.Name, "first read")
			m, err := memberNamed(ctx, r.backendOf(node), node.Name)
			if err == nil && m.Voter {
				return nil
			}
			return errors.Join(fmt.Errorf("%s has no vote", node.Name), admitErr, err)
		})
		if r.watch.setProbing(node.Name, ""); err != nil {
			return err
		}
	}
	return nil
}
