package engine

import (
	"context"
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
)

// propose makes one attempt at a command. It returns the index of its entry, which is 0
// unless the state machine answered.
func propose[In, Out any](ctx context.Context, e *Engine, cmd fsm.Command[In, Out], in *In, id command.RequestID) (*Out, uint64, error) {
	in, err := adaptToFormat(ctx, e, cmd, in)
	if err != nil {
		return nil, 0, err
	}
	return submit(ctx, e, cmd, in, id)
}

// submit is propose for a command that every member is known to support.
func submit[In, Out any](ctx context.Context, e *Engine, cmd fsm.Command[In, Out], in *In, id command.RequestID) (*Out, uint64, error) {
	data, err := cmd.EncodeIn(e.commands.Get(), in, id)
	if err != nil {
		return nil, 0, err
	}
	defer e.commands.Put(data)
	result, index, err := e.replica.Propose(ctx, data)
	if err != nil {
		return nil, 0, err
	}
	out, err := cmd.Decode(result)
	return out, index, err
}

// writeIndexed applies a command for a request, and returns the index of its entry. A
// caller that sent a request ID does its own retries. For any other, writeIndexed retries
// an unknown outcome, under an ID of its own if a repeat could do harm.
func writeIndexed[In, Out any](c *call, cmd fsm.Command[In, Out], in *In) (*Out, uint64, error) {
	cmd = withScope(c, cmd)
	var id command.RequestID
	if c.Op.Retry == wire.RetryOnce && !c.ID.Deadline.IsZero() {
		return propose(c.ctx, c.Engine, cmd, in, c.requestID())
	}
	if c.Op.Retry == wire.RetryOnce {
		id = newRequestID(c.now())
	}

	var unknown error
	for attempt := 1; ; attempt++ {
		out, index, err := propose(c.ctx, c.Engine, cmd, in, id)
		clusterTime, late := wire.RefusedDeadline(err)
		switch {
		// An overloaded result is not stored, so it proves nothing about an earlier attempt.
		case index != 0 && !late && (unknown == nil || !errors.Is(err, api.ErrOverloaded)):
			return out, index, err
		case errors.Is(err, api.ErrOutcomeUnknown):
			unknown = err
		case unknown != nil:
			return nil, 0, unknown
		case late: // This node's clock is behind.
			id = newRequestID(clusterTime)
		default:
			return nil, 0, err
		}
		if attempt == writeAttempts || c.ctx.Err() != nil {
			return nil, 0, err
		}
	}
}

func (c *call) requestID() command.RequestID { return command.RequestID(c.ID) }

func newRequestID(now time.Time) command.RequestID {
	return command.RequestID(wire.NewRequestID(now.Add(requestIDLifetime)))
}

// writeAndWait is write, but returns only once this node has applied the command.
func writeAndWait[In, Out any](c *call, cmd fsm.Command[In, Out], in *In) (*Out, error) {
	out, index, err := writeIndexed(c, cmd, in)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, applyWait)
	defer cancel()
	if c.replica.WaitApplied(ctx, index) != nil {
		return nil, errUnreported()
	}
	return out, nil
}

// write applies a command for a request, and returns its result.
func write[In, Out any](c *call, cmd fsm.Command[In, Out], in *In) (*Out, error) {
	out, _, err := writeIndexed(c, cmd, in)
	return out, err
}

// writeEmpty is write for a command without a result. It first returns any failed check.
func writeEmpty[In any](c *call, cmd fsm.Command[In, command.None], in *In, checks ...*api.Error) (*wire.Empty, error) {
	if err := check(checks...); err != nil {
		return nil, err
	}
	out, err := write(c, cmd, in)
	return (*wire.Empty)(out), err
}

// errUnreported is the error for a write that was applied, but whose reply cannot be
// built.
func errUnreported() error {
	return api.ErrOutcomeUnknown.Errorf("the request was applied, but this node cannot report on it; look at the state through another node")
}

// readAfterWrite is readLocal for the reply to a write.
func readAfterWrite[Out any](c *call, fn func(*fsm.View) (*Out, error)) (*Out, error) {
	return maskReadError(readLocal(c.Engine, fn))
}

// maskReadError replaces an error that comes after a write, since its code would tell the
// caller that the write did not happen.
func maskReadError[Out any](out *Out, err error) (*Out, error) {
	if code := api.CodeOf(err); code != "" && code != api.ErrWaitTimeout {
		return nil, errUnreported()
	}
	return out, err
}
