package engine

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/access"
)

// The backends that wrap an engine look at this node's own state through these
// methods, so that authorisation and metrics work without a quorum.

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
			for _, d := range con.Former {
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
			if t, malformed := v.Open(kind, leaseOrReceipt); malformed == nil {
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

// Figures is what a node knows of its cluster, its topics and its consumers.
type Figures struct {
	replica.Status
	Head      api.Position
	Topics    []api.Topic
	Consumers []api.Report
}

// Figures asks every member for its own, and waits up to a second for them.
func (e *Engine) Figures(ctx context.Context) (*Figures, error) {
	f := &Figures{Status: e.replica.Status(ctx)}
	return look(e, func(v *fsm.View) (*Figures, error) {
		f.Head = v.Head
		for t := range v.Visible() {
			f.Topics = append(f.Topics, v.Describe(t))
		}
		for con := range v.Consumers.All() {
			report, _ := e.report(v, con)
			f.Consumers = append(f.Consumers, *report)
		}
		return f, nil
	})
}
