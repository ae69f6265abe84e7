package transport

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// maxHeartbeatBacklog is how long heartbeats are answered on behalf of a main
// loop that is busy.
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
	// Raft refuses a candidate that is no voter in this node's configuration, which
	// may be stale: a majority could then be up and never elect. It checks the ID,
	// and gives its vote to Addr. A removed node is kept out by its shorter log.
	var resp any // A refusal, if Raft is not asked.
	var err error
	switch req := req.(type) {
	case *raft.RequestVoteRequest:
		req.ID = nil
		resp, err = t.refusal(call, new(raft.RequestVoteResponse))
	case *raft.RequestPreVoteRequest:
		req.ID = []byte(t.node.SomeVoter())
		resp, err = t.refusal(call, new(raft.RequestPreVoteResponse))
	}
	if resp == nil && err == nil {
		resp, err = t.deliver(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	if preVote, ok := resp.(*raft.RequestPreVoteResponse); ok && !preVote.Granted {
		t.noteRefusal(call.From.ID)
	}
	report := t.node.Report(false)
	report.Held = t.node.Held()
	reply, err := json.Marshal(answer{resp, report})
	return [][]byte{reply}, err
}

// deliver hands a request to Raft's main loop. Once Raft has it, only the
// Transport's end stops the wait.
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
	if err := cmp.Or(t.node.Heard(req.Term, report), t.node.Learn(report.Held)); err != nil {
		return nil, err
	}
	var resp *raft.AppendEntriesResponse
	switch {
	case isHeartbeat(req) && req.Term == t.node.Term():
		resp, err = t.answerHeartbeat(req)
	case len(req.Entries) == 0:
		resp, err = t.append(ctx, req)
	default:
		if err = t.node.AwaitRoom(ctx); err == nil {
			resp, err = t.appendInTurn(ctx, req)
		}
	}
	if err != nil {
		return nil, err
	}
	return encodeAppended(resp, t.node.Report(false)), nil
}

// takeTurn waits for the right to change the log. It gives up with its caller's
// connection, so that retries do not pile up behind a disk that hangs.
func (t *Transport) takeTurn(ctx context.Context) (done func(), err error) {
	select {
	case t.appending <- struct{}{}:
		return func() { <-t.appending }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (t *Transport) appendInTurn(ctx context.Context, req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	done, err := t.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	return t.append(ctx, req)
}

// append delivers req, without the part that this node's snapshot covers. That
// part is committed, so it matches any leader's whose term Raft will accept;
// but Raft would look for it in the log, and refuse.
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

// answerHeartbeat answers at once, and lets Raft see the heartbeat when it is
// free, so that a slow sync here does not cost the leader its office. Nothing
// but the leader's decision to stay depends on the answer.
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

func (t *Transport) passHeartbeats() {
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

// Found gives a node the first entry of its cluster's log, as if from the leader
// of term 1, which never has one. Unlike Raft's own bootstrap, it can be repeated
// after a crash at any point. It does nothing on a node that has seen an election.
func (t *Transport) Found(ctx context.Context, members raft.Configuration) error {
	first := &raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members)}
	resp, err := t.appendInTurn(ctx, &raft.AppendEntriesRequest{RPCHeader: header(""), Term: 1, Entries: []*raft.Log{first}})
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
