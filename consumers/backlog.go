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

// backlog returns the work that is left in a partition.
func (c *Consumer) backlog(env *Env, p SlotRef) log.Backlog {
	return c.backlogIn(env, p, func(after api.Position) log.Backlog { return env.Backlog(p.Topic, p.Partition, after) })
}

// backlogIn is like backlog, but calls held to count the partition's records after a position.
func (c *Consumer) backlogIn(env *Env, p SlotRef, held func(after api.Position) log.Backlog) log.Backlog {
	left := held(p.pastStart(env, p.Checkpoint))
	if !c.IsQueue() || p.Checkpoint == p.Frontier {
		return left
	}
	left.Records = held(p.pastStart(env, p.Frontier)).Records + c.Unfinished(p.Topic, p.Partition)
	return left
}

// count returns the number of records in a window, of any type, from the index alone. After
// compaction it is an upper bound.
func (p SlotRef) count(env *Env, w log.Window) int64 {
	if w.After >= w.Through {
		return 0
	}
	return env.Backlog(p.Topic, p.Partition, w.After).Records - env.Backlog(p.Topic, p.Partition, w.Through).Records
}

// redriven returns the backlog of a partition's redriven jobs.
func (c *Consumer) redriven(env *Env, p SlotRef) (left log.Backlog) {
	if left.Records, left.First = c.CountRedriven(p.Topic.ID, p.Partition); left.First != 0 {
		rec, _ := c.Copy(env.Rows, left.First)
		left.Time = rec.Time
	}
	return left
}
