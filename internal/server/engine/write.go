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

// propose makes one attempt at a command. The index is 0 unless the state machine
// answered.
func propose[In, Out any](ctx context.Context, e *Engine, cmd fsm.Command[In, Out], in *In, once command.RequestID) (*Out, uint64, error) {
	in, err := fitFormat(ctx, e, cmd, in)
	if err != nil {
		return nil, 0, err
	}
	return submit(ctx, e, cmd, in, once)
}

// submit is propose for a command that every member is known to support.
func submit[In, Out any](ctx context.Context, e *Engine, cmd fsm.Command[In, Out], in *In, once command.RequestID) (*Out, uint64, error) {
	data, err := cmd.EncodeIn(e.commands.Take(), in, once)
	if err != nil {
		return nil, 0, err
	}
	defer e.commands.Give(data)
	result, index, err := e.replica.Propose(ctx, data)
	if err != nil {
		return nil, 0, err
	}
	out, err := cmd.Decode(result)
	return out, index, err
}

// write applies a command for a request, and returns the index of its entry. A
// caller that sent a wire.RequestID retries by itself. For any other, write does.
func write[In, Out any](c *call, cmd fsm.Command[In, Out], in *In) (*Out, uint64, error) {
	cmd = confined(c, cmd)
	var once command.RequestID
	if c.Op.Retry == wire.RetryOnce && !c.ID.Deadline.IsZero() {
		return propose(c.ctx, c.Engine, cmd, in, c.requestID())
	}
	if c.Op.Retry == wire.RetryOnce {
		once = newRequestID(c.now())
	}

	var unknown error
	for attempt := 1; ; attempt++ {
		out, index, err := propose(c.ctx, c.Engine, cmd, in, once)
		clusterTime, late := wire.RefusedDeadline(err)
		switch {
		case index != 0 && !late && (unknown == nil || !errors.Is(err, api.ErrOverloaded)): // That refusal is not remembered.
			return out, index, err
		case errors.Is(err, api.ErrOutcomeUnknown):
			unknown = err
		case unknown != nil:
			return nil, 0, unknown
		case late: // This node's clock is behind.
			once = newRequestID(clusterTime)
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
	return command.RequestID(wire.NewRequestID(now.Add(onceLifetime)))
}

// writeHere is write, and returns once this node's state shows the command.
func writeHere[In, Out any](c *call, cmd fsm.Command[In, Out], in *In) (*Out, error) {
	out, index, err := write(c, cmd, in)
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

// done is write for a command whose result is the answer.
func done[In, Out any](c *call, cmd fsm.Command[In, Out], in *In) (*Out, error) {
	out, _, err := write(c, cmd, in)
	return out, err
}

// writeEmpty is write for a command without a result. It first returns any failed check.
func writeEmpty[In any](c *call, cmd fsm.Command[In, command.None], in *In, checks ...*api.Error) (*wire.Empty, error) {
	if err := check(checks...); err != nil {
		return nil, err
	}
	out, err := done(c, cmd, in)
	return (*wire.Empty)(out), err
}

func errUnreported() error {
	return api.ErrOutcomeUnknown.Errorf("the request was applied, but this node cannot report on it; look at the state through another node")
}

// afterWrite is look for the answer to a write, which must not fail in a way that
// says that the write did not happen.
func afterWrite[Out any](c *call, fn func(*fsm.View) (*Out, error)) (*Out, error) {
	return reported(look(c.Engine, fn))
}

func reported[Out any](out *Out, err error) (*Out, error) {
	if code := api.CodeOf(err); code != "" && code != api.ErrWaitTimeout {
		return nil, errUnreported()
	}
	return out, err
}
