package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
)

func (s *state) poll(req *command.Poll) (*command.PollResult, *api.Error) {
	if err := s.checkTerm(req.Term); err != nil {
		return nil, err
	}
	out := new(command.PollResult)
	_, err := s.editFor(req.ConsumerKey, consumers.ByVersion(req.Version), func(c *consumers.Consumer) (err *api.Error) {
		out.Poll, err = c.Poll(s.env, req)
		return err
	})
	return out, err
}

func (s *state) heartbeat(req *command.Heartbeat) (*command.None, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByInstance(req.Instance), func(c *consumers.Consumer) *api.Error { return c.Heartbeat(s.env, req) })
}

// checkTerm refuses a command that rests on the memory of another leader than the one that
// wrote its entry. In format 1 no command does.
func (s *state) checkTerm(term uint64) *api.Error {
	if s.Uses(2) && term != s.term {
		return api.ErrUnavailable.Errorf("the leader or the format changed while the request was on its way; send it again")
	}
	return nil
}

func (s *state) setDeadlines(req *command.SetDeadlines) (*command.SetDeadlinesResult, *api.Error) {
	if err := s.checkTerm(req.Term); err != nil {
		return nil, err
	}
	out := &command.SetDeadlinesResult{Set: make([]bool, len(req.Deadlines))}
	for i, d := range req.Deadlines {
		out.Set[i] = s.consumers.SetDeadline(s.env, d)
	}
	return out, nil
}

func (s *state) renew(req *command.Renew) (*command.None, *api.Error) {
	for _, m := range req.Members {
		s.consumers.Renew(s.env, m, req.Sequence)
	}
	return none, nil
}

func (s *state) release(req *command.Release) (*command.None, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByInstance(req.Instance), func(c *consumers.Consumer) *api.Error { return c.Release(s.env, req) })
}

func (s *state) leave(req *command.Leave) (*command.None, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByInstance(req.Instance), func(c *consumers.Consumer) *api.Error {
		c.Leave(req)
		return nil
	})
}

func (s *state) fail(req *command.Fail) (*command.FailResult, *api.Error) {
	out := new(command.FailResult)
	_, err := s.editFor(req.ConsumerKey, consumers.ByLease(s.env, req.Lease), func(c *consumers.Consumer) *api.Error {
		owner, err := c.Fail(s.env, req)
		if err == nil {
			out.Instance = owner.Name
		}
		return err
	})
	return out, err
}

func (s *state) align(req *command.Align) (out *command.AlignResult, err *api.Error) {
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

func (s *state) cleared(req *command.Cleared) (*command.None, *api.Error) {
	return s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error { return c.Cleared(s.env, req) })
}

func (s *state) passOver(req *command.PassOver) (*command.None, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByLease(s.env, req.Records[0].Lease), func(c *consumers.Consumer) *api.Error {
		return c.PassOver(s.env, req.Records)
	})
}

func (s *state) consult(req *command.Consult) (*command.None, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByLease(s.env, req.Lease), func(c *consumers.Consumer) *api.Error { return c.NoteLookup(s.env, req) })
}

func (s *state) noteInstance(req *command.NoteInstance) (*command.None, *api.Error) {
	c, err := s.consumers.Find(req.ConsumerKey)
	if err != nil {
		return nil, err
	}
	c = c.Clone()
	c.NoteNonMember(s.env, req.Instance, req.Version)
	s.put(c)
	return none, nil
}
