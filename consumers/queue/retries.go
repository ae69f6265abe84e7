package queue

import (
	"time"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/store"
)

// earlierRetry returns a waiting job of another topic that has j's key and a lower position, or
// nil.
func earlierRetry(env *consumers.Env, c *consumers.Consumer, j *jobs.Job) *jobs.Job {
	for _, s := range c.Sources {
		if s.Topic != 0 && s.Topic != j.Topic && !j.Redriven {
			if other := c.RetryOfKey(env.Reader, s.Topic, j.Key); other != nil && other.Position < j.Position {
				return other
			}
		}
	}
	return nil
}

// minRecheck is the shortest wait for a job that is behind its key's job in another topic. That
// job may already be due, and workers must not spin on the pair.
const minRecheck = time.Second

// StoreRetries moves the jobs that have to wait from memory to the store. Call it once the
// command can no longer be refused, and before [consumers.Consumer.Reconcile].
func StoreRetries(env *consumers.Env, b *store.Batch, c *consumers.Consumer) {
	c.DropRetries(&env.Writes, func(l jobs.RetryList) bool { return !l.Redriven && c.SlotsOf(l.Topic) == nil })
	env.Writes.WriteTo(b) // Flush first: a dropped list may be started again below.
	kept := c.Jobs[:0]
	for _, j := range c.Jobs { // By position, so a key's earlier job is stored first.
		if j.Receipt == 0 && j.Due == 0 {
			if earlier := earlierRetry(env, c, &j); earlier != nil {
				j.Due = max(earlier.Due, env.Now.Add(minRecheck))
			}
		}
		if j.Receipt == 0 && j.Due != 0 {
			c.AddRetry(env.Reader, b, &j)
		} else {
			kept = append(kept, j)
		}
	}
	c.Jobs = kept
}
