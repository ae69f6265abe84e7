package engine

import (
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/server/liveness"
	"github.com/logd/logd/partitions"
)

// pollTicket identifies a poll that a leader has admitted.
type pollTicket struct {
	command.Member
	Term   uint64 `json:"term"`
	Number uint64 `json:"number"`
}

// pollQuestion asks the leader to admit a new poll or, with Open, to log an open one.
type pollQuestion struct {
	Poll  command.Poll  `json:"poll"`
	Scope *access.Scope `json:"scope,omitzero"`
	Open  pollTicket    `json:"open,omitzero"`
}

// pollAnswer has no ticket if a later poll or a leave has overtaken the poll.
type pollAnswer struct {
	Ticket pollTicket `json:"ticket,omitzero"`
	// Repeat says that the leader cannot tell whether this is the instance's latest poll. It is
	// answered without records, so that the instance sends another.
	Repeat bool `json:"repeat,omitzero"`
}

// admitPoll renews a poll's instance, and logs the poll if it changes anything.
func (l *leading) admitPoll(q *pollQuestion) (*pollAnswer, error) {
	open := q.Open != pollTicket{}
	if open && q.Open.Term != l.table.Term {
		return &pollAnswer{Ticket: q.Open, Repeat: true}, nil
	}
	req := q.Poll
	unlock, err := l.table.Lock(l.ctx, liveness.Name{ConsumerKey: req.ConsumerKey, Instance: req.Instance})
	if err != nil {
		return nil, err
	}
	defer unlock()

	var member command.Member
	var admitted liveness.Admission
	var effect consumers.PollEffect
	var inWindow bool
	admit := func(v *fsm.View) (err error) {
		con, missing := v.Consumers.Resolve(req.ConsumerKey, consumers.ByVersion(req.Version))
		if missing != nil {
			return missing
		}
		if err := check(v.CheckScope(q.Scope), con.CheckVersion(req.Version)); err != nil {
			return err
		}
		in := con.InstanceNamed(req.Instance)
		if in == nil {
			return nil
		}
		var refusal *api.Error
		if effect, refusal = con.EffectOf(v.Env, in, &req); refusal != nil {
			return refusal
		}
		if member = con.MemberOf(in); open {
			admitted, req.Renews = l.table.Continue(in, q.Open.Number), in.Poll
		} else {
			admitted = l.table.Poll(in, req.Sequence)
		}
		req.MayBeLate, inWindow = admitted.MayBeLate, consumers.InWindow(req.Sequence, in.Sequence)
		return nil
	}
	if l.view(admit) != nil {
		// A follower can apply an entry before its leader does, so the poll may hold a page that
		// this node has yet to see. Only an up-to-date state may refuse it.
		if err := l.confirmTerm(l.ctx, l.table.Term); err != nil {
			return nil, err
		}
		if err := l.view(admit); err != nil {
			return nil, err
		}
	}

	out := new(pollAnswer)
	switch joins := member == (command.Member{}) && !open; {
	case joins:
		if logged, err := l.logPoll(&req, q.Scope, member); err != nil || !logged {
			return out, err
		}
		err = l.view(admit)
		notify(l.scanDue) // Its TTL may be the shortest.
	case admitted.Number == 0:
	case effect == consumers.GivesUp && admitted.MayBeLate:
		if out.Repeat = true; admitted.MustLog {
			err = l.logRenewal(&command.Renew{Members: []command.Member{member}})
		}
	case open && !inWindow:
		err = l.logRenewal(&command.Renew{Members: []command.Member{member}, Sequence: req.Sequence})
	case open || admitted.MustLog || effect != consumers.OnlyRenews:
		if logged, err := l.logPoll(&req, q.Scope, member); err != nil || !logged {
			return out, err
		}
	}
	if admitted.Number != 0 {
		out.Ticket = pollTicket{member, l.table.Term, admitted.Number}
	}
	return out, err
}

// logPoll applies a poll's command. It reports false if the state machine found it overtaken.
func (l *leading) logPoll(req *command.Poll, scope *access.Scope, member command.Member) (bool, error) {
	req.Term = l.table.Term
	polled, index, err := propose(l.ctx, l.Engine, fsm.Poll.Within(scope), req, command.RequestID{})
	l.table.PollProposed(partitions.InstanceID(member.Instance), err == nil)
	if err != nil {
		return false, l.retryIfDeposed(err)
	}
	l.confirmed = index != 0 // The command names the term.
	return polled.Poll != 0, nil
}

// retryIfDeposed has the question go to the next leader, if a command failed for lack of one.
func (l *leading) retryIfDeposed(err error) error {
	if term, _ := l.replica.LeaderTerm(); term != l.table.Term && (errors.Is(err, api.ErrUnavailable) || errors.Is(err, api.ErrOutcomeUnknown)) {
		return replica.ErrNotLeader
	}
	return err
}

// continuePolls renews the instances of open polls. It returns the indexes of the polls that
// need more than that, which must each ask to be admitted again.
func (l *leading) continuePolls(tickets *[]pollTicket) (*[]int, error) {
	return readLocal(l.Engine, func(v *fsm.View) (*[]int, error) {
		var refused []int
		for i, ticket := range *tickets {
			var admitted liveness.Admission
			con, in := v.Consumers.Member(ticket.Member)
			if in != nil && ticket.Term == l.table.Term {
				admitted = l.table.Continue(in, ticket.Number)
			}
			if admitted.Number == 0 || admitted.MustLog || con.AdvancesByPolls(v.Env) {
				refused = append(refused, i)
			}
		}
		return &refused, nil
	})
}

// leaveQuestion asks the leader to log a leave, unless the instance has polled since.
type leaveQuestion struct {
	Leave command.Leave `json:"leave"`
	Scope *access.Scope `json:"scope,omitzero"`
}

func (l *leading) admitLeave(q *leaveQuestion) (*command.None, error) {
	req := q.Leave
	unlock, err := l.table.Lock(l.ctx, liveness.Name{ConsumerKey: req.ConsumerKey, Instance: req.Instance})
	if err != nil {
		return nil, err
	}
	defer unlock()
	latest := peek(l.Engine, func(v *fsm.View) uint64 {
		if _, in := findInstance(v, req.ConsumerKey, req.Instance); in != nil {
			return l.table.Sequence(in)
		}
		return 0
	})
	if req.Sequence != 0 && req.Sequence < latest {
		return &command.None{}, nil
	}
	req.Sequence = max(req.Sequence, latest)
	out, index, err := propose(l.ctx, l.Engine, fsm.Leave.Within(q.Scope), &req, command.RequestID{})
	l.confirmed = index != 0
	return out, l.retryIfDeposed(err)
}

// renewalInterval is how often an open poll renews its instance.
func renewalInterval(con *consumers.Consumer, in *consumers.Instance) time.Duration {
	return min(in.TTL, con.Settings.MaxPollInterval) / 3
}
