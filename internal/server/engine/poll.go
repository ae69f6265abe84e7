package engine

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
)

// errRenew is returned by page when the poll must be renewed first.
var errRenew = errors.New("renew")

// openPoll is a poll that is waiting for its page.
type openPoll struct {
	*call
	req   command.Poll
	began time.Time
	// stamp is the stamp of the first assignment that the poll saw.
	stamp string
	// due is when to try again, even if nothing changes.
	due time.Time

	// logged is set in format 1, where each renewal is a command.
	logged *loggedPoll
	// admitted is the leader's latest answer, in format 2.
	admitted      pollAnswer
	leaderChanged <-chan struct{}

	// openPolls sets these, and then signals wake.
	overtaken, needsRenewal atomic.Bool
	wake                    chan struct{}
}

func (c *call) poll(req *wire.PollRequest) (*wire.PollReply, error) {
	p := &openPoll{call: c, req: pollCommand(req), began: time.Now(), wake: make(chan struct{}, 1)}
	if err := check(checkLeased(req.ConsumerKey), consumers.CheckPoll(&p.req)); err != nil {
		return nil, err
	}
	if format, err := c.ensureFormat(c.ctx); err != nil {
		return nil, err
	} else if format < 2 {
		p.logged = new(loggedPoll)
	}
	if err := p.renew(); err != nil {
		if errors.Is(err, api.ErrSuperseded) {
			c.noteInstance(req.ConsumerKey, req.Instance, req.Version)
		}
		return nil, err
	}
	if p.logged == nil {
		_, p.leaderChanged = c.replica.LeaderTerm()
	}

	wait := longPoll{deadline: p.began.Add(req.Wait), due: &p.due, wake: p.wake, leaderChanged: p.leaderChanged}
	p.due = wait.deadline
	unregister := func() {}
	_, err := readLocal(c.Engine, ofVersion(req.ConsumerKey, consumers.ByVersion(req.Version), func(_ *fsm.View, con *consumers.Consumer) (*struct{}, error) {
		if in := p.instance(con); in != nil {
			wait.subjects = []fsm.Subject{fsm.Assignments(con.ID), fsm.Instance(in.ID)}
			if p.logged == nil {
				unregister = c.polls.add(p, p.admitted.Ticket, p.began, renewalInterval(con, in))
			}
		}
		return nil, nil
	}))
	if err != nil {
		return nil, err
	}
	defer unregister()
	return await(c, wait, p.try)
}

// renew has the leader admit the poll. After the first time, the leader also logs it.
func (p *openPoll) renew() error {
	if p.logged != nil {
		return p.renewInFormat1()
	}
	answer, err := admitPoll.ask(p.ctx, p.Engine, &pollQuestion{Poll: p.req, Scope: p.Scope, Open: p.admitted.Ticket})
	if err == nil {
		p.admitted = *answer
	}
	return err
}

// instance returns the poll's instance, or nil if it has left or has polled again.
func (p *openPoll) instance(con *consumers.Consumer) *consumers.Instance {
	in := con.InstanceNamed(p.req.Instance)
	switch {
	case in == nil, p.overtaken.Load():
	case p.logged != nil && in.Poll == p.req.Renews, p.logged == nil && con.MemberOf(in) == p.admitted.Ticket.Member:
		return in
	}
	return nil
}

// try returns the poll's page or errNotYet, and renews the poll as often as that needs.
func (p *openPoll) try(last bool) (*wire.PollReply, error) {
	for {
		reply, err := readRecords(p.call, ofVersion(p.req.ConsumerKey, consumers.ByVersion(p.req.Version), func(v *fsm.View, con *consumers.Consumer) (*wire.PollReply, error) {
			return p.page(v, con, last)
		}))
		if !errors.Is(err, errRenew) {
			return reply, err
		}
		if err := p.renew(); err != nil {
			return nil, err
		}
	}
}

// page returns the page if it should be sent now, and otherwise errRenew or errNotYet.
func (p *openPoll) page(v *fsm.View, con *consumers.Consumer, last bool) (*wire.PollReply, error) {
	if err := con.CheckVersion(p.req.Version); err != nil {
		return nil, err
	}
	in := p.instance(con)
	switch {
	case in == nil:
		return &wire.PollReply{Assignment: con.Assignment(v.Env, nil), Head: v.Head}, nil
	case p.admitted.Repeat, isClosed(p.leaderChanged), p.logged != nil && v.Uses(2):
		// Whoever knew this to be the instance's latest poll is gone.
		return &con.EmptyPage(v.Env, in, &p.req).PollReply, nil
	case p.stamp == "":
		p.stamp = con.Stamp(v.Env, in)
	}
	defer p.acquirePageSlot()()
	page := con.Page(v.Env, in, &p.req)
	switch {
	case page.NeedsRenewal, page.Records.Len() > 0 && !consumers.InWindow(p.req.Sequence, in.Sequence):
		return nil, errRenew
	case last || page.Full || page.Stamp != p.stamp || page.Clear && len(p.req.Held) == 0 && con.LastError == "",
		isPageReady(page.Records.Len(), page.Bytes, p.req.Limit, p.req.MinBytes),
		page.Advances && page.Records.Len() == 0 && (page.State == api.Rebuilding || time.Since(p.began) >= progressInterval):
		return &page.PollReply, nil
	}

	left := api.MaxWait
	if p.logged != nil {
		left = renewIn(in, con.Settings.MaxPollInterval, v.Now.Add(v.Age), time.Since(p.logged.renewed))
	} else if p.needsRenewal.Swap(false) || in.Deadline() != 0 {
		left = 0
	}
	if left <= 0 {
		return nil, errRenew
	}
	if page.Advances && page.Records.Len() == 0 {
		left = min(left, progressInterval-time.Since(p.began))
	}
	p.due = time.Now().Add(left)
	return nil, errNotYet
}
