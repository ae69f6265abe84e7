package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/internal/protocol/wire"
)

// PollRequest is a poll, or the renewal of an open one.
type PollRequest struct {
	wire.PollRequest
	// Renews is the number of the open poll.
	Renews uint64 `json:"renews,omitzero"`
}

// Polled is the result of a poll.
type Polled struct {
	// Poll is its number, or 0 if a later one has overtaken it.
	Poll uint64 `json:"poll"`
}

func (s *state) poll(req *PollRequest) (*Polled, *api.Error) {
	out := new(Polled)
	_, err := s.editFor(req.ConsumerKey, consumers.ByVersion(req.Version), func(c *consumers.Consumer) (err *api.Error) {
		out.Poll, err = c.Poll(s.env, &req.PollRequest, req.Renews)
		return err
	})
	return out, err
}

func (s *state) heartbeat(req *wire.HeartbeatRequest) (*wire.Empty, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByInstance(req.Instance), func(c *consumers.Consumer) *api.Error { return c.Heartbeat(s.env, req) })
}

func (s *state) release(req *wire.ReleaseRequest) (*wire.Empty, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByInstance(req.Instance), func(c *consumers.Consumer) *api.Error { return c.Release(s.env, req) })
}

func (s *state) leave(req *wire.LeaveRequest) (*wire.Empty, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByInstance(req.Instance), func(c *consumers.Consumer) *api.Error {
		c.Leave(req)
		return nil
	})
}

// Failed is the result of a failure's report.
type Failed struct {
	// Instance is the owner of the lease.
	Instance string `json:"instance"`
}

func (s *state) fail(req *wire.FailRequest) (*Failed, *api.Error) {
	out := new(Failed)
	_, err := s.editFor(req.ConsumerKey, consumers.ByLease(s.env, req.Lease), func(c *consumers.Consumer) *api.Error {
		owner, err := c.Fail(s.env, req)
		if err == nil {
			out.Instance = owner.Name
		}
		return err
	})
	return out, err
}

func (s *state) align(req *wire.AlignRequest) (out *wire.AlignReply, err *api.Error) {
	var halted *consumers.Consumer
	_, err = s.editFor(req.ConsumerKey, consumers.ByLease(s.env, req.Lease), func(c *consumers.Consumer) (err *api.Error) {
		out, err = c.Align(s.env, req)
		halted = c
		return err
	})
	if err == nil && out == nil {
		return nil, halted.WrongState(s.env, "the checkpoint cannot follow the row")
	}
	return out, err
}

func (s *state) cleared(req *wire.ClearedRequest) (*wire.Empty, *api.Error) {
	return s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error { return c.Cleared(s.env, req) })
}

// maxExpiring bounds the consumers that one tick looks at.
const maxExpiring = 256

// tick does what the elapsed clock has made due. Its entry has moved that clock.
func (s *state) tick(*wire.Empty) (*wire.Empty, *api.Error) {
	for range maxExpiring {
		c, due := s.consumers.NextDue()
		if !due.Due(s.Elapsed) {
			break
		}
		c = c.Clone()
		c.Expire(s.env)
		queue.Expire(s.env, c)
		s.put(c)
		if c.Deadline().Due(s.Elapsed) {
			break // It has used up a step's work.
		}
	}
	return none, nil
}
