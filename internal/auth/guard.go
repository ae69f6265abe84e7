// Package auth checks bearer tokens and their rights, in front of a backend.
//
// Put a request's secret into its context with [Guard.Authenticate], and call the
// guard as the backend. Each row of the table of operations names a right, and the
// rule for it here finds the topics that the right is needed on. A row without a
// rule is refused to everyone.
package auth

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// recheckInterval is how long a request that is held open outlives its token. It is
// given nothing in that time.
const recheckInterval = 500 * time.Millisecond

// State is one node's own copy of the cluster's state. Each look-up gives nil for
// what it does not find.
type State interface {
	// Sync brings the copy up to date, which needs a quorum.
	Sync(context.Context) error
	Token(hash string) (*api.Token, error)
	Settings(key api.ConsumerKey, version int) (*api.ConsumerSettings, error)
	Holder(leaseOrReceipt string) (*api.ConsumerSettings, error)
}

// Guard is a backend that passes on what the caller's token allows.
type Guard struct {
	next  wire.Backend
	state State
	roots *Roots
}

// New returns a guard of next, which answers from state.
func New(next wire.Backend, state State, roots *Roots) *Guard {
	return &Guard{next: next, state: state, roots: roots}
}

type hashKey struct{}

// Authenticate returns the context for the calls of whoever showed a secret.
func (g *Guard) Authenticate(ctx context.Context, secret string) (context.Context, error) {
	if secret == "" {
		return nil, errNoToken()
	}
	hash := wire.HashSecret(secret)
	_, err := g.token(hash)
	if errors.Is(err, api.ErrUnauthenticated) { // It may be newer than this node's state.
		if g.state.Sync(ctx) != nil {
			return nil, api.ErrUnavailable.Errorf("this node does not know the token, and has no leader to ask; check the token, or try another node")
		}
		_, err = g.token(hash)
	}
	if err != nil {
		return nil, err
	}
	return context.WithValue(ctx, hashKey{}, hash), nil
}

func errNoToken() error {
	return api.ErrUnauthenticated.Errorf(`this node needs a token; send it as "Authorization: Bearer SECRET", or give it with --token-file or LOGD_TOKEN`)
}

// token is looked up for every call, so that a stream ends with its token.
func (g *Guard) token(hash string) (*api.Token, error) {
	if g.roots.has(hash) {
		return rootToken, nil
	}
	token, err := g.state.Token(hash)
	if err == nil && token == nil {
		err = api.ErrUnauthenticated.Errorf("the token is unknown, or was revoked; ask for a new one")
	}
	return token, err
}

// call is one request under a token.
type call struct {
	*Guard
	ctx context.Context
	wire.Request
	hash   string
	caller *api.Token
	synced bool
	// refused has the forbidden commits of a batch, by their place in it.
	refused map[int]*api.Error
}

// admit returns the rule that decides the rest.
func (g *Guard) admit(ctx context.Context, req wire.Request) (c *call, r rule, err error) {
	c = &call{Guard: g, ctx: ctx, Request: req}
	var ok bool
	if c.hash, ok = ctx.Value(hashKey{}).(string); !ok {
		return nil, r, errNoToken()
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
	// A refusal says that a write did not happen, so most must be left to finish.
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

var longPolls = []*wire.Op{wire.Poll.Op, wire.Receive.Op, wire.Heartbeat.Op}

// Download answers an operation with a stream, if the token in ctx allows it.
func (g *Guard) Download(ctx context.Context, req wire.Request, w io.Writer) error {
	c, _, err := g.admit(ctx, req)
	if err != nil {
		return err
	}
	return c.whileValid(func(ctx context.Context) error { return g.next.Download(ctx, req, w) })
}

// whileValid ends do when the token is revoked, and then refuses whatever do made
// of it. What was committed after a revocation thus never reaches that token.
func (c *call) whileValid(do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	var recheck func()
	recheck = func() {
		if _, err := c.token(c.hash); ctx.Err() != nil || errors.Is(err, api.ErrUnauthenticated) {
			cancel()
		} else {
			time.AfterFunc(recheckInterval, recheck)
		}
	}
	defer time.AfterFunc(recheckInterval, recheck).Stop()
	err := do(ctx)
	if _, invalid := c.token(c.hash); invalid != nil && (err == nil || errors.Is(invalid, api.ErrUnauthenticated)) {
		return invalid
	}
	return err
}
