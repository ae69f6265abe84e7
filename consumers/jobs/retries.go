package jobs

import (
	"cmp"
	"iter"
	"slices"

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
	retryJobs     = iota // position → the job
	retriesByDue         // due, position → nothing
	suspectsByDue        // the same
	retriesByKey         // a record's key → position
)

func (l *RetryList) key(id uint64, numbers ...uint64) []byte {
	return store.Retries.Key(append([]uint64{id, uint64(l.Topic), l.number()}, numbers...)...)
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
func (l *RetryList) order(j *Job) (kind uint64, next *Retry) {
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

func (q *Queue) findRetryList(topic log.TopicID, partition int, redriven bool) (index int, found bool) {
	return slices.BinarySearchFunc(q.Retries, RetryList{Topic: topic, Partition: partition, Redriven: redriven}, func(a, b RetryList) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.number(), b.number()))
	})
}

// retryList returns a list, or nil. The pointer is valid until a list is added or removed.
func (q *Queue) retryList(topic log.TopicID, partition int, redriven bool) *RetryList {
	if i, found := q.findRetryList(topic, partition, redriven); found {
		return &q.Retries[i]
	}
	return nil
}

// first returns a stand-in for the list's first job, with only the fields that locate its record.
func (l *RetryList) first() Job {
	return Job{Position: l.First, Topic: l.Topic, Partition: l.Partition, Redriven: l.Redriven}
}

// RetryAt returns the waiting job for a position, or nil.
func (q *Queue) RetryAt(rows *store.Reader, topic log.TopicID, partition int, redriven bool, position api.Position) *Job {
	if l := q.retryList(topic, partition, redriven); l != nil {
		if row, ok := rows.Get(l.key(q.id, retryJobs, uint64(position))); ok {
			return &decodeJobs(row)[0]
		}
	}
	return nil
}

// RetryOfKey returns a key's waiting job in a partition, if it is not redriven, or nil.
func (q *Queue) RetryOfKey(r *log.Reader, topic log.TopicID, partition int, key string) *Job {
	if key == "" || len(q.Retries) == 0 {
		return nil
	}
	if l := q.retryList(topic, partition, false); l != nil {
		if row, ok := r.Rows.Get(append(l.key(q.id, retriesByKey), key...)); ok {
			return q.RetryAt(r.Rows, topic, l.Partition, false, store.Decode[api.Position](row))
		}
	}
	return nil
}

// DueRetry returns the job that has been due for longest, or nil.
func (q *Queue) DueRetry(rows *store.Reader, now store.Elapsed, suspectsToo bool) *Job {
	var list *RetryList
	var first Retry
	for i := range q.Retries {
		l := &q.Retries[i]
		if l.Next.before(first) {
			list, first = l, l.Next
		}
		if suspectsToo && l.NextSuspect.before(first) {
			list, first = l, l.NextSuspect
		}
	}
	if !first.Due.Due(now) {
		return nil
	}
	return q.RetryAt(rows, list.Topic, list.Partition, list.Redriven, first.Position)
}

// retries yields a list's jobs in (after, through], in order. The list may be nil.
func (q *Queue) retries(rows *store.Reader, l *RetryList, after, through api.Position) iter.Seq[Job] {
	return func(yield func(Job) bool) {
		if l == nil || max(after+1, l.First) > through {
			return
		}
		for _, row := range rows.Rows(l.key(q.id, retryJobs, uint64(max(after+1, l.First))), l.key(q.id, retryJobs, uint64(through)+1)) {
			if !yield(decodeJobs(row)[0]) {
				return
			}
		}
	}
}

// TakeRetry removes a job from its list. The caller adds it to Jobs. It writes to b at once, so
// that later look-ups do not find the job, and so the command must not be refused afterwards.
func (q *Queue) TakeRetry(b *store.Batch, j *Job) {
	i, _ := q.findRetryList(j.Topic, j.Partition, j.Redriven)
	l := &q.Retries[i]
	order, next := l.order(j)
	jobKey, dueKey := l.key(q.id, retryJobs, uint64(j.Position)), l.key(q.id, order, uint64(j.Due), uint64(j.Position))
	b.Delete(jobKey)
	b.Delete(dueKey)
	if j.Key != "" && !j.Redriven {
		b.Delete(append(l.key(q.id, retriesByKey), j.Key...))
	}
	if l.count(j, -1); l.Jobs == 0 {
		q.Retries = slices.Delete(q.Retries, i, i+1)
		return
	}
	// Start each search at the job's own row, because deleted rows are slow to iterate over.
	if j.Position == l.First {
		key, _, _ := b.First(jobKey, l.key(q.id, retryJobs+1))
		l.First = api.Position(store.LastNumber(key))
	}
	if j.Position == next.Position {
		*next = Retry{}
		if key, _, ok := b.First(dueKey, l.key(q.id, order+1)); ok {
			*next = Retry{store.Elapsed(store.LastNumber(key[:len(key)-8])), api.Position(store.LastNumber(key))}
		}
	}
}

// AddRetry puts a job, which must not be in Jobs, in its list. Like TakeRetry, it writes to b at once.
func (q *Queue) AddRetry(r *log.Reader, b *store.Batch, j *Job) {
	i, found := q.findRetryList(j.Topic, j.Partition, j.Redriven)
	if !found {
		q.Retries = slices.Insert(q.Retries, i, RetryList{Topic: j.Topic, Partition: j.Partition, Redriven: j.Redriven, First: j.Position})
		if !j.Redriven {
			q.Retries[i].RemovedThrough = r.Topic(j.Topic).RemovedThrough
		}
	}
	l := &q.Retries[i]
	order, next := l.order(j)
	b.Set(l.key(q.id, retryJobs, uint64(j.Position)), appendJobs(nil, []Job{*j}))
	b.Set(l.key(q.id, order, uint64(j.Due), uint64(j.Position)), nil)
	if j.Key != "" && !j.Redriven {
		b.Set(append(l.key(q.id, retriesByKey), j.Key...), store.Encode(j.Position))
	}
	l.count(j, 1)
	l.First = min(l.First, j.Position)
	if retry := (Retry{j.Due, j.Position}); retry.before(*next) {
		*next = retry
	}
}

// DropRetries deletes the lists that match, with their jobs.
func (q *Queue) DropRetries(writes *store.Deferred, match func(RetryList) bool) {
	q.Retries = slices.DeleteFunc(q.Retries, func(l RetryList) bool {
		dropped := match(l)
		if dropped {
			writes.DeletePrefix(l.key(q.id))
		}
		return dropped
	})
}

// NoteRemovedRetries counts the waiting jobs whose records are about to be removed.
func (q *Queue) NoteRemovedRetries(rows *store.Reader, t *log.Topic, through api.Position) {
	for i := range q.Retries {
		if l := &q.Retries[i]; l.Topic == t.ID && !l.Redriven {
			for range q.retries(rows, l, l.RemovedThrough, through) {
				l.Removed++
			}
			l.RemovedThrough = max(l.RemovedThrough, through)
		}
	}
}

// NextRetry returns the earliest time after now at which the first job of a list is due, or 0.
func (q *Queue) NextRetry(now store.Elapsed) (due store.Elapsed) {
	for i := range q.Retries {
		for _, next := range [...]Retry{q.Retries[i].Next, q.Retries[i].NextSuspect} {
			if next.Due > now {
				due = due.Sooner(next.Due)
			}
		}
	}
	return due
}
