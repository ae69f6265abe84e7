package queue

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/store"
)

// earlierRetry returns a waiting job of another chain that has j's key and a lower position, or
// nil.
func earlierRetry(env *consumers.Env, c *consumers.Consumer, j *jobs.Job) *jobs.Job {
	if j.Key == "" || j.Redriven || len(c.Retries) == 0 {
		return nil
	}
	for _, s := range c.Sources {
		t := env.Topic(s.Topic)
		if t == nil {
			continue
		}
		first, last := 0, len(t.Partitions)-1
		if !t.Scattered() {
			first = t.PartitionOf(j.Key)
			last = first
		}
		for p := first; p <= last; p++ {
			if t.ID == j.Topic && p == j.Partition {
				continue
			}
			if other := c.RetryOfKey(env.Reader, t.ID, p, j.Key); other != nil && other.Position < j.Position {
				return other
			}
		}
	}
	return nil
}

// retryLookups returns the most look-ups that one call of earlierRetry makes.
func retryLookups(env *consumers.Env, c *consumers.Consumer) int {
	if len(c.Retries) == 0 || !hasSeveralChains(env, c) {
		return 0
	}
	chains := 0
	for _, s := range c.Sources {
		if t := env.Topic(s.Topic); t != nil && t.Scattered() {
			chains += len(t.Partitions)
		} else {
			chains++
		}
	}
	return min(chains, len(c.Retries))
}

// StoreRetriesWork returns the most look-ups that [StoreRetries] makes for the jobs that are ready.
func StoreRetriesWork(env *consumers.Env, c *consumers.Consumer) int {
	return c.Jobs.Totals().Ready * retryLookups(env, c)
}

// minRecheck is the shortest wait for a job that is behind its key's job in another chain. That
// job may already be due, and workers must not spin on the pair.
const minRecheck = time.Second

// StoreRetries moves the jobs that have to wait from memory to the store. Call it once the
// command can no longer be refused, and before [consumers.Consumer.Reconcile].
func StoreRetries(env *consumers.Env, b *store.Batch, c *consumers.Consumer) {
	c.DropRetries(&env.Writes, func(l jobs.RetryList) bool { return !l.Redriven && c.SlotsOf(l.Topic) == nil })
	env.Writes.WriteTo(b) // Flush first: a dropped list may be started again below.
	// A ready job has to wait only if its key has a retry in another chain.
	readyToo := hasSeveralChains(env, c) && len(c.Retries)+c.Jobs.Totals().BackingOff > 0
	var stored []api.Position
	// By position, so a key's earlier job is stored first.
	for held := range c.Jobs.Where(func(t jobs.Totals) bool { return t.BackingOff > 0 || readyToo && t.Ready > 0 }) {
		j := *held
		if j.Due == 0 {
			if earlier := earlierRetry(env, c, &j); earlier != nil {
				j.Due = max(earlier.Due, env.Now.Add(minRecheck))
			}
		}
		if j.Due != 0 {
			c.AddRetry(env.Reader, b, &j)
			stored = append(stored, j.Position)
		}
	}
	c.Jobs = c.Jobs.Without(stored...)
}
