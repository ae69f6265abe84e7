package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/peer"
)

// leaderView is a period in which this node knows one leader, or none. Raft forgets the
// leader whenever the term changes, so a view with a leader lies within one term.
type leaderView struct {
	leader string // Its ID, or empty.
	since  time.Time
	ctx    context.Context // Ends when the view is replaced.
	cancel context.CancelFunc
}

func (r *Replica) setLeader(leader string) {
	ctx, cancel := context.WithCancel(r.ctx)
	if previous := r.leaderView.Swap(&leaderView{leader: leader, since: time.Now(), ctx: ctx, cancel: cancel}); previous != nil {
		previous.cancel()
	}
}

// Leading reports whether this node believes that it leads.
func (r *Replica) Leading() bool { return r.leaderView.Load().leader == r.id && r.ctx.Err() == nil }

// InContact reports whether this node leads a quorum, or has heard from a leader
// within the last few seconds, and is not stuck on its disk.
func (r *Replica) InContact() bool {
	if d, _ := r.stuckFor(); d > r.cfg.StuckTimeout {
		return false
	}
	return r.Leading() || r.ctx.Err() == nil && time.Since(r.raft.LastContact()) < max(contactTimeout, 2*r.cfg.ElectionTimeout)
}

// errRetry means that the request had no effect, and may be sent to a leader again.
var errRetry = errors.New("no leader took it")

// withLeader calls attempt once a leader is known, and again while it returns errRetry,
// for up to LeaderWait.
func (r *Replica) withLeader(ctx context.Context, attempt func(*leaderView) error) error {
	deadline := time.Now().Add(r.cfg.LeaderWait)
	for {
		switch {
		case r.ctx.Err() != nil:
			return r.errStopped()
		case ctx.Err() != nil:
			return api.ErrUnavailable.Errorf("the request ended before a leader took it: %v", ctx.Err())
		}
		current := r.leaderView.Load()
		pause := time.Until(deadline)
		if current.leader != "" {
			if err := attempt(current); !errors.Is(err, errRetry) {
				return err
			}
			pause = retryDelay
		}
		if !time.Now().Before(deadline) {
			return api.ErrUnavailable.Errorf("node %s %s", r.self().Name, r.explainNoLeader())
		}
		select {
		case <-current.ctx.Done():
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// The first byte of a leader's reply.
const (
	replyDone    = iota // The answer follows.
	replyRetry          // It stands for errRetry.
	replyRefused        // An api.Error follows, as JSON.
)

// callLeader calls the leader, which is another node. Its error is errRetry or an
// *api.Error. It gives up when the view ends, so that a frozen leader blocks no caller.
func (r *Replica) callLeader(ctx context.Context, current *leaderView, lane peer.Lane, kind peer.Kind, body []byte) ([]byte, error) {
	call, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := time.AfterFunc(outcomeTimeout, func() {
		cancel(errors.New("it did not answer in time"))
		r.network.Drop(current.leader, lane)
	})
	defer limit.Stop()
	defer context.AfterFunc(current.ctx, func() {
		time.AfterFunc(leaderChangeGrace, func() { cancel(errors.New("it no longer leads")) })
	})()

	reply, err := r.network.Call(call, r.target(current.leader), lane, kind, body)
	switch {
	case errors.Is(err, peer.ErrNotSent):
		return nil, errRetry
	case err != nil:
		if current.ctx.Err() != nil && lane != peer.Control {
			r.network.Drop(current.leader, lane) // The connection may be dead, and that node may lead again.
		}
		return nil, errUnknown(fmt.Errorf("the leader's answer did not arrive: %w", err))
	}
	return decodeReply(reply)
}

func errUnknown(cause error) error {
	return api.ErrOutcomeUnknown.Errorf("%v; the request may still take effect", cause)
}

func encodeReply(err error, answer ...[]byte) [][]byte {
	if err == nil {
		return append([][]byte{{replyDone}}, answer...)
	}
	if errors.Is(err, errRetry) {
		return [][]byte{{replyRetry}}
	}
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		refusal = api.ErrOutcomeUnknown.Errorf("%v", err)
	}
	text, _ := json.Marshal(refusal) // Strings and numbers cannot fail.
	return [][]byte{{replyRefused}, text}
}

func decodeReply(reply []byte) ([]byte, error) {
	if len(reply) > 0 {
		switch refusal := new(api.Error); {
		case reply[0] == replyDone:
			return reply[1:], nil
		case reply[0] == replyRetry:
			return nil, errRetry
		case reply[0] == replyRefused && json.Unmarshal(reply[1:], refusal) == nil:
			return nil, refusal
		}
	}
	return nil, errMalformedReply
}

var errMalformedReply = errUnknown(errors.New("the leader's answer is malformed"))
