package replica

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/cluster/transport"
)

// Status is a node's view of its cluster.
type Status struct {
	// ClusterID is empty until the node creates or joins a cluster.
	ClusterID string
	Name, ID  string
	// Leader is a member's name, or empty.
	Leader string
	// Problem says why the node has no leader, and what to do about it.
	Problem string
	NodeStats
	// Members are sorted by name.
	Members []MemberStatus
}

// NodeStats is what a node reports about itself. The field names are part of the peer
// protocol.
type NodeStats struct {
	Term, CommitIndex, AppliedIndex, SnapshotIndex uint64
	// LogBytes is the size of its Raft log.
	LogBytes int64
	// DiskFreeBytes and DiskTotalBytes are zero where they are unknown.
	DiskFreeBytes, DiskTotalBytes int64
	LowDisk                       bool
	// SnapshotReceivedBytes and SnapshotTotalBytes are its progress while it receives a
	// snapshot.
	SnapshotReceivedBytes, SnapshotTotalBytes int64
	// Format and Features are the versions that its binary supports.
	Format, Features int
	// KafkaAddress is its [Config.KafkaAddress].
	KafkaAddress string `json:",omitempty"`
}

// MemberStatus is a member and, if it is reachable, its own statistics.
type MemberStatus struct {
	Member
	Reachable bool
	// Error says why it is not reachable.
	Error string
	NodeStats
	// Lag is how many entries it is behind the member that has applied the most.
	Lag uint64
}

// nodeStatus is the answer to peer.KindStatus.
type nodeStatus struct {
	NodeStats
	// LeaderAddress is the peer address of the node's leader, or empty.
	LeaderAddress string
	// Log is its term and its last entry. Older versions leave it out.
	Log *transport.LogPosition
}

func (r *Replica) ownStatus() nodeStatus {
	logs := r.dir.Log
	applied := r.applier.position().Index
	s := nodeStatus{NodeStats: NodeStats{
		Term: r.raft.CurrentTerm(), CommitIndex: max(r.raft.CommitIndex(), applied), AppliedIndex: applied,
		SnapshotIndex: logs.State().Snapshot.Index, LogBytes: logs.BytesAfter(0),
		DiskFreeBytes: r.disk.free.Load(), DiskTotalBytes: r.disk.total.Load(), LowDisk: r.disk.low.Load(),
		SnapshotReceivedBytes: r.snapshots.received.Load(), SnapshotTotalBytes: r.snapshots.expected.Load(),
		Format: datadir.Format, Features: r.cfg.Features, KafkaAddress: r.cfg.KafkaAddress,
	}}
	if index, term := r.lastEntry(); index == 0 || term != 0 {
		s.Log = &transport.LogPosition{Term: s.Term, LastLogIndex: index, LastLogTerm: term}
	}
	if leader := r.leaderView.Load().leader; leader == r.id {
		s.LeaderAddress = r.cfg.PeerAdvertise
	} else if node, ok := r.network.LastSeen(leader); ok {
		s.LeaderAddress = node.Address
	}
	return s
}

// Status asks every member for its statistics, and waits up to a second for them.
// It needs no quorum.
func (r *Replica) Status(ctx context.Context) Status {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	self := r.self()
	s := Status{ClusterID: self.Cluster, Name: self.Name, ID: self.ID, NodeStats: r.ownStatus().NodeStats}
	leader := r.leaderView.Load().leader
	furthest := uint64(0)
	for _, a := range r.callAll(ctx, peer.Control, peer.KindStatus, nil) {
		m := MemberStatus{Member: a.Member}
		if a.Err == nil {
			a.Err = json.Unmarshal(a.Body, &m.NodeStats)
		}
		if m.Reachable = a.Err == nil; !m.Reachable {
			m.Error = a.Err.Error()
		}
		if m.ID == leader {
			s.Leader = m.Name
		}
		furthest = max(furthest, m.AppliedIndex)
		s.Members = append(s.Members, m)
	}
	for i := range s.Members {
		if m := &s.Members[i]; m.Reachable {
			m.Lag = furthest - m.AppliedIndex
		}
	}
	if r.ctx.Err() != nil {
		s.Leader, s.Problem = "", "this node has stopped: "+context.Cause(r.ctx).Error()
	} else if leader == "" {
		s.Problem = "this node " + r.explainNoLeader()
	}
	return s
}

// Features returns the highest feature version that every member supports, or
// false if some member has not connected since this node started.
func (r *Replica) Features() (version int, known bool) {
	version = r.cfg.Features
	for _, m := range r.members() {
		if m.ID != r.id {
			node, ok := r.network.LastSeen(m.ID)
			if !ok {
				return 0, false
			}
			version = min(version, node.Features)
		}
	}
	return version, true
}

// LocalStatus is [Replica.Status] from local state only, so it returns at once. It has no
// statistics.
func (r *Replica) LocalStatus() Status {
	self := r.self()
	s := Status{ClusterID: self.Cluster, Name: self.Name, ID: self.ID, NodeStats: NodeStats{KafkaAddress: r.cfg.KafkaAddress}}
	leader := r.leaderView.Load().leader
	for _, m := range r.members() {
		if s.Members = append(s.Members, MemberStatus{Member: m}); m.ID == leader && r.ctx.Err() == nil {
			s.Leader = m.Name
		}
	}
	slices.SortFunc(s.Members, func(a, b MemberStatus) int { return strings.Compare(a.Name, b.Name) })
	return s
}
