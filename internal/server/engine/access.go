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
	// tokenCacheLifetime is how long a node that is cut off from its cluster trusts its
	// own copy of the tokens, and so how long it may miss a revocation. It outlasts many
	// elections.
	tokenCacheLifetime = time.Minute
	// tokenSyncInterval is how often a node that requires tokens brings its copy up to
	// date.
	tokenSyncInterval = 2 * time.Second
)

// accessState is what a node needs in order to require tokens whenever its cluster does.
type accessState struct {
	// started and hasRoots are set by KeepAccess, before any request.
	started, hasRoots bool
	// synced is when the last successful Sync began.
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

// Stale reports whether the last Sync is too old for this node's tokens to be trusted. A
// node starts stale, since it cannot know how long it was down.
func (e *Engine) Stale() bool {
	synced := e.access.synced.Load()
	return synced == nil || e.replica.Now().Sub(*synced) > tokenCacheLifetime
}

// Passed reports whether t has come, by this node's clock or by the cluster's.
func (e *Engine) Passed(t time.Time) bool { return !t.After(e.replica.Now()) || !t.After(e.now()) }

// AsksForTokens reports whether the cluster requires tokens, as far as this node knows.
func (e *Engine) AsksForTokens() (asks bool, err error) {
	err = e.view(func(v *fsm.View) error {
		asks = v.AsksForTokens()
		return nil
	})
	return asks, err
}

// KeepAccess tells the cluster whether this node has root tokens, and keeps the node from
// going stale while tokens are required. Call it once, before any request. Ctx bounds only
// the call.
func (e *Engine) KeepAccess(ctx context.Context, hasRoots bool) {
	e.access.started, e.access.hasRoots = true, hasRoots
	if e.replica.Leading() {
		_ = e.syncAccess(ctx) // The loop tries again.
	}
	e.every(tokenSyncInterval, func(ctx context.Context) { _ = e.syncAccess(ctx) })
}

// syncAccess brings this node's tokens up to date, and corrects the cluster's list of the
// members that have root tokens.
func (e *Engine) syncAccess(ctx context.Context) error {
	if asks, err := e.AsksForTokens(); !e.access.started || !asks && !e.access.hasRoots {
		return err
	}
	if err := e.Sync(ctx); err != nil {
		return err
	}
	if format, err := e.ensureFormat(ctx); err != nil || format < 2 {
		return err
	}
	for _, change := range e.rootTokenChanges() {
		_, index, err := propose(ctx, e, fsm.SetRootTokens, &change, command.RequestID{})
		if err != nil {
			return err
		}
		e.ask(ctx, question{Index: index}, 2*answerWait) // Wait until the members that are up have applied it.
	}
	if asks, _ := e.AsksForTokens(); asks && !e.access.hasRoots {
		e.access.warned.Do(func() {
			e.logger.Warn("the cluster asks for tokens, so this node does too, but it knows no root token; give it --auth-file (in Go, Config.AuthFile)")
		})
	}
	return nil
}

// rootTokenChanges returns the corrections that the cluster's list needs, for this node
// and for former members.
func (e *Engine) rootTokenChanges() (changes []command.SetRootTokens) {
	_ = e.view(func(v *fsm.View) error { // A node that has stopped changes nothing.
		self := e.replica.LocalStatus()
		if slices.Contains(v.RootTokenMembers(), self.ID) != e.access.hasRoots {
			changes = append(changes, command.SetRootTokens{Member: self.ID, HasRoots: e.access.hasRoots})
		}
		for _, id := range v.RootTokenMembers() {
			if id != self.ID && !slices.ContainsFunc(self.Members, func(m replica.MemberStatus) bool { return m.ID == id }) {
				changes = append(changes, command.SetRootTokens{Member: id})
			}
		}
		return nil
	})
	return changes
}

// withScope limits a command to the request's scope, if the cluster's format can enforce
// that.
func withScope[In, Out any](c *call, cmd fsm.Command[In, Out]) fsm.Command[In, Out] {
	if c.Scope == nil || c.features() < 2 {
		return cmd
	}
	return cmd.Within(c.Scope)
}

// Token returns the token whose secret has this hash, or nil. Like the look-ups below, it
// reads this node's own state, so that authorisation works without a quorum.
func (e *Engine) Token(hash string) (*api.Token, error) {
	return readLocal(e, func(v *fsm.View) (*api.Token, error) { return v.Token(hash), nil })
}

// Settings returns a consumer's settings, or nil. For an earlier version that the consumer
// remembers, it returns that version's topics and tables. The caller must not change them.
func (e *Engine) Settings(key api.ConsumerKey, version int) (*api.ConsumerSettings, error) {
	return readLocal(e, func(v *fsm.View) (*api.ConsumerSettings, error) {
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
	return readLocal(e, func(v *fsm.View) (*api.ConsumerSettings, error) { return v.Targeted(t), nil })
}

// Holder returns the settings of the consumer that a lease or a receipt was issued for, or
// nil. The caller must not change them.
func (e *Engine) Holder(leaseOrReceipt string) (*api.ConsumerSettings, error) {
	return readLocal(e, func(v *fsm.View) (*api.ConsumerSettings, error) {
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
