package engine

import (
	"context"
	"errors"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wait"
)

func member(m replica.Member) api.Member {
	return api.Member{Name: m.Name, ID: m.ID, Address: m.Address, Voter: m.Voter}
}

// getCluster asks no other node, because clients use it to probe for the leader.
func (c *call) getCluster(*wire.Empty) (*api.Cluster, error) {
	status := c.replica.LocalStatus()
	out := &api.Cluster{ClusterID: status.ClusterID, Name: status.Name, Leader: status.Leader}
	for _, m := range status.Members {
		out.Members = append(out.Members, member(m.Member))
	}
	return readLocal(c.Engine, func(v *fsm.View) (*api.Cluster, error) {
		out.Head = v.Head
		return out, nil
	})
}

func (c *call) getStatus(*wire.Empty) (*api.ClusterStatus, error) {
	status := c.replica.Status(c.ctx)
	out := &api.ClusterStatus{ClusterID: status.ClusterID, Name: status.Name, Leader: status.Leader, Problem: status.Problem}
	for _, m := range status.Members {
		s := api.MemberStatus{
			Member: member(m.Member), Reachable: m.Reachable, Error: m.Error, AppliedIndex: m.AppliedIndex, Lag: m.Lag,
			DiskFreeBytes: m.DiskFreeBytes, DiskTotalBytes: m.DiskTotalBytes, LowDisk: m.LowDisk, FeatureVersion: m.Features,
		}
		if m.SnapshotTotalBytes > 0 {
			s.Snapshot = &api.SnapshotProgress{ReceivedBytes: m.SnapshotReceivedBytes, TotalBytes: m.SnapshotTotalBytes}
		}
		out.Members = append(out.Members, s)
	}
	return readLocal(c.Engine, func(v *fsm.View) (*api.ClusterStatus, error) {
		out.Head, out.FeatureVersion = v.Head, v.Features()
		return out, nil
	})
}

func (c *call) initCluster(*wire.Empty) (*api.Cluster, error) {
	err := c.replica.Init(c.ctx)
	if err == nil {
		err = c.awaitFirstFormat(c.ctx)
	}
	if err == nil {
		err = c.syncAccess(c.ctx)
	}
	return c.clusterAfterChange(err)
}

func (c *call) removeMember(req *wire.MemberRequest) (*api.Cluster, error) {
	if err := validate.Name("name", req.Name); err != nil {
		return nil, err
	}
	return c.clusterAfterChange(c.replica.Remove(c.ctx, req.Name))
}

func (c *call) replaceMember(req *wire.MemberRequest) (*api.Cluster, error) {
	if err := validate.Name("name", req.Name); err != nil {
		return nil, err
	}
	return c.clusterAfterChange(c.replica.Replace(c.ctx, req.Name))
}

func (c *call) transfer(req *wire.TransferRequest) (*api.Cluster, error) {
	if err := validate.Text("to", req.To, api.MaxNameBytes); err != nil {
		return nil, err
	}
	return c.clusterAfterChange(c.replica.Transfer(c.ctx, req.To))
}

// clusterAfterChange returns err, or else the cluster as it is after a change of members
// or leader.
func (c *call) clusterAfterChange(err error) (*api.Cluster, error) {
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, answerWait)
	defer cancel()
	_ = c.replica.Sync(ctx) // This fails on a node that has just been removed.
	out, err := c.getCluster(nil)
	if errors.Is(err, api.ErrUnavailable) {
		err = errUnreported()
	}
	return out, err
}

func (c *call) getHash(*wire.Empty) (*wire.HashReply, error) {
	return query(c, func(v *fsm.View) (*wire.HashReply, error) {
		ctx, cancel := wait.Either(c.ctx, c.running) // Close waits for this view.
		defer cancel()
		hash, err := v.Hash(ctx)
		if err != nil && c.running.Err() != nil {
			return nil, errStopped()
		}
		return &wire.HashReply{Index: v.Index, Head: v.Head, Hash: hash}, err
	})
}

func (c *call) ready(in *wire.Empty) (*wire.Empty, error) { return in, c.replica.Sync(c.ctx) }
