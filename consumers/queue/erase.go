package queue

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// DropErased forgets the jobs of a key's records, which an erasure has just removed from t. A job
// that a worker has stays until it is returned, so that an ordered queue delivers the key's
// tombstone only afterwards.
//
// It writes to b at once, so the command must not be refused afterwards.
func DropErased(env *consumers.Env, b *store.Batch, c *consumers.Consumer, t *log.Topic, key string, erased []log.ErasedRecord) {
	slots := c.SlotsOf(t.ID)
	var gone []api.Position
	for _, r := range erased {
		if slots == nil || r.Position <= slots[r.Partition].Checkpoint || r.Position > slots[r.Partition].Frontier {
			continue
		}
		own := c.Job(r.Position)
		if own == nil {
			own = recall(b, c, c.RetryAt(env.Rows, t.ID, r.Partition, false, r.Position))
		}
		switch {
		case own == nil || own.Redriven:
			if c.Ordered() && (len(c.Settings.Types) == 0 || slices.Contains(c.Settings.Types, r.Type)) {
				unblock(env, b, c, jobs.Chain{Topic: t.ID, Partition: r.Partition, Key: key}, r.Position)
			}
		case own.Receipt == 0:
			gone = append(gone, r.Position)
		default:
			held := *own
			held.Erased = true
			c.Jobs = c.Jobs.With(held)
		}
	}
	removeJobs(env, c, gone)
}

// recall moves a job that waits for a retry into memory, and returns it. It may be nil.
// [StoreRetries] stores it again if it is still there.
func recall(b *store.Batch, c *consumers.Consumer, waiting *jobs.Job) *jobs.Job {
	if waiting != nil {
		c.TakeRetry(b, waiting)
		c.Jobs = c.Jobs.With(*waiting)
	}
	return waiting
}

// unblock stops counting a record among those that wait behind a chain's job.
func unblock(env *consumers.Env, b *store.Batch, c *consumers.Consumer, chain jobs.Chain, p api.Position) {
	head := c.HeadOf(chain)
	if head == nil {
		head = recall(b, c, c.RetryOfKey(env.Reader, chain.Topic, chain.Partition, chain.Key))
	}
	if head != nil && head.Position < p && p <= head.LastBlocked && head.Blocked > 0 {
		j := *head
		j.Blocked--
		c.Jobs = c.Jobs.With(j)
	}
}
