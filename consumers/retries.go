package consumers

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// RetryList summarises a partition's jobs that wait for a retry. The jobs themselves are rows in
// the store, so their number is unbounded. A job is either in a list or in [Queue.Jobs], and
// returns to memory only when a worker asks for it.
//
// Redriven jobs have their own list, so that a reset can drop the others with one range
// deletion. An empty list is removed.
type RetryList struct {
	Topic     log.TopicID `json:"topic"`
	Partition int         `json:"partition"`
	Redriven  bool        `json:"redriven,omitzero"`

	// Jobs is the number of jobs, Blocked is the sum of theirs, and First is the lowest
	// position.
	Jobs    int64        `json:"jobs"`
	Blocked int64        `json:"behind,omitzero"`
	First   api.Position `json:"first"`
	// Next and NextSuspect are the jobs that are due first. Suspects are ordered separately,
	// because a worker that holds one cannot take another but must still reach the other jobs.
	Next        Retry `json:"next,omitzero"`
	NextSuspect Retry `json:"next_suspect,omitzero"`
	// Removed counts the jobs through RemovedThrough, whose records retention has removed.
	Removed        int64        `json:"gone,omitzero"`
	RemovedThrough api.Position `json:"gone_through,omitzero"`
}

// Retry is a job's place in the order of retries. The zero Retry is none.
type Retry struct {
	Due      store.Elapsed `json:"due"`
	Position api.Position  `json:"position"`
}

func (r Retry) before(other Retry) bool {
	return r.Due != 0 && (other.Due == 0 || cmp.Or(cmp.Compare(r.Due, other.Due), cmp.Compare(r.Position, other.Position)) < 0)
}

// The kinds of row in a list.
const (
	retryJobs       = iota // position → the job
	retriesByDue           // due, position → nothing
	suspectsByDue          // the same
	retriesByRecord        // a record's key → position
)

func (l *RetryList) key(id ID, numbers ...uint64) []byte {
	return store.Retries.Key(append([]uint64{uint64(id), uint64(l.Topic), l.number()}, numbers...)...)
}

// number identifies a list within its topic.
func (l *RetryList) number() uint64 {
	if l.Redriven {
		return uint64(l.Partition)<<1 | 1
	}
	return uint64(l.Partition) << 1
}

// order returns the kind of row that orders j by due time, and the list's first entry of that
// kind.
func (l *RetryList) order(j *Job) (rows uint64, next *Retry) {
	if j.IsSuspect() {
		return suspectsByDue, &l.NextSuspect
	}
	return retriesByDue, &l.Next
}

// count adds a job to the totals, or removes it if n is -1.
func (l *RetryList) count(j *Job, n int64) {
	l.Jobs, l.Blocked = l.Jobs+n, l.Blocked+n*j.Blocked
	if j.Position <= l.RemovedThrough {
		l.Removed += n
	}
}

func (c *Consumer) findRetryList(topic log.TopicID, partition int, redriven bool) (index int, found bool) {
	return slices.BinarySearchFunc(c.Retries, RetryList{Topic: topic, Partition: partition, Redriven: redriven}, func(a, b RetryList) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.number(), b.number()))
	})
}

// RetryList returns a list, or nil. The pointer is valid until a list is added or removed.
func (c *Consumer) retryList(topic log.TopicID, partition int, redriven bool) *RetryList {
	if i, found := c.findRetryList(topic, partition, redriven); found {
		return &c.Retries[i]
	}
	return nil
}

// RetryAt returns the waiting job for a position, or nil.
func (c *Consumer) RetryAt(env *Env, topic log.TopicID, partition int, redriven bool, position api.Position) *Job {
	if l := c.retryList(topic, partition, redriven); l != nil {
		if row, ok := env.Rows.Get(l.key(c.ID, retryJobs, uint64(position))); ok {
			return &decodeJobs(row)[0]
		}
	}
	return nil
}

// RetryOfKey returns a key's waiting job that is not redriven, or nil.
func (c *Consumer) RetryOfKey(env *Env, topic log.TopicID, key string) *Job {
	if key == "" || len(c.Retries) == 0 {
		return nil
	}
	if l := c.retryList(topic, env.Topic(topic).PartitionOf(key), false); l != nil {
		if row, ok := env.Rows.Get(append(l.key(c.ID, retriesByRecord), key...)); ok {
			return c.RetryAt(env, topic, l.Partition, false, store.Decode[api.Position](row))
		}
	}
	return nil
}

// earlierRetry returns a waiting job of another topic that has j's key and a lower position, or
// nil.
func (c *Consumer) EarlierRetry(env *Env, j *Job) *Job {
	for _, s := range c.Sources {
		if s.Topic != 0 && s.Topic != j.Topic && !j.Redriven {
			if other := c.RetryOfKey(env, s.Topic, j.Key); other != nil && other.Position < j.Position {
				return other
			}
		}
	}
	return nil
}

// DueRetry returns the job that has been due for longest, or nil.
func (c *Consumer) DueRetry(env *Env, suspectsToo bool) *Job {
	var list *RetryList
	var first Retry
	for i := range c.Retries {
		l := &c.Retries[i]
		if l.Next.before(first) {
			list, first = l, l.Next
		}
		if suspectsToo && l.NextSuspect.before(first) {
			list, first = l, l.NextSuspect
		}
	}
	if !first.Due.Due(env.Now) {
		return nil
	}
	return c.RetryAt(env, list.Topic, list.Partition, list.Redriven, first.Position)
}

// retries yields a list's jobs in (after, through], in order. The list may be nil.
func (c *Consumer) retries(env *Env, l *RetryList, after, through api.Position) iter.Seq[Job] {
	return func(yield func(Job) bool) {
		if l == nil || max(after+1, l.First) > through {
			return
		}
		for _, row := range env.Rows.Rows(l.key(c.ID, retryJobs, uint64(max(after+1, l.First))), l.key(c.ID, retryJobs, uint64(through)+1)) {
			if !yield(decodeJobs(row)[0]) {
				return
			}
		}
	}
}

// TakeRetry removes a job from its list. The caller adds it to Jobs. It writes to b at once, so
// that later look-ups do not find the job, and so the command must not be refused afterwards.
func (c *Consumer) TakeRetry(b *store.Batch, j *Job) {
	i, _ := c.findRetryList(j.Topic, j.Partition, j.Redriven)
	l := &c.Retries[i]
	order, next := l.order(j)
	jobKey, dueKey := l.key(c.ID, retryJobs, uint64(j.Position)), l.key(c.ID, order, uint64(j.Due), uint64(j.Position))
	b.Delete(jobKey)
	b.Delete(dueKey)
	if j.Key != "" && !j.Redriven {
		b.Delete(append(l.key(c.ID, retriesByRecord), j.Key...))
	}
	if l.count(j, -1); l.Jobs == 0 {
		c.Retries = slices.Delete(c.Retries, i, i+1)
		return
	}
	// Start each search at the job's own row, because deleted rows are slow to iterate over.
	if j.Position == l.First {
		key, _, _ := b.First(jobKey, l.key(c.ID, retryJobs+1))
		l.First = api.Position(store.LastNumber(key))
	}
	if j.Position == next.Position {
		*next = Retry{}
		if key, _, ok := b.First(dueKey, l.key(c.ID, order+1)); ok {
			*next = Retry{store.Elapsed(store.LastNumber(key[:len(key)-8])), api.Position(store.LastNumber(key))}
		}
	}
}

func (c *Consumer) addRetry(env *Env, b *store.Batch, j *Job) {
	i, found := c.findRetryList(j.Topic, j.Partition, j.Redriven)
	if !found {
		c.Retries = slices.Insert(c.Retries, i, RetryList{Topic: j.Topic, Partition: j.Partition, Redriven: j.Redriven, First: j.Position})
		if !j.Redriven {
			c.Retries[i].RemovedThrough = env.Topic(j.Topic).RemovedThrough
		}
	}
	l := &c.Retries[i]
	order, next := l.order(j)
	b.Set(l.key(c.ID, retryJobs, uint64(j.Position)), appendJobs(nil, []Job{*j}))
	b.Set(l.key(c.ID, order, uint64(j.Due), uint64(j.Position)), nil)
	if j.Key != "" && !j.Redriven {
		b.Set(append(l.key(c.ID, retriesByRecord), j.Key...), store.Encode(j.Position))
	}
	l.count(j, 1)
	l.First = min(l.First, j.Position)
	if r := (Retry{j.Due, j.Position}); r.before(*next) {
		*next = r
	}
}

// minRecheck is the shortest wait for a job that is behind its key's job in another topic. That
// job may already be due, and workers must not spin on the pair.
const minRecheck = time.Second

// StoreRetries moves the jobs that have to wait from memory to the store. Call it once the
// command can no longer be refused, and before [consumers.Consumer.Reconcile].
func (c *Consumer) StoreRetries(env *Env, b *store.Batch) {
	c.dropRetryLists(env, func(l *RetryList) bool { return !l.Redriven && c.SlotsOf(l.Topic) == nil })
	env.Writes.WriteTo(b) // Flush first: a dropped list may be started again below.
	kept := c.Jobs[:0]
	for _, j := range c.Jobs { // By position, so a key's earlier job is stored first.
		if j.Receipt == 0 && j.Due == 0 {
			if earlier := c.EarlierRetry(env, &j); earlier != nil {
				j.Due = max(earlier.Due, env.Now.Add(minRecheck))
			}
		}
		if j.Receipt == 0 && j.Due != 0 {
			c.addRetry(env, b, &j)
		} else {
			kept = append(kept, j)
		}
	}
	c.Jobs = kept
}

func (c *Consumer) dropRetryLists(env *Env, drop func(*RetryList) bool) {
	c.Retries = slices.DeleteFunc(c.Retries, func(l RetryList) bool {
		dropped := drop(&l)
		if dropped {
			env.Writes.DeletePrefix(l.key(c.ID))
		}
		return dropped
	})
}

// NoteRemovedRetries counts the waiting jobs whose records are about to be removed.
func (c *Consumer) NoteRemovedRetries(env *Env, t *log.Topic, through api.Position) {
	for i := range c.Retries {
		if l := &c.Retries[i]; l.Topic == t.ID && !l.Redriven {
			for range c.retries(env, l, l.RemovedThrough, through) {
				l.Removed++
			}
			l.RemovedThrough = max(l.RemovedThrough, through)
		}
	}
}

// NextRetry returns the earliest time after now at which the first job of a list is due, or 0.
func (c *Consumer) NextRetry(env *Env) (due store.Elapsed) {
	for i := range c.Retries {
		for _, next := range [...]Retry{c.Retries[i].Next, c.Retries[i].NextSuspect} {
			if next.Due > env.Now {
				due = due.Sooner(next.Due)
			}
		}
	}
	return due
}
