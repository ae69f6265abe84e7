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

// Call retries an operation until it succeeds, is refused, ctx ends or the retry timeout
// passes. Every attempt at a write has the same request ID, so the write takes effect at
// most once. A write that fails with any code but outcome_unknown did not happen. An error
// caused by ctx also matches ctx.Err().
func (c *Conn) Call(ctx context.Context, req wire.Request) (any, error) {
	if req.Op.Retry == wire.RetryOnce {
		req.ID = c.newRequestID()
	}
	var (
		began        = time.Now()
		failingSince time.Time
		last         error
		unknown      bool // whether an attempt may have taken effect
	)
	for attempt := 0; ; attempt++ {
		if err := errors.Join(ctx.Err(), c.Err()); err != nil {
			return nil, finalError(req.Op, unknown, withLastFailure(err, last))
		}
		n := c.nodes.pick(ctx)
		out, err := c.attempt(ctx, n, req)
		if err == nil {
			return out, nil
		}
		switch code := api.CodeOf(err); code {
		case "", api.ErrOutcomeUnknown:
			unknown = req.Op.Retry != wire.RetryRead
		case api.ErrUnavailable, api.ErrOverloaded, api.ErrArchiveUnavailable:
			if clusterTime, refused := wire.RefusedDeadline(err); refused {
				// The request ID's deadline was wrong by the cluster's clock. A new ID is
				// safe only if no attempt under the old one can have succeeded.
				c.skew.Store(int64(time.Until(clusterTime)))
				if unknown {
					return nil, finalError(req.Op, true, err)
				}
				req.ID = c.newRequestID()
			}
		case api.ErrDiskFull, api.ErrUnauthenticated, api.ErrForbidden:
			// One node refused this attempt, without checking whether an earlier one
			// succeeded.
			return nil, finalError(req.Op, unknown, err)
		default:
			// Most refusals come from the state machine, which would have returned the
			// result of an earlier attempt if there had been one. That does not hold for
			// the refusal of a whole commit request, since the state machine answers each
			// commit separately. Nor can it be assumed for an unknown code.
			return nil, finalError(req.Op, unknown && (req.Op == wire.Commit.Op || errors.Is(err, wire.ErrNewerCode)), err)
		}
		if ctx.Err() != nil || c.Err() != nil {
			continue
		}
		if last = err; api.CodeOf(err) != api.ErrOverloaded && api.CodeOf(err) != api.ErrArchiveUnavailable {
			c.nodes.markFailed(n)
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if time.Since(failingSince) >= c.cfg.RetryTimeout || req.Op.Retry == wire.RetryOnce && time.Since(began) >= MaxRetryTimeout {
			if code := api.CodeOf(err); !unknown && code != api.ErrUnavailable && code != api.ErrOverloaded && code != api.ErrArchiveUnavailable {
				err = api.ErrUnavailable.Errorf("no node answered %s: %v", req.Op.Name, err)
			}
			return nil, finalError(req.Op, unknown, err)
		}
		Sleep(ctx, Jitter(firstRetryPause, maxRetryPause, attempt))
	}
}

// Download makes only one attempt, because what was written to w cannot be taken back.
func (c *Conn) Download(ctx context.Context, req wire.Request, w io.Writer) error {
	if err := c.Err(); err != nil {
		return err
	}
	ctx, cancel := c.Bind(ctx)
	defer cancel()
	return c.nodes.pick(ctx).backend.Download(ctx, req, w)
}

func (c *Conn) attempt(ctx context.Context, n *node, req wire.Request) (any, error) {
	c.nodes.active.Add(1)
	defer c.nodes.active.Add(-1)
	ctx, cancel := cancelledBy(ctx, n.ctx)
	defer cancel()
	if timeout := attemptTimeoutFor(req); c.cfg.Remote && timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return n.backend.Call(ctx, req)
}

// attemptTimeoutFor returns how long one attempt may take, or 0 for no limit.
func attemptTimeoutFor(req wire.Request) time.Duration {
	switch req.Op {
	case wire.Commit.Op:
		return attemptTimeout
	case wire.CompactTopic.Op, wire.Erase.Op, wire.SyncArchive.Op, wire.InitCluster.Op, wire.GetHash.Op, wire.Verify.Op:
		return 0
	case wire.Heartbeat.Op:
		// A heartbeat waits for a third of the lease, and a second attempt must fit in the
		// rest.
		wait := req.In.(*wire.HeartbeatRequest).Wait
		return wait + max(wait*3/4, probeTimeout)
	}
	if wait := reflect.ValueOf(req.In).Elem().FieldByName("Wait"); wait.IsValid() && wait.CanInt() {
		return max(time.Duration(wait.Int()), 0) + attemptTimeout
	}
	return attemptTimeout
}

func (c *Conn) newRequestID() wire.RequestID {
	return wire.NewRequestID(time.Now().Add(time.Duration(c.skew.Load()) + requestIDLifetime))
}
