package fsm

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/protocol/access"
)

// Within returns c with a scope. The command is then refused if its consumer has a topic
// or a table outside the scope. That needs format 2.
func (c Command[In, Out]) Within(scope *access.Scope) Command[In, Out] {
	c.scope = scope
	return c
}

// checkScope refuses a command whose consumer is outside its scope. The message does not
// name the topics, which the caller may have no right to see.
func (s *state) checkScope(scope access.Scope) *api.Error {
	return checkScope(s.env, s.consumers.Catalog, scope)
}

// CheckScope is the same check for a request that is not a command. Scope may be nil.
func (v *View) CheckScope(scope *access.Scope) *api.Error {
	if scope == nil {
		return nil
	}
	return checkScope(v.Env, v.Consumers, *scope)
}

func checkScope(env *consumers.Env, cat *consumers.Catalog, scope access.Scope) *api.Error {
	if settings := targeted(env, cat, scope.Target); settings != nil && !scope.Allows(settings) {
		return api.ErrForbidden.Errorf("%s now has a topic or table that the token lacks the rights to; use a token that has them", scope.ConsumerKey)
	}
	return nil
}

// Targeted returns the topics and tables that a request acts on, or nil if there is no
// such consumer. They must not be changed.
func (v *View) Targeted(t access.Target) *api.ConsumerSettings {
	return targeted(v.Env, v.Consumers, t)
}

func targeted(env *consumers.Env, cat *consumers.Catalog, t access.Target) *api.ConsumerSettings {
	c, missing := cat.Find(t.ConsumerKey)
	if missing != nil {
		return nil
	}
	var route consumers.VersionSelector
	switch old := cat.OldVersion(c); {
	case c.IsOpaque(): // Only a right on all topics covers this one.
		return &api.ConsumerSettings{Topics: []string{"*"}}
	case old == nil:
		return &c.Settings
	case t.Version != nil && (*t.Version <= c.Settings.Version || *t.Version == old.Settings.Version): // Declaring a higher version may replace both.
		route = consumers.ByVersion(*t.Version)
	case t.Instance != "":
		route = consumers.ByInstance(t.Instance)
	case t.Lease != "":
		route = consumers.ByLease(env, t.Lease)
	default:
		return &api.ConsumerSettings{Topics: slices.Concat(c.Settings.Topics, old.Settings.Topics), Tables: slices.Concat(c.Settings.Tables, old.Settings.Tables)}
	}
	c, _ = cat.Resolve(t.ConsumerKey, route)
	return &c.Settings
}
