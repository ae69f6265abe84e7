package transport

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// answer is the reply to a JSON call.
type answer struct {
	Response any
	Report   Report
}

// Ballot is a term, and the last entry of the log of a candidate in it.
type Ballot struct{ Term, LastLogIndex, LastLogTerm uint64 }

var errMayNotStand = errors.New("this node may lack entries that it had acknowledged")

// refusal returns no, if this node must not consider a request for its vote.
func (t *Transport) refusal(call peer.Request, no any) (any, error) {
	var req struct {
		Ballot
		Held string
	}
	if err := json.Unmarshal(call.Body, &req); err != nil {
		return nil, err
	}
	if err := t.node.Learn(req.Held); err != nil || t.node.MaySupport(call.From.ID, req.Ballot, call.Kind == peer.KindPreVote) {
		return nil, err
	}
	return no, nil
}

func (t *Transport) callJSON(to peer.Target, kind peer.Kind, req, resp any) error {
	body, err := json.Marshal(req)
	if err != nil {
		return err
	}
	sent := time.Now()
	a := answer{Response: resp}
	if body, err = t.call(to, peer.Control, kind, body); err == nil {
		err = json.Unmarshal(body, &a)
	}
	if t.noteReply(to.ID, sent, a.Report, err); err != nil {
		return err
	}
	return t.node.Learn(a.Report.Held)
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	if !t.node.MaySupport(t.id, Ballot{req.Term, req.LastLogIndex, req.LastLogTerm}, false) {
		return errMayNotStand
	}
	return t.callJSON(t.target(id, address), peer.KindVote, struct {
		*raft.RequestVoteRequest
		Held string
	}{req, t.node.Held()}, resp)
}

// RequestPreVote implements raft.WithPreVote.
//
// The first node to miss its leader is refused by those that do not yet. If its
// log is the longest it then refuses them in turn, and nobody would lead for
// another timeout. So it asks again when that happens.
func (t *Transport) RequestPreVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if !t.node.MaySupport(t.id, Ballot{req.Term, req.LastLogIndex, req.LastLogTerm}, true) {
		return errMayNotStand
	}
	to, body := t.target(id, address), struct {
		*raft.RequestPreVoteRequest
		Held string
	}{req, t.node.Held()}
	refusedInTurn := make(chan struct{}, 1)
	t.mu.Lock()
	t.follower(to.ID).refusedInTurn = refusedInTurn
	t.mu.Unlock()
	if err := t.callJSON(to, peer.KindPreVote, body, resp); err != nil || resp.Granted || resp.Term > req.Term {
		return err
	}
	select {
	case <-refusedInTurn:
		return t.callJSON(to, peer.KindPreVote, body, resp)
	case <-time.After(controlTimeout):
	case <-t.ctx.Done():
	}
	return nil
}

func (t *Transport) noteRefusal(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case t.follower(id).refusedInTurn <- struct{}{}:
	default:
	}
}

// TimeoutNow implements raft.Transport.
func (t *Transport) TimeoutNow(id raft.ServerID, address raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return t.callJSON(t.target(id, address), peer.KindTimeoutNow, req, resp)
}
