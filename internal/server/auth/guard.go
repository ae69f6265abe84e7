// Package auth checks bearer tokens and their rights, in front of a backend.
//
// Put a request's secret into its context with [Guard.Authenticate], and call the
// guard as the backend. Each operation names a right, and its rule in rules.go finds
// the topics on which that right is needed. An operation without a rule is refused to
// everyone.
//
// A node without root tokens has a guard too. It allows everything as long as the
// cluster requires no tokens.
package auth

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/wire"
)

// State is one node's local copy of the cluster's state. A look-up returns nil if it finds
// nothing.
type State interface {
	// Sync brings the copy up to date, which needs a quorum.
	Sync(context.Context) error
	// Stale reports whether the last sync was too long ago to trust the copy's tokens.
	Stale() bool
	// Passed reports whether a time is in the past.
	Passed(time.Time) bool
	AsksForTokens() (bool, error)
	Token(hash string) (*api.Token, error)
	Settings(key api.ConsumerKey, version int) (*api.ConsumerSettings, error)
	Targeted(access.Target) (*api.ConsumerSettings, error)
	Holder(leaseOrReceipt string) (*api.ConsumerSettings, error)
}

// Guard is a backend that passes on what the caller's token allows.
type Guard struct {
	next    wire.Backend
	state   State
	roots   *Roots
	watches callerWatches
}

// New returns a guard of next, which answers from state. Roots may be nil.
func New(next wire.Backend, state State, roots *Roots) *Guard {
	return &Guard{next: next, state: state, roots: roots}
}

// call is one request under a token.
type call struct {
	*Guard
	ctx context.Context
	wire.Request
	// hash is empty, and caller nil, if the node asked for no token.
	hash   string
	caller *api.Token
	synced bool
	// refused has the errors for a batch's forbidden commits, by index.
	refused map[int]*api.Error
}

// admit authenticates a request and runs its rule's first check. It returns the rule, whose second
// check applies to the reply.
func (g *Guard) admit(ctx context.Context, req wire.Request) (c *call, r rule, err error) {
	c = &call{Guard: g, ctx: ctx, Request: req}
	var ok bool
	if c.hash, ok = ctx.Value(hashKey{}).(string); !ok {
		return c, r, c.admitWithoutToken()
	}
	if c.caller, err = g.token(c.hash); err != nil {
		return nil, r, err
	}
	c.Caller = c.caller
	r, ok = rules[req.Op]
	switch {
	case !ok:
		return nil, r, api.ErrForbidden.Errorf("no rule says who may %s, so nobody may", req.Op.Name)
	case c.hasAll(wire.RightAdmin):
		return c, rule{}, nil
	case !r.anyRight && !c.hasAny(req.Op.Right):
		return nil, r, c.forbidden("the %s right", req.Op.Right)
	case r.before != nil:
		err = r.before(c)
	}
	return c, r, err
}

// Call answers an operation, if the token in ctx allows it.
func (g *Guard) Call(ctx context.Context, req wire.Request) (out any, err error) {
	if req.Op == wire.Ready.Op { // Load balancers ask without a token.
		return g.next.Call(ctx, req)
	}
	c, r, err := g.admit(ctx, req)
	if err != nil {
		return nil, err
	}
	// An error would tell the caller that a write did not happen, so only reads and long
	// polls are cancelled when their token becomes invalid.
	if req.Op.Retry == wire.RetryRead || slices.Contains(longPolls, req.Op) {
		err = c.whileValid(func(ctx context.Context) (err error) {
			out, err = g.next.Call(ctx, c.Request)
			return err
		})
	} else {
		out, err = g.next.Call(ctx, c.Request)
	}
	if err == nil && r.after != nil {
		err = r.after(c, out)
	}
	if err != nil {
		return nil, err
	}
	return out, nil
}

var longPolls = []*wire.Op{wire.Poll.Op, wire.Receive.Op, wire.Heartbeat.Op, wire.KeepAlive.Op}

// Download answers an operation with a stream, if the token in ctx allows it.
func (g *Guard) Download(ctx context.Context, req wire.Request, w io.Writer) error {
	c, _, err := g.admit(ctx, req)
	if err != nil {
		return err
	}
	return c.whileValid(func(ctx context.Context) error { return g.next.Download(ctx, req, w) })
}

// whileValid runs do, and cancels it if the caller's token becomes invalid. It checks the token
// again afterwards, and discards the result if that fails. So a revoked token never sees what was
// committed after its revocation.
func (c *call) whileValid(do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer c.watches.add(c, cancel)()
	err := do(ctx)
	// Keep outcome_unknown, unless the token itself is invalid. Any other error would say
	// that the write did not happen, and invite a retry.
	if invalid := c.checkCaller(); errors.Is(invalid, api.ErrUnauthenticated) || invalid != nil && !errors.Is(err, api.ErrOutcomeUnknown) {
		return invalid
	}
	return err
}
