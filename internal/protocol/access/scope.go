// Package access defines the scope of a caller: the topics and tables that its commands
// may act on. Authorisation sets it, and the state machine enforces it.
package access

import (
	"slices"
	"strings"

	"github.com/logd/logd/api"
)

// Covers reports whether one of a right's patterns matches a topic.
func Covers(patterns []string, topic string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wildcard := strings.CutSuffix(pattern, "*")
		return pattern == topic || wildcard && strings.HasPrefix(topic, prefix)
	})
}

// Target names the consumer that a request acts on. While a projection has an outgoing
// version, one of the other fields says which of the two is meant. Without any, both are.
type Target struct {
	api.ConsumerKey
	Version  *int   `json:"version,omitzero"`
	Instance string `json:"instance,omitzero"`
	Lease    string `json:"lease,omitzero"`
}

// Scope is what a caller may act on, as patterns. It travels with the caller's commands,
// since a consumer may be redeclared between a node's check and the command being
// applied. It is part of the data format.
type Scope struct {
	Target
	Topics []string `json:"topics,omitzero"`
	Tables []string `json:"tables,omitzero"`
}

// Allows reports whether s covers each of a consumer's topics and tables.
func (s *Scope) Allows(consumer *api.ConsumerSettings) bool {
	return !slices.ContainsFunc(consumer.Topics, func(topic string) bool { return !Covers(s.Topics, topic) }) &&
		!slices.ContainsFunc(consumer.Tables, func(table string) bool { return !Covers(s.Tables, table) })
}
