package consumers

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/log"
)

// BacklogCache counts the records that consumers lose when one command removes topics. There can
// be millions of checkpoints, so it looks up each distinct one once, and limits the look-ups.
type BacklogCache map[backlogKey]log.Backlog

type backlogKey struct {
	topic     log.TopicID
	partition int
	after     api.Position
}

// maxBacklogLookups take about a tenth of a second.
const maxBacklogLookups = 8192

// backlog is exact for the first maxBacklogLookups checkpoints, and an upper bound after that.
func (s BacklogCache) backlog(env *Env, t *log.Topic, partition int, after api.Position) log.Backlog {
	if !env.Uses(2) {
		return env.Backlog(t, partition, after)
	}
	at, p := backlogKey{t.ID, partition, max(after, t.RemovedThrough)}, t.Partitions[partition]
	left, known := s[at]
	switch {
	case known || p.Last <= at.after:
	case len(s) < maxBacklogLookups:
		left = env.IndexedBacklog(t, partition, at.after)
		s[at] = left
	default:
		left = log.Backlog{Records: min(p.Count, env.Distance(at.after, p.Last)), First: env.NextPosition(at.after)}
	}
	return left
}
