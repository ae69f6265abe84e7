package consumers

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/log"
)

// Stocktake counts what the readers lose with the topics that one command removes. There
// can be millions of checkpoints, so it looks up each place once, and only so many.
type Stocktake map[place]log.Backlog

type place struct {
	topic     log.TopicID
	partition int
	after     api.Position
}

// maxStocktake is how many places are looked up, in about a tenth of a second.
const maxStocktake = 8192

// backlog is exact for the first places, and an upper bound for the rest.
func (s Stocktake) backlog(env *Env, t *log.Topic, partition int, after api.Position) log.Backlog {
	if !env.Uses(2) {
		return env.Backlog(t, partition, after)
	}
	at, p := place{t.ID, partition, max(after, t.RemovedThrough)}, t.Partitions[partition]
	left, known := s[at]
	switch {
	case known || p.Last <= at.after:
	case len(s) < maxStocktake:
		left = env.IndexedBacklog(t, partition, at.after)
		s[at] = left
	default:
		left = log.Backlog{Records: min(p.Count, env.Distance(at.after, p.Last)), First: env.Following(at.after)}
	}
	return left
}
