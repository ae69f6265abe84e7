package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/store"
)

// A reset takes two commands. HoldForReset stops the consumer, the node that was asked
// counts what the reset passes over, and CountedReset makes it with that figure.

// HoldRequest asks for the partitions that a reset moves to stand still.
type HoldRequest struct {
	wire.ResetRequest
	Bounds consumers.Bounds `json:"bounds,omitzero"`
}

// Held names a hold.
type Held struct {
	Hold uint64 `json:"hold"`
}

func (s *state) holdForReset(req *HoldRequest) (*Held, *api.Error) {
	out := new(Held)
	_, err := s.edit(req.ConsumerKey, func(c *consumers.Consumer) (err *api.Error) {
		out.Hold, err = c.HoldForReset(s.env, &req.Reset, req.Bounds)
		return err
	})
	return out, err
}

// KeepHoldRequest renews a hold, or ends it.
type KeepHoldRequest struct {
	api.ConsumerKey
	Hold uint64 `json:"hold"`
	End  bool   `json:"end,omitzero"`
}

func (s *state) keepHold(req *KeepHoldRequest) (*wire.Empty, *api.Error) {
	return s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error { return c.KeepHold(s.env, req.Hold, req.End) })
}

// CountedResetRequest is a reset, with what was counted under its hold.
type CountedResetRequest struct {
	wire.ResetRequest
	consumers.Counted
}

func (s *state) countedReset(req *CountedResetRequest) (*wire.Empty, *api.Error) {
	return s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error { return c.CountedReset(s.env, &req.Reset, req.Counted) })
}

// Preview is the result of format 1's reset. A dry run has the report as it would be.
type Preview struct {
	Report *api.Report `json:"report,omitzero"`
}

// reset is format 1's, which counts nothing.
func (s *state) reset(req *wire.ResetRequest) (*Preview, *api.Error) {
	if !req.DryRun {
		_, err := s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error { return c.Reset(s.env, &req.Reset) })
		return &Preview{}, err
	}
	c, err := s.consumers.Find(req.ConsumerKey)
	if err != nil {
		return nil, err
	}
	c = c.Clone()
	if err := c.Reset(s.env, &req.Reset); err != nil {
		return nil, err
	}
	c.Settle(s.env)
	return &Preview{Report: new(c.Report(s.env, store.Must))}, nil
}
