package transport

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/v1"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// maxHeartbeatBacklog is how long the transport keeps answering heartbeats while Raft's
// main loop is busy.
const maxHeartbeatBacklog = 10 * time.Second

// Handle answers one of Raft's calls from a member.
func (t *Transport) Handle(ctx context.Context, call peer.Request) ([][]byte, error) {
	var req any
	switch call.Kind {
	case peer.KindAppend:
		reply, err := t.handleAppend(ctx, call)
		return [][]byte{reply}, err
	case peer.KindTerm:
		return [][]byte{binary.BigEndian.AppendUint64(nil, t.node.Term())}, nil
	case peer.KindVote:
		req = new(raft.RequestVoteRequest)
	case peer.KindPreVote:
		req = new(raft.RequestPreVoteRequest)
	case peer.KindTimeoutNow:
		req = new(raft.TimeoutNowRequest)
	default:
		return nil, fmt.Errorf("unknown call %d", call.Kind)
	}
	if err := json.Unmarshal(call.Body, req); err != nil {
		return nil, err
	}
	// Raft refuses a candidate that is not a voter in this node's configuration. That may
	// be stale, and a majority could then be up and never elect a leader. Raft checks the
	// request's ID but gives its vote to Addr, so replacing the ID skips the check. A
	// removed node still cannot win, because its log is shorter.
	var resp any // A refusal, if Raft is not asked.
	var err error
	switch req := req.(type) {
	case *raft.RequestVoteRequest:
		req.ID = nil
		resp, err = t.checkCandidate(call, new(raft.RequestVoteResponse))
	case *raft.RequestPreVoteRequest:
		req.ID = []byte(t.node.AnyVoter())
		resp, err = t.checkCandidate(call, new(raft.RequestPreVoteResponse))
	}
	if resp == nil && err == nil {
		resp, err = t.deliver(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	if preVote, ok := resp.(*raft.RequestPreVoteResponse); ok && !preVote.Granted {
		t.signalPreVoteRefused(call.From.ID)
	}
	report := t.node.Report(false)
	report.Held = t.node.Acknowledgements()
	reply, err := json.Marshal(jsonReply{resp, report})
	return [][]byte{reply}, err
}

// deliver passes a request to Raft's main loop, and returns the response. Once Raft has
// the request, only Stop ends the wait.
func (t *Transport) deliver(ctx context.Context, req any) (any, error) {
	replied := make(chan raft.RPCResponse, 1)
	select {
	case t.rpcs <- raft.RPC{Command: req, Reader: bytes.NewReader(nil), RespChan: replied}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-t.ctx.Done():
		return nil, errClosed
	}
	select {
	case reply := <-replied:
		return reply.Response, reply.Error
	case <-t.ctx.Done():
		return nil, errClosed
	}
}

func (t *Transport) handleAppend(ctx context.Context, call peer.Request) ([]byte, error) {
	req, report, err := decodeAppend(call.Body, call.From.ID)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(t.node.OnLeaderReport(req.Term, report), t.node.MergeAcknowledgements(report.Held)); err != nil {
		return nil, err
	}
	var resp *raft.AppendEntriesResponse
	switch {
	case isHeartbeat(req) && req.Term == t.node.Term():
		resp, err = t.answerHeartbeat(req)
	case len(req.Entries) == 0:
		resp, err = t.append(ctx, req)
	default:
		if err = t.node.AwaitApplyBacklog(ctx); err == nil {
			resp, err = t.appendExclusively(ctx, req)
		}
	}
	if err != nil {
		return nil, err
	}
	return encodeAppendReply(resp, t.node.Report(false)), nil
}

func (t *Transport) appendExclusively(ctx context.Context, req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	if err := t.changingLog.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer t.changingLog.Release(1)
	return t.append(ctx, req)
}

// append delivers req without the entries that this node's snapshot covers. Those are
// committed, so they match the log of any leader whose term Raft accepts. Raft would look
// for them in the log, and refuse the append.
func (t *Transport) append(ctx context.Context, req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	if covered := t.node.SnapshotIndex(); req.PrevLogEntry <= covered {
		req.Entries = req.Entries[min(covered-req.PrevLogEntry, uint64(len(req.Entries))):]
		req.PrevLogEntry, req.PrevLogTerm = 0, 0
	}
	resp, err := t.deliver(ctx, req)
	if err != nil {
		return nil, err
	}
	return resp.(*raft.AppendEntriesResponse), nil
}

// answerHeartbeat answers at once, and passes the heartbeat to Raft when it is free, so
// that a slow sync on a follower does not make the leader step down. The leader uses the
// answer for nothing else.
func (t *Transport) answerHeartbeat(req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	if since := t.heartbeatSince.Load(); since != nil && time.Since(*since) > maxHeartbeatBacklog {
		return nil, errors.New("it is stuck, most likely on its disk")
	}
	select {
	case t.heartbeats <- req:
	default:
	}
	return &raft.AppendEntriesResponse{Term: req.Term, Success: true}, nil
}

func (t *Transport) deliverHeartbeats() {
	for {
		select {
		case req := <-t.heartbeats:
			t.heartbeatSince.Store(new(time.Now()))
			_, _ = t.deliver(t.ctx, req)
			t.heartbeatSince.Store(nil)
		case <-t.ctx.Done():
			return
		}
	}
}

// Bootstrap stores the first entry of a cluster's log, as if it came from the leader of
// term 1, a term that never has one. Unlike Raft's own bootstrap, it can be repeated after
// a crash at any point. It does nothing on a node that has seen an election.
func (t *Transport) Bootstrap(ctx context.Context, members raft.Configuration) error {
	first := &raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members)}
	resp, err := t.appendExclusively(ctx, &raft.AppendEntriesRequest{RPCHeader: header(""), Term: 1, Entries: []*raft.Log{first}})
	if err == nil && !resp.Success && resp.Term <= 1 {
		return errors.New("could not store the first entry")
	}
	return err
}

// Campaign starts an election now. This node must be a voter.
func (t *Transport) Campaign(ctx context.Context) error {
	_, err := t.deliver(ctx, &raft.TimeoutNowRequest{RPCHeader: header(t.id)})
	return err
}
