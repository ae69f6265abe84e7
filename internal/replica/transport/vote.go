package transport

import (
	"encoding/json"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/replica/peer"
)

// answer is the reply to a JSON call.
type answer struct {
	Response any
	Report   Report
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
	t.noteReply(to.ID, sent, a.Report, err)
	return err
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return t.callJSON(t.target(id, address), peer.KindVote, req, resp)
}

// RequestPreVote implements raft.WithPreVote.
//
// The first node to miss its leader is refused by those that do not yet. If its
// log is the longest it then refuses them in turn, and nobody would lead for
// another timeout. So it asks again when that happens.
func (t *Transport) RequestPreVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	to := t.target(id, address)
	refusedInTurn := make(chan struct{}, 1)
	t.mu.Lock()
	t.follower(to.ID).refusedInTurn = refusedInTurn
	t.mu.Unlock()
	if err := t.callJSON(to, peer.KindPreVote, req, resp); err != nil || resp.Granted || resp.Term > req.Term {
		return err
	}
	select {
	case <-refusedInTurn:
		return t.callJSON(to, peer.KindPreVote, req, resp)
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
