package auth

import (
	"context"
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

type hashKey struct{}

// Open reports whether a request may skip [Guard.Authenticate].
func (g *Guard) Open() bool {
	if g.roots != nil {
		return false
	}
	asks, _ := g.state.AsksForTokens() // The call itself will get the same error.
	return !asks
}

// Authenticate checks a secret, and returns the context for its holder's calls.
func (g *Guard) Authenticate(ctx context.Context, secret string) (context.Context, error) {
	if secret == "" {
		return nil, errNoToken()
	}
	hash := wire.HashSecret(secret)
	_, err := g.token(hash)
	if err != nil { // This node's state may be behind.
		if g.state.Sync(ctx) == nil {
			_, err = g.token(hash)
		} else if errors.Is(err, api.ErrUnauthenticated) {
			err = api.ErrUnavailable.Errorf("this node does not accept the token, and has no leader to ask; check the token, or try another node")
		}
	}
	if err != nil {
		return nil, err
	}
	return context.WithValue(ctx, hashKey{}, hash), nil
}

func errNoToken() error {
	return api.ErrUnauthenticated.Errorf(`this node needs a token; send it as "Authorization: Bearer SECRET", or give it with --token-file or LOGD_TOKEN`)
}

// token returns the valid token with this hash. It runs for every call, so that a stream ends when
// its token does.
func (g *Guard) token(hash string) (*api.Token, error) {
	if g.roots.has(hash) {
		return rootToken, nil
	}
	stale := g.state.Stale() // Before the look-up: a Sync after it would make an outdated token look fresh.
	token, err := g.state.Token(hash)
	switch {
	case err != nil:
		return nil, err
	case token == nil && g.roots == nil:
		return nil, api.ErrUnauthenticated.Errorf("the token is unknown, or was revoked; if it is a root token, this node lacks --auth-file")
	case token == nil:
		return nil, api.ErrUnauthenticated.Errorf("the token is unknown, or was revoked; ask for a new one")
	case !token.Expires.IsZero() && g.state.Passed(token.Expires):
		return nil, api.ErrUnauthenticated.Errorf("token %q expired at %s; ask for a new one", token.Name, token.Expires.Format(time.RFC3339))
	case token.Suspended:
		refusal := api.ErrUnauthenticated.Errorf("token %q was restored from a backup, and may have been revoked since; an administrator can accept it with `logd token confirm %[1]s`", token.Name)
		refusal.Suspended = true
		return nil, refusal
	case stale:
		return nil, api.ErrUnavailable.Errorf("this node is out of touch with its cluster, and may have missed a revocation, so it serves only root tokens; try another node")
	}
	return token, nil
}

// admitWithoutToken checks that the cluster needs no token. A stale node syncs first if the
// request would act on the cluster's latest state before the next check.
func (c *call) admitWithoutToken() error {
	if c.roots != nil {
		return errNoToken()
	}
	backup, _ := c.In.(*wire.BackupRequest)
	writes := c.Op.Retry != wire.RetryRead && c.Op != wire.InitCluster.Op
	if (writes || backup != nil && backup.Consistency != api.Local) && c.state.Stale() {
		if err := c.sync(); err != nil {
			return err
		}
	}
	return c.checkCaller()
}

// checkCaller returns an error if the caller would not be admitted now.
func (c *call) checkCaller() error {
	if c.hash != "" {
		_, err := c.token(c.hash)
		return err
	}
	asks, err := c.state.AsksForTokens()
	if asks { // The request may have had a token, which was not read.
		return api.ErrUnavailable.Errorf("the cluster has begun to ask for tokens; send the request again, with one")
	}
	return err
}
