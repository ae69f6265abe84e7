package rpc

import (
	"context"
	"errors"
	"io"
	"reflect"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// Call makes attempts at an operation until one is answered, ctx ends or the
// retry timeout passes. A write that fails with any code but outcome_unknown did
// not happen. An error caused by ctx also matches ctx's.
func (c *Conn) Call(ctx context.Context, req wire.Request) (any, error) {
	if req.Op.Retry == wire.RetryOnce {
		req.ID = c.newOnce()
	}
	var (
		began   = time.Now()
		failing time.Time // since when
		last    error
		unknown bool // whether an attempt may have happened
	)
	for attempt := 0; ; attempt++ {
		if err := errors.Join(ctx.Err(), c.Err()); err != nil {
			return nil, giveUp(req.Op, unknown, interrupted(err, last))
		}
		n := c.nodes.pick(ctx)
		out, err := c.attempt(ctx, n, req)
		if err == nil {
			return out, nil
		}
		switch code := api.CodeOf(err); code {
		case "", api.ErrOutcomeUnknown:
			unknown = req.Op.Retry != wire.RetryRead
		case api.ErrUnavailable, api.ErrOverloaded:
			if clusterTime, refused := wire.RefusedDeadline(err); refused {
				c.skew.Store(int64(time.Until(clusterTime)))
				if unknown {
					return nil, giveUp(req.Op, true, err)
				}
				req.ID = c.newOnce()
			}
		case api.ErrDiskFull, api.ErrUnauthenticated, api.ErrForbidden:
			// One node said so, without asking whether an earlier attempt went through.
			return nil, giveUp(req.Op, unknown, err)
		default:
			// The log answers for commits one by one, so a refusal of them all is also one
			// node's. So may be one whose code is not known here.
			return nil, giveUp(req.Op, unknown && (req.Op == wire.Commit.Op || errors.Is(err, wire.ErrNewerCode)), err)
		}
		if ctx.Err() != nil || c.Err() != nil {
			continue
		}
		if last = err; api.CodeOf(err) != api.ErrOverloaded {
			c.nodes.leave(n)
		}
		if failing.IsZero() {
			failing = time.Now()
		}
		if time.Since(failing) >= c.cfg.RetryTimeout || req.Op.Retry == wire.RetryOnce && time.Since(began) >= MaxRetryTimeout {
			if code := api.CodeOf(err); !unknown && code != api.ErrUnavailable && code != api.ErrOverloaded {
				err = api.ErrUnavailable.Errorf("no node answered %s: %v", req.Op.Name, err)
			}
			return nil, giveUp(req.Op, unknown, err)
		}
		Sleep(ctx, Jitter(firstRetryPause, maxRetryPause, attempt))
	}
}

// Download makes one attempt, since what was written to w cannot be taken back.
func (c *Conn) Download(ctx context.Context, req wire.Request, w io.Writer) error {
	if err := c.Err(); err != nil {
		return err
	}
	ctx, cancel := c.Bind(ctx)
	defer cancel()
	return c.nodes.pick(ctx).backend.Download(ctx, req, w)
}

func (c *Conn) attempt(ctx context.Context, n *visit, req wire.Request) (any, error) {
	c.nodes.active.Add(1)
	defer c.nodes.active.Add(-1)
	ctx, cancel := endingWith(ctx, n.ctx)
	defer cancel()
	if timeout := timeoutOf(req); c.cfg.Remote && timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return n.backend.Call(ctx, req)
}

// timeoutOf returns how long one attempt may take, or 0 for as long as it needs.
func timeoutOf(req wire.Request) time.Duration {
	switch req.Op {
	case wire.Commit.Op:
		return attemptTimeout
	case wire.CompactTopic.Op, wire.InitCluster.Op, wire.GetHash.Op, wire.Verify.Op:
		return 0
	case wire.Heartbeat.Op:
		// It waits a third of the lease, and a second try must fit in the rest.
		wait := req.In.(*wire.HeartbeatRequest).Wait
		return wait + max(wait*3/4, probeTimeout)
	}
	if wait := reflect.ValueOf(req.In).Elem().FieldByName("Wait"); wait.IsValid() && wait.CanInt() {
		return max(time.Duration(wait.Int()), 0) + attemptTimeout
	}
	return attemptTimeout
}

func (c *Conn) newOnce() wire.RequestID {
	return wire.NewRequestID(time.Now().Add(time.Duration(c.skew.Load()) + onceLifetime))
}
