package engine

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/wire"
)

func (c *call) getCluster(*wire.Empty) (*api.Cluster, error) {
	status := c.replica.Status(c.ctx)
	out := &api.Cluster{ClusterID: status.ClusterID, Name: status.Name, Leader: status.Leader}
	for _, m := range status.Members {
		out.Members = append(out.Members, api.Member{Name: m.Name, ID: m.ID, Address: m.Address, Voter: m.Voter})
	}
	return look(c.Engine, func(v *fsm.View) (*api.Cluster, error) {
		out.Head = v.Head
		return out, nil
	})
}

func (c *call) initCluster(in *wire.Empty) (*api.Cluster, error) {
	if err := c.replica.Init(c.ctx); err != nil {
		return nil, err
	}
	return c.getCluster(in)
}

func (c *call) getHash(*wire.Empty) (*wire.HashReply, error) {
	return query(c, func(v *fsm.View) (*wire.HashReply, error) {
		hash, err := v.Hash(c.ctx)
		return &wire.HashReply{Index: v.Index, Head: v.Head, Hash: hash}, err
	})
}

func (c *call) ready(in *wire.Empty) (*wire.Empty, error) { return in, c.replica.Sync(c.ctx) }
