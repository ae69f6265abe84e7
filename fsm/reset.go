package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

func (s *state) holdForReset(req *command.HoldForReset) (*command.HoldResult, *api.Error) {
	out := new(command.HoldResult)
	_, err := s.edit(req.ConsumerKey, func(c *consumers.Consumer) (err *api.Error) {
		out.Hold, err = c.HoldForReset(s.env, &req.Reset, req.Bounds)
		return err
	})
	return out, err
}

func (s *state) keepHold(req *command.KeepHold) (*command.None, *api.Error) {
	return s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error { return c.KeepHold(s.env, req.Hold, req.End) })
}

func (s *state) countedReset(req *command.CountedReset) (*command.None, *api.Error) {
	return s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error { return c.CountedReset(s.env, req) })
}

// reset is the reset of format 1, which does not count the records that it passes over.
func (s *state) reset(req *command.Reset) (*command.ResetResult, *api.Error) {
	if !req.DryRun {
		_, err := s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error { return c.Reset(s.env, req) })
		return &command.ResetResult{}, err
	}
	c, err := s.consumers.Find(req.ConsumerKey)
	if err != nil {
		return nil, err
	}
	c = c.Clone()
	if err := c.Reset(s.env, req); err != nil {
		return nil, err
	}
	c.Reconcile(s.env)
	return &command.ResetResult{Report: new(c.Report(s.env, store.Must))}, nil
}
