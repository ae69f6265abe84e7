package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/wire"
)

// Features is the highest feature version that this program supports. A release
// that adds a command raises it, and marks that command with [Command.Since].
const Features = firstFeatures

// firstFeatures is the feature version that every cluster begins with.
const firstFeatures = 1

// Since returns c as a command that came with a feature version. It must not be
// proposed to a cluster below that version, whose older members would stop.
func (c Command[In, Out]) Since(version int) Command[In, Out] {
	c.since = version
	return c
}

// Needs returns the feature version that c came with, or 0 if every cluster has it.
func (c Command[In, Out]) Needs() int { return c.since }

var featuresKey = append(store.Globals.Key(), "features"...)

func features(rows *store.Reader) int {
	if value, ok := rows.Get(featuresKey); ok {
		return store.Decode[int](value)
	}
	return firstFeatures
}

// Features returns the cluster's feature version, which never falls.
func (v *View) Features() int { return features(v.Rows) }

func (s *state) raiseFeatures(version *int) (*wire.Empty, *api.Error) {
	if *version > features(s.batch.Reader) {
		s.batch.Set(featuresKey, store.Encode(version))
	}
	return none, nil
}
