package engine

import (
	"context"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wait"
)

func (c *call) reset(in *wire.ResetRequest) (*api.Report, error) {
	req := resetCommand(in)
	if err := check(consumers.CheckKey(req.ConsumerKey), consumers.CheckReset(req)); err != nil {
		return nil, err
	}
	format, err := c.ensureFormat(c.ctx)
	switch {
	case err != nil:
		return nil, err
	case req.DryRun:
		return c.previewReset(req)
	case format < 2:
		return writeAndReport(c, req.ConsumerKey, fsm.Reset, req)
	}
	counted := &command.CountedReset{Reset: *req}
	var report *api.Report
	// A retry must get its first attempt's result, even if counting now fails because of
	// what that attempt changed.
	if err = c.holdAndCount(counted); err == nil || c.isApplied() {
		report, err = writeAndReport(c, req.ConsumerKey, fsm.CountedReset, counted)
	}
	// The hold is still in force after a refusal, and after a retry that got its first
	// attempt's result.
	if counted.Hold != 0 && (err != nil || c.holds(req.ConsumerKey, counted.Hold)) {
		end := &command.KeepHold{ConsumerKey: req.ConsumerKey, Hold: counted.Hold, End: true}
		_, _, _ = propose(c.ctx, c.Engine, fsm.KeepHold, end, command.RequestID{}) // If this fails, the hold expires.
	}
	return report, err
}

func (c *call) previewReset(req *command.Reset) (*api.Report, error) {
	return query(c, ofConsumer(req.ConsumerKey, func(v *fsm.View, con *consumers.Consumer) (*api.Report, error) {
		preview, err := con.PreviewReset(c.ctx, v.Env, req)
		if err != nil {
			return nil, err
		}
		report, _ := c.report(v, preview.After)
		report.Reset = &preview.ResetEffect
		return report, nil
	}))
}

// isApplied reports whether an earlier attempt at this request has been applied.
func (c *call) isApplied() bool {
	return peek(c.Engine, func(v *fsm.View) bool { return v.HasResult(c.requestID()) })
}

// holds reports whether a hold is in force.
func (c *call) holds(key api.ConsumerKey, hold uint64) bool {
	return peek(c.Engine, func(v *fsm.View) bool {
		con, missing := v.Consumers.Find(key)
		return missing == nil && con.Hold.Serial == hold
	})
}

// holdAndCount stops the consumer with a hold, and fills in req with what the reset passes
// over.
func (c *call) holdAndCount(req *command.CountedReset) error {
	count := ofConsumer(req.ConsumerKey, func(v *fsm.View, con *consumers.Consumer) (*consumers.Preview, error) {
		return con.PreviewReset(c.ctx, v.Env, &req.Reset)
	})
	if err := c.replica.Sync(c.ctx); err != nil || c.isApplied() {
		return err
	}
	hold := &command.HoldForReset{Reset: req.Reset}
	if req.Preview != "" { // Refuse a stale preview before the hold fences any page.
		preview, err := readLocal(c.Engine, count)
		if err != nil {
			return err
		}
		hold.Bounds = preview.Bounds
	}
	held, index, err := propose(c.ctx, c.Engine, withScope(c, fsm.HoldForReset), hold, command.RequestID{})
	if api.CodeOf(err) == api.ErrOutcomeUnknown {
		return api.ErrUnavailable.Errorf("the reset has not begun, for want of a leader; try again")
	} else if err != nil {
		return err
	}

	req.Hold = held.Hold
	defer c.keepHold(req.ConsumerKey, held.Hold)()
	if err := c.replica.WaitApplied(c.ctx, index); err != nil {
		return err
	}
	preview, err := readLocal(c.Engine, count)
	if err == nil {
		req.Bounds, req.PassedOver = preview.Bounds, preview.PassedOver
	}
	return err
}

// keepHold renews a hold until stop is called.
func (c *call) keepHold(key api.ConsumerKey, hold uint64) (stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for wait.For(ctx, consumers.HoldTTL/3) == nil {
			// If the hold expires, the reset is refused.
			_, _, _ = propose(ctx, c.Engine, fsm.KeepHold, &command.KeepHold{ConsumerKey: key, Hold: hold}, command.RequestID{})
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}
