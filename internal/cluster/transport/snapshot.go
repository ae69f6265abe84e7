package transport

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// installTimeout is how long a follower may take to switch to a snapshot that
// it has received.
const installTimeout = 5 * time.Minute

// verdict is a follower's answer to the offer of a snapshot, and to its body.
type verdict struct {
	// Wanted asks for the body. Otherwise this is the last word.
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
			_ = c.Close() // Or it would pin files for as long as the follower is away.
		}
		t.awaitReturn(to, req.Term)
		return err
	}
	if resp.Term, resp.Success = v.Term, v.Success; v.Success {
		t.update(to, req.Term, func(f *follower) { f.Match = max(f.Match, req.LastLogIndex) })
	}
	return nil
}

func (t *Transport) sendSnapshot(to peer.Target, req *raft.InstallSnapshotRequest, data io.Reader) (v verdict, err error) {
	if t.node.Term() != req.Term {
		return v, errDeposed
	}
	ctx, cancel := context.WithCancel(t.ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		defer cancel()
		for t.pause(ctx) && t.node.Leads(req.Term, to.ID) {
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
		s.Idle = installTimeout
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
	v, err := t.judge(ctx, &req)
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
		v = verdict{Error: err.Error()}
	}
	_ = peer.Send(s, v)
}

// judge asks Raft whether this node already has the snapshot's last entry. Raft
// would install regardless, and so roll back the state, or discard later entries
// that this node has acknowledged.
func (t *Transport) judge(ctx context.Context, req *raft.InstallSnapshotRequest) (verdict, error) {
	resp, err := t.append(ctx, &raft.AppendEntriesRequest{
		RPCHeader: req.RPCHeader, Term: req.Term,
		PrevLogEntry: req.LastLogIndex, PrevLogTerm: req.LastLogTerm, LeaderCommitIndex: req.LastLogIndex,
	})
	if err != nil {
		return verdict{}, err
	}
	return verdict{Wanted: !resp.Success && resp.Term == req.Term, Term: resp.Term, Success: resp.Success}, nil
}

func (t *Transport) install(ctx context.Context, req raft.InstallSnapshotRequest) (verdict, error) {
	done, err := t.takeTurn(ctx)
	if err != nil {
		return verdict{}, err
	}
	defer done()
	if v, err := t.judge(ctx, &req); err != nil || !v.Wanted {
		return v, err
	}
	req.Size = 0
	reply, err := t.deliver(ctx, &req)
	if err != nil {
		return verdict{}, err
	}
	resp := reply.(*raft.InstallSnapshotResponse)
	return verdict{Term: resp.Term, Success: resp.Success}, nil
}
