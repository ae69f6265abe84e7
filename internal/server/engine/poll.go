package engine

import (
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/store"
)

// errRenew is returned by page when the poll's command must be applied again first.
var errRenew = errors.New("renew")

// openPoll is a poll that is waiting for its page.
type openPoll struct {
	*call
	req     command.Poll
	began   time.Time
	renewed time.Time
	// stamp is the stamp of the first assignment that the poll saw.
	stamp string
	// maxInterval is the consumer's max_poll_interval when the poll began.
	maxInterval time.Duration
	// due is when to try again, even if nothing changes.
	due time.Time
}

func (c *call) poll(req *wire.PollRequest) (*wire.PollReply, error) {
	p := &openPoll{call: c, req: pollCommand(req), began: time.Now()}
	if err := check(checkLeased(req.ConsumerKey), consumers.CheckPoll(&p.req)); err != nil {
		return nil, err
	}
	if err := p.renew(); err != nil {
		if errors.Is(err, api.ErrSuperseded) {
			c.noteInstance(req.ConsumerKey, req.Instance, req.Version)
		}
		return nil, err
	}
	wait, err := readLocal(c.Engine, ofVersion(req.ConsumerKey, consumers.ByVersion(req.Version), func(_ *fsm.View, con *consumers.Consumer) (*longPoll, error) {
		wait := longPoll{subjects: []fsm.Subject{fsm.Consumer(con.Key)}, deadline: p.began.Add(req.Wait), due: &p.due}
		for _, name := range con.Settings.Topics {
			wait.subjects = append(wait.subjects, fsm.Topic(name))
		}
		p.maxInterval = con.Settings.MaxPollInterval
		return &wait, nil
	}))
	if err != nil {
		return nil, err
	}
	return await(c, *wait, p.try)
}

// renew applies the poll's command. After the first time, the command is a renewal.
func (p *openPoll) renew() error {
	p.renewed = time.Now()
	polled, err := writeAndWait(p.call, fsm.Poll, &p.req)
	if err == nil {
		p.req.Renews = polled.Poll
	}
	return err
}

// try returns the poll's page or errNotYet, and renews the poll as often as that needs.
func (p *openPoll) try(last bool) (*wire.PollReply, error) {
	for {
		reply, err := readLocal(p.Engine, ofVersion(p.req.ConsumerKey, consumers.ByVersion(p.req.Version), func(v *fsm.View, con *consumers.Consumer) (*wire.PollReply, error) {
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
	in := con.InstanceNamed(p.req.Instance)
	if in == nil || in.Poll != p.req.Renews {
		return &wire.PollReply{Assignment: con.Assignment(v.Env, nil), Head: v.Head}, nil
	}
	if p.stamp == "" {
		p.stamp = con.Assignment(v.Env, in).Stamp
	}
	defer p.acquirePageSlot()()
	page := con.Page(v.Env, in, &p.req)
	switch {
	case page.NeedsRenewal:
		return nil, errRenew
	case last || page.Full || page.Stamp != p.stamp || page.Clear && len(p.req.Held) == 0 && con.LastError == "",
		isPageReady(page.Records.Len(), page.Bytes, p.req.Limit, p.req.MinBytes),
		page.Advances && page.Records.Len() == 0 && (page.State == api.Rebuilding || time.Since(p.began) >= progressInterval):
		return &page.PollReply, nil
	}
	left := renewIn(in, p.maxInterval, v.Now.Add(v.Age), time.Since(p.renewed))
	if left <= 0 {
		return nil, errRenew
	}
	if page.Advances && page.Records.Len() == 0 {
		left = min(left, progressInterval-time.Since(p.began))
	}
	p.due = time.Now().Add(left)
	return nil, errNotYet
}

// renewIn returns how long an open poll may wait before it renews: a third of the time
// that its instance may stay silent. While heartbeats renew the lease, the poll does so
// only when one is overdue, which halves an idle consumer's writes.
func renewIn(in *consumers.Instance, maxInterval time.Duration, now store.Elapsed, sinceRenewal time.Duration) time.Duration {
	left := in.TTL/3 - sinceRenewal
	if hasHeartbeats := in.Expires.Add(maxInterval) > in.PollBy.Add(in.TTL); hasHeartbeats {
		left = max(left, time.Duration(in.Expires-now)-in.TTL/2)
	}
	return min(left, maxInterval/3-sinceRenewal)
}
