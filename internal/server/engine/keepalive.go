package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/liveness"
)

// renewQuestion asks the leader to renew those of Instances that are members.
type renewQuestion struct {
	Instances []liveness.Name `json:"instances"`
	Scope     *access.Scope   `json:"scope,omitzero"`
	// KeepAlive says that the node will report it if the request's connection closes.
	KeepAlive bool `json:"keep_alive,omitzero"`
}

// checkScope refuses the question unless its scope covers the consumer of every instance.
func (q *renewQuestion) checkScope(v *fsm.View) *api.Error {
	if q.Scope == nil {
		return nil
	}
	scope := *q.Scope
	for _, name := range q.Instances {
		scope.Target = access.Target{ConsumerKey: name.ConsumerKey, Instance: name.Instance}
		if err := v.CheckScope(&scope); err != nil {
			return err
		}
	}
	return nil
}

// keepAliveTicket identifies a keep-alive to the leader that admitted it.
type keepAliveTicket struct {
	Term   uint64 `json:"term"`
	Number uint64 `json:"number"`
}

// findInstance returns a nil instance if there is no such consumer or member.
func findInstance(v *fsm.View, key api.ConsumerKey, name string) (*consumers.Consumer, *consumers.Instance) {
	con, missing := v.Consumers.Resolve(key, consumers.ByInstance(name))
	if missing != nil {
		return nil, nil
	}
	return con, con.InstanceNamed(name)
}

func (l *leading) renew(q *renewQuestion) (*keepAliveTicket, error) {
	ticket := &keepAliveTicket{Term: l.table.Term}
	if q.KeepAlive {
		ticket.Number = l.table.NewKeepAlive()
	}
	var overdue []command.Member
	err := l.view(func(v *fsm.View) error {
		if err := q.checkScope(v); err != nil {
			return err
		}
		for _, name := range q.Instances {
			if con, in := findInstance(v, name.ConsumerKey, name.Instance); in != nil && l.table.Renew(in, ticket.Number) {
				overdue = append(overdue, con.MemberOf(in))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for some := range slices.Chunk(overdue, maxCommandMembers) {
		if err := l.logRenewal(&command.Renew{Members: some}); err != nil {
			return nil, err
		}
	}
	return ticket, nil
}

func (l *leading) logRenewal(req *command.Renew) error {
	_, _, err := propose(l.ctx, l.Engine, fsm.Renew, req, command.RequestID{})
	return l.retryIfDeposed(err)
}

func (l *leading) noteClosed(ticket *keepAliveTicket) (*command.None, error) {
	if ticket.Term == l.table.Term && l.table.Closed(ticket.Number) {
		notify(l.scanDue)
	}
	return &command.None{}, nil
}

// openKeepAlive is a keep-alive that is being held open.
type openKeepAlive struct {
	*call
	req      wire.KeepAliveRequest
	question renewQuestion
	ticket   *keepAliveTicket
	// checked has each instance's consumer, as it was when the instance was last looked at.
	checked []*consumers.Consumer
}

func (c *call) keepAlive(req *wire.KeepAliveRequest) (*wire.KeepAliveReply, error) {
	k := &openKeepAlive{call: c, question: renewQuestion{Scope: c.Scope, KeepAlive: true}, checked: make([]*consumers.Consumer, len(req.Instances))}
	err := check(required("instances", len(req.Instances) > 0), validate.Count("instances", len(req.Instances), wire.MaxKeptInstances), validate.Wait(req.Wait))
	if err != nil {
		return nil, err
	}
	for _, in := range req.Instances {
		if err := checkHolder(in.ConsumerKey, in.Instance, nil); err != nil {
			return nil, err
		}
		k.question.Instances = append(k.question.Instances, liveness.Name{ConsumerKey: in.ConsumerKey, Instance: in.Instance})
	}
	if err := c.requireFormat(c.ctx, 2); err != nil {
		return nil, err
	}
	if err := c.ctx.Err(); err != nil {
		return nil, err // The client may have moved on to another node.
	}
	k.req = wire.KeepAliveRequest{Instances: slices.Clone(req.Instances), Wait: req.Wait} // It outlives the call.
	var reply *wire.KeepAliveReply
	held := make(chan error, 1)
	started := c.spawn(func() {
		var err error
		reply, err = k.hold()
		closed := c.ctx.Err() != nil // Once it is answered, the request ends in any case.
		if held <- err; closed && k.ticket != nil && c.sleep(closeSettle, nil) {
			_, _ = noteClosed.ask(c.running, c.Engine, k.ticket) // If this fails, the TTL applies.
		}
	})
	if !started {
		return nil, errStopped()
	}
	select {
	case err := <-held:
		return reply, err
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
}

// renew does not end with the request, because a closed connection can be reported only with
// its ticket.
func (k *openKeepAlive) renew() error {
	ticket, err := renew.ask(k.running, k.Engine, &k.question)
	if err == nil {
		k.ticket = ticket
	}
	return err
}

func (k *openKeepAlive) hold() (*wire.KeepAliveReply, error) {
	began, longest := time.Now(), cmp.Or(k.req.Wait, api.MaxWait)
	if err := k.renew(); err != nil {
		return nil, err
	}
	var wait longPoll
	_, wait.leaderChanged = k.replica.LeaderTerm()
	_ = k.view(func(v *fsm.View) error { // The attempts below get the same error.
		for _, name := range k.req.Instances {
			if con, in := findInstance(v, name.ConsumerKey, name.Instance); in != nil {
				wait.subjects, longest = append(wait.subjects, fsm.Assignments(con.ID)), min(longest, in.TTL/2)
			}
		}
		return nil
	})
	wait.deadline = began.Add(longest)

	return await(k.call, wait, func(last bool) (*wire.KeepAliveReply, error) {
		reply, overdue := new(wire.KeepAliveReply), false
		err := k.view(func(v *fsm.View) error {
			reply.Changed, overdue = k.changes(v)
			return nil
		})
		if err == nil && overdue && k.ctx.Err() == nil {
			err = k.renew() // Another connection of the instance has closed, but this one is open.
		}
		switch {
		case err != nil:
			return nil, err
		case last || len(reply.Changed) > 0 || isClosed(wait.leaderChanged):
			return reply, nil
		}
		return nil, errNotYet
	})
}

// changes returns the instances that the reply must list, and whether any other has a deadline.
func (k *openKeepAlive) changes(v *fsm.View) (changed []int, overdue bool) {
	for i, name := range k.req.Instances {
		if was := k.checked[i]; was != nil && v.Consumers.Get(was.ID) == was {
			continue
		}
		con, in := findInstance(v, name.ConsumerKey, name.Instance)
		if k.checked[i] = con; in == nil || name.Stamp != "" && name.Stamp != con.Stamp(v.Env, in) {
			changed = append(changed, i)
		} else if in.Expires != 0 {
			overdue = true
		}
	}
	return changed, overdue
}
