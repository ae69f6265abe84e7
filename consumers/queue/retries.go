package queue

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// earlierRetry returns a waiting job of another chain that has j's key and a lower position, or
// nil. It charges its look-ups to budget.
func earlierRetry(env *consumers.Env, c *consumers.Consumer, j *jobs.Job, budget *log.Budget) *jobs.Job {
	if j.Key == "" || j.Redriven || len(c.Retries) == 0 {
		return nil
	}
	inPartition := func(topic log.TopicID, partition int) *jobs.Job {
		if topic == j.Topic && partition == j.Partition {
			return nil
		}
		*budget--
		if other := c.RetryOfKey(env.Reader, topic, partition, j.Key); other != nil && other.Position < j.Position {
			return other
		}
		return nil
	}
	for _, s := range c.Sources {
		t := env.Topic(s.Topic)
		if t == nil {
			continue
		}
		if !t.Scattered() {
			if other := inPartition(t.ID, t.PartitionOf(j.Key)); other != nil {
				return other
			}
			continue
		}
		for i := range c.Retries {
			if l := &c.Retries[i]; l.Topic == t.ID && !l.Redriven {
				if other := inPartition(t.ID, l.Partition); other != nil {
					return other
				}
			}
		}
	}
	return nil
}

// minRecheck is the shortest wait for a job that is behind a suspect. That suspect may be due
// already, and a worker that cannot take it must not spin on the pair.
const minRecheck = time.Second

// dueBehind returns when to look again at a job that waits behind a retry. Of two that are due
// together, the one with the lower position is taken first.
func dueBehind(env *consumers.Env, earlier *jobs.Job) store.Elapsed {
	if earlier.IsSuspect() {
		return max(earlier.Due, env.Now.Add(minRecheck))
	}
	return earlier.Due
}

// StoreRetries moves the jobs that have to wait from memory to the store. Call it once the
// command can no longer be refused, and before [consumers.Consumer.Reconcile].
func StoreRetries(env *consumers.Env, b *store.Batch, c *consumers.Consumer) {
	c.DropRetries(&env.Writes, func(l jobs.RetryList) bool { return !l.Redriven && c.SlotsOf(l.Topic) == nil })
	env.Writes.WriteTo(b) // Flush first: a dropped list may be started again below.
	var stored []api.Position
	for j := range c.Jobs.Where(func(t jobs.Totals) bool { return t.BackingOff > 0 }) {
		c.AddRetry(env.Reader, b, j)
		stored = append(stored, j.Position)
	}
	c.Jobs = c.Jobs.Without(stored...)
}
