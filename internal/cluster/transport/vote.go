package transport

import (
	"errors"
	"time"

	"github.com/go-json-experiment/json/v1"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// jsonReply is the reply to a JSON call. Its field names are part of the protocol.
type jsonReply struct {
	Response any
	Report   Report
}

// LogPosition is a node's term and the last entry of its log: what an election compares.
// Its field names are those of Raft's vote requests.
type LogPosition struct{ Term, LastLogIndex, LastLogTerm uint64 }

var errMayNotCampaign = errors.New("this node may lack entries that it had acknowledged")

// checkCandidate returns refusal if this node must not consider a request for its vote,
// and nil if Raft may decide.
func (t *Transport) checkCandidate(call peer.Request, refusal any) (any, error) {
	var req struct {
		LogPosition
		Held string
	}
	if err := json.Unmarshal(call.Body, &req); err != nil {
		return nil, err
	}
	if err := t.node.MergeAcknowledgements(req.Held); err != nil || t.node.MayVoteFor(call.From.ID, req.LogPosition, call.Kind == peer.KindPreVote) {
		return nil, err
	}
	return refusal, nil
}

func (t *Transport) callJSON(to peer.Target, kind peer.Kind, req, resp any) error {
	body, err := json.Marshal(req)
	if err != nil {
		return err
	}
	sent := time.Now()
	a := jsonReply{Response: resp}
	if body, err = t.call(to, peer.Control, kind, body); err == nil {
		err = json.Unmarshal(body, &a)
	}
	if t.recordReply(to.ID, sent, a.Report, err); err != nil {
		return err
	}
	return t.node.MergeAcknowledgements(a.Report.Held)
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	if !t.node.MayVoteFor(t.id, LogPosition{req.Term, req.LastLogIndex, req.LastLogTerm}, false) {
		return errMayNotCampaign
	}
	return t.callJSON(t.target(id, address), peer.KindVote, struct {
		*raft.RequestVoteRequest
		Held string
	}{req, t.node.Acknowledgements()}, resp)
}

// RequestPreVote implements raft.WithPreVote.
//
// The first node to notice that the leader is gone is refused by those that have not
// noticed yet. If its log is the longest it then refuses them in turn, and nobody would
// lead for another timeout. So it asks a member again after refusing that member.
func (t *Transport) RequestPreVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if !t.node.MayVoteFor(t.id, LogPosition{req.Term, req.LastLogIndex, req.LastLogTerm}, true) {
		return errMayNotCampaign
	}
	to, body := t.target(id, address), struct {
		*raft.RequestPreVoteRequest
		Held string
	}{req, t.node.Acknowledgements()}
	preVoteRefused := make(chan struct{}, 1)
	t.mu.Lock()
	t.follower(to.ID).preVoteRefused = preVoteRefused
	t.mu.Unlock()
	if err := t.callJSON(to, peer.KindPreVote, body, resp); err != nil || resp.Granted || resp.Term > req.Term {
		return err
	}
	select {
	case <-preVoteRefused:
		return t.callJSON(to, peer.KindPreVote, body, resp)
	case <-time.After(controlTimeout):
	case <-t.ctx.Done():
	}
	return nil
}

func (t *Transport) signalPreVoteRefused(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case t.follower(id).preVoteRefused <- struct{}{}:
	default:
	}
}

// TimeoutNow implements raft.Transport.
func (t *Transport) TimeoutNow(id raft.ServerID, address raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return t.callJSON(t.target(id, address), peer.KindTimeoutNow, req, resp)
}
