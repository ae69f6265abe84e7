package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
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

// interrupted adds to err what had been going wrong until then.
func interrupted(err, last error) error {
	switch {
	case last == nil:
		return err
	case api.CodeOf(last) == api.ErrUnavailable, api.CodeOf(last) == api.ErrOverloaded:
		return fmt.Errorf("%w, after %w", err, last)
	}
	return fmt.Errorf("%w, after %s", err, last.Error())
}

// giveUp returns cause, or outcome_unknown if an attempt may have happened. That
// matches no other code, since each of those says that the write did not happen.
func giveUp(op *wire.Op, unknown bool, cause error) error {
	if !unknown {
		return cause
	}
	err := api.ErrOutcomeUnknown.Errorf("the %s may or may not have happened; read to find out, or repeat it only if that is harmless (%v)", op.Name, cause)
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(cause, ended) {
			return alsoMatching{err, ended}
		}
	}
	return err
}

// alsoMatching is an error that errors.Is also finds a context's error in.
type alsoMatching struct{ err, ended error }

func (e alsoMatching) Error() string   { return e.err.Error() }
func (e alsoMatching) Unwrap() []error { return []error{e.err, e.ended} }

// IsRetryable reports whether err says only that the cluster could not be used just
// now.
func IsRetryable(err error) bool {
	switch api.CodeOf(err) {
	case api.ErrUnavailable, api.ErrOverloaded, api.ErrOutcomeUnknown, api.ErrDiskFull:
		return true
	}
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Suspended
}

// Jitter returns a random pause, up to first doubled n times or else limit.
func Jitter(first, limit time.Duration, n int) time.Duration {
	return rand.N(Backoff(first, limit, n)) + 1
}

// Backoff returns first doubled n times, but at most limit.
func Backoff(first, limit time.Duration, n int) time.Duration {
	for ; n > 0 && first < limit; n-- {
		first *= 2
	}
	return min(first, limit)
}

// Sleep waits for d or the end of ctx, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// WithGracePeriod returns a context with ctx's values that ends grace after ctx does.
func WithGracePeriod(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(later, grace)
		cancel()
	})
	return later, func() { stop(); cancel() }
}
