package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Wait returns once the consumer has applied every record up to a position, or ctx
// ends. It fails at once if the consumer is paused or halted short of it. Read models
// that a rebuild has emptied count as having nothing until it ends.
//
// For a SQL projection that this process has defined, running or not, Wait also checks
// that the database has the effects, since a restore may have removed them.
func (c *Consumer) Wait(ctx context.Context, position api.Position) error {
	if c.def != nil && c.def.err != nil {
		return c.runnable()
	}
	req := wire.WaitRequest{ConsumerKey: c.key, Position: &position, Wait: tailWait, Checkpoints: c.def != nil && c.def.holds != nil}
	if deadline, ok := ctx.Deadline(); ok {
		// Time out in the cluster first, since only its error says why the consumer is behind.
		req.Wait = min(max(time.Until(deadline)/2, time.Millisecond), tailWait)
	}
	var reason error
	for tries := 0; ; tries++ {
		err := c.tryWait(ctx, &req)
		switch {
		case err != nil && ctx.Err() != nil && reason != nil:
			return fmt.Errorf("%w, after %w", ctx.Err(), reason)
		case errors.Is(err, api.ErrWaitTimeout):
			reason = errors.New(err.Error()) // Drop the code, which would tell the caller to wait again.
		case errors.Is(err, errRestored), errors.Is(err, api.ErrConsumerNotFound) && c.def != nil: // Run may be about to declare it.
			reason = err
			rpc.Sleep(ctx, rpc.Backoff(time.Millisecond, time.Second, tries))
		default:
			return err
		}
	}
}

var errRestored = errors.New("the database lacks records that were applied to it, as after a restore, and no instance has applied them again yet")

func (c *Consumer) tryWait(ctx context.Context, req *wire.WaitRequest) error {
	reply, err := wire.Wait.Call(ctx, c.backend(), req)
	if err != nil || reply.Checkpoints == nil {
		return err
	}
	switch held, err := c.def.holds(ctx, reply.Checkpoints); {
	case err != nil:
		return fmt.Errorf("read the checkpoints of %s from its database: %w", c.key, err)
	case held:
		return nil
	}
	if state := reply.Checkpoints.State; state == api.Paused || state == api.Halted {
		return &api.Error{Code: api.ErrWrongState, State: state, Detail: fmt.Sprintf("%s is %s, and %v", c.key, state, errRestored)}
	}
	return errRestored
}
