package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/access"
)

const (
	// tokenTrust is how long a node goes by its own copy of the tokens without its
	// cluster, and so how long it may miss a revocation. It outlasts many elections.
	tokenTrust = time.Minute
	// accessInterval is how often a node that asks for tokens renews that.
	accessInterval = 2 * time.Second
)

// accessState is what a node needs for asking for tokens as the rest of its cluster does.
type accessState struct {
	// kept and hasRoots are set by KeepAccess, before any request.
	kept, hasRoots bool
	// synced is when a Sync that succeeded began.
	synced atomic.Pointer[time.Time]
	warned sync.Once
}

// Sync returns once this node holds everything committed before the call.
func (e *Engine) Sync(ctx context.Context) error {
	began := e.replica.Now()
	err := e.replica.Sync(ctx)
	if err == nil {
		e.access.synced.Store(&began)
	}
	return err
}

// Stale reports whether it is too long since the last Sync to go by this node's tokens.
// A node starts stale, since it cannot know how long it was away.
func (e *Engine) Stale() bool {
	synced := e.access.synced.Load()
	return synced == nil || e.replica.Now().Sub(*synced) > tokenTrust
}

// Passed reports whether t has come, by this node's clock or by the cluster's.
func (e *Engine) Passed(t time.Time) bool { return !t.After(e.replica.Now()) || !t.After(e.now()) }

// AsksForTokens reports whether the cluster does, as far as this node knows.
func (e *Engine) AsksForTokens() (asks bool, err error) {
	err = e.view(func(v *fsm.View) error {
		asks = v.AsksForTokens()
		return nil
	})
	return asks, err
}

// KeepAccess tells the cluster whether this node has root tokens, and keeps the node from
// going stale while tokens are asked for. Call it once, before any request. Ctx bounds
// only the call.
func (e *Engine) KeepAccess(ctx context.Context, hasRoots bool) {
	e.access.kept, e.access.hasRoots = true, hasRoots
	if e.replica.Leading() {
		_ = e.settleAccess(ctx) // The loop tries again.
	}
	e.every(accessInterval, func(ctx context.Context) { _ = e.settleAccess(ctx) })
}

func (e *Engine) settleAccess(ctx context.Context) error {
	if asks, err := e.AsksForTokens(); !e.access.kept || !asks && !e.access.hasRoots {
		return err
	}
	if err := e.Sync(ctx); err != nil {
		return err
	}
	if format, err := e.settleFormat(ctx); err != nil || format < 2 {
		return err
	}
	for _, change := range e.guardChanges() {
		_, index, err := propose(ctx, e, fsm.SetRootTokens, &change, command.RequestID{})
		if err != nil {
			return err
		}
		e.ask(ctx, question{Index: index}, 2*answerWait) // The members that are up then go by it.
	}
	if asks, _ := e.AsksForTokens(); asks && !e.access.hasRoots {
		e.access.warned.Do(func() {
			e.logger.Warn("the cluster asks for tokens, so this node does too, but it knows no root token; give it --auth-file (in Go, Config.AuthFile)")
		})
	}
	return nil
}

// guardChanges returns what the cluster has wrong about this node, or about former members.
func (e *Engine) guardChanges() (changes []command.SetRootTokens) {
	_ = e.view(func(v *fsm.View) error { // A node that has stopped changes nothing.
		self := e.replica.LocalStatus()
		if slices.Contains(v.Guards(), self.ID) != e.access.hasRoots {
			changes = append(changes, command.SetRootTokens{Member: self.ID, HasRoots: e.access.hasRoots})
		}
		for _, id := range v.Guards() {
			if id != self.ID && !slices.ContainsFunc(self.Members, func(m replica.MemberStatus) bool { return m.ID == id }) {
				changes = append(changes, command.SetRootTokens{Member: id})
			}
		}
		return nil
	})
	return changes
}

// confined returns a command that keeps to the request's scope, if the cluster can check that.
func confined[In, Out any](c *call, cmd fsm.Command[In, Out]) fsm.Command[In, Out] {
	if c.Scope == nil || c.features() < 2 {
		return cmd
	}
	return cmd.Within(c.Scope)
}

// Token returns the token whose secret has this hash, or nil.
func (e *Engine) Token(hash string) (*api.Token, error) {
	return look(e, func(v *fsm.View) (*api.Token, error) { return v.Token(hash), nil })
}

// Settings returns a consumer's settings, or nil. Given an earlier version that it
// remembers, they have that one's topics and tables. They must not be changed.
func (e *Engine) Settings(key api.ConsumerKey, version int) (*api.ConsumerSettings, error) {
	return look(e, func(v *fsm.View) (*api.ConsumerSettings, error) {
		con, _ := v.Consumers.Find(key)
		settings := settingsOf(con)
		if con != nil && con.CheckVersion(version) != nil {
			for _, d := range con.FormerVersions {
				if d.Version == version {
					settings = &api.ConsumerSettings{Topics: d.Topics, Tables: d.Tables}
				}
			}
		}
		return settings, nil
	})
}

// Targeted returns the topics and tables that a request acts on, or nil.
func (e *Engine) Targeted(t access.Target) (*api.ConsumerSettings, error) {
	return look(e, func(v *fsm.View) (*api.ConsumerSettings, error) { return v.Targeted(t), nil })
}

// Holder returns the settings of the consumer that a lease or a receipt was given
// out for, or nil. They must not be changed.
func (e *Engine) Holder(leaseOrReceipt string) (*api.ConsumerSettings, error) {
	return look(e, func(v *fsm.View) (*api.ConsumerSettings, error) {
		for _, kind := range [...]consumers.TokenKind{consumers.LeaseToken, consumers.ReceiptToken} {
			if t, malformed := v.DecodeToken(kind, leaseOrReceipt); malformed == nil {
				return settingsOf(v.Consumers.Get(t.Consumer)), nil
			}
		}
		return nil, nil
	})
}

func settingsOf(con *consumers.Consumer) *api.ConsumerSettings {
	if con == nil {
		return nil
	}
	return &con.Settings
}
