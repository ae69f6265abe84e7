package transport

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/sys/wait"
)

// installTimeout is how long a follower may take to switch to a snapshot that
// it has received.
const installTimeout = 5 * time.Minute

// snapshotReply is a follower's reply to the offer of a snapshot, and again to its body.
// Its field names are part of the protocol.
type snapshotReply struct {
	// Wanted asks for the body. Otherwise this reply is final.
	Wanted  bool
	Term    uint64
	Success bool
	Error   string
}

// InstallSnapshot implements raft.Transport. It closes data if it can.
func (t *Transport) InstallSnapshot(id raft.ServerID, address raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	to := t.target(id, address)
	v, err := t.sendSnapshot(to, req, data)
	if err != nil {
		if c, ok := data.(io.Closer); ok {
			_ = c.Close() // Otherwise it would pin files for as long as the follower is away.
		}
		t.awaitReconnect(to, req.Term)
		return err
	}
	if resp.Term, resp.Success = v.Term, v.Success; v.Success {
		t.update(to, req.Term, func(f *follower) { f.Match = max(f.Match, req.LastLogIndex) })
	}
	return nil
}

func (t *Transport) sendSnapshot(to peer.Target, req *raft.InstallSnapshotRequest, data io.Reader) (v snapshotReply, err error) {
	if t.node.Term() != req.Term {
		return v, errNotLeader
	}
	ctx, cancel := context.WithCancel(t.ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		defer cancel()
		for wait.For(ctx, pollInterval) == nil && t.node.Leads(req.Term, to.ID) {
		}
	}()
	defer func() { cancel(); <-watched }()

	err = t.network.WithStream(ctx, to, func(s *peer.Stream) error {
		if err := peer.Send(s, req); err != nil {
			return err
		}
		if err := peer.Receive(s, &v); err != nil || !v.Wanted {
			return err
		}
		if _, err := io.Copy(s, data); err != nil {
			return err
		}
		s.IdleTimeout = installTimeout
		return peer.Receive(s, &v)
	})
	if err == nil && v.Error != "" {
		err = errors.New(v.Error)
	}
	return v, err
}

// HandleStream receives a snapshot. Raft's main loop stays free meanwhile.
func (t *Transport) HandleStream(ctx context.Context, s *peer.Stream) {
	var req raft.InstallSnapshotRequest
	if peer.Receive(s, &req) != nil {
		return
	}
	v, err := t.checkSnapshotNeeded(ctx, &req)
	if err == nil && v.Wanted {
		if peer.Send(s, v) != nil {
			return
		}
		if earlier := t.incoming.Swap(s); earlier != nil {
			earlier.Abort() // Its sender has given up, or been deposed.
		}
		err = t.node.ReceiveSnapshot(&req, s, func() (err error) {
			v, err = t.install(ctx, req)
			return err
		})
	}
	if err != nil {
		v = snapshotReply{Error: err.Error()}
	}
	_ = peer.Send(s, v)
}

// checkSnapshotNeeded asks Raft, with an empty append, whether this node already has the
// snapshot's last entry. Raft would install the snapshot regardless, and so roll back the
// state or discard later entries that this node has acknowledged.
func (t *Transport) checkSnapshotNeeded(ctx context.Context, req *raft.InstallSnapshotRequest) (snapshotReply, error) {
	resp, err := t.append(ctx, &raft.AppendEntriesRequest{
		RPCHeader: req.RPCHeader, Term: req.Term,
		PrevLogEntry: req.LastLogIndex, PrevLogTerm: req.LastLogTerm, LeaderCommitIndex: req.LastLogIndex,
	})
	if err != nil {
		return snapshotReply{}, err
	}
	return snapshotReply{Wanted: !resp.Success && resp.Term == req.Term, Term: resp.Term, Success: resp.Success}, nil
}

func (t *Transport) install(ctx context.Context, req raft.InstallSnapshotRequest) (snapshotReply, error) {
	if err := t.changingLog.Acquire(ctx, 1); err != nil {
		return snapshotReply{}, err
	}
	defer t.changingLog.Release(1)
	if v, err := t.checkSnapshotNeeded(ctx, &req); err != nil || !v.Wanted {
		return v, err
	}
	req.Size = 0
	reply, err := t.deliver(ctx, &req)
	if err != nil {
		return snapshotReply{}, err
	}
	resp := reply.(*raft.InstallSnapshotResponse)
	return snapshotReply{Term: resp.Term, Success: resp.Success}, nil
}
