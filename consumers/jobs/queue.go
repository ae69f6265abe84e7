// Package jobs holds a queue's unfinished records and its dead letters. It is not for
// use outside logd.
//
// A [Job] that is in flight or ready is in memory, in [Queue.Jobs]. One that waits for
// a retry is only in the store, in a [RetryList], so memory use follows the number in
// flight. Package queue moves jobs between these states. Package consumers embeds a
// [Queue] in each consumer, and needs it for resets, gaps and reports.
package jobs

import (
	"cmp"
	"iter"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Queue is the jobs and dead letters of one queue. The fields with JSON names are part
// of the consumer's row.
type Queue struct {
	DeadLetters int `json:"dead_letters,omitzero"`
	// LastLetter is the serial number of the latest dead letter.
	LastLetter uint64 `json:"last_letter,omitzero"`

	// Jobs is sorted by position, and Retries by topic and partition.
	Jobs    []Job       `json:"-"`
	Retries []RetryList `json:"-"`

	// id is the consumer's ID, which prefixes the rows. name is for messages.
	id   uint64
	name string
}

// NewQueue returns an empty queue for a consumer.
func NewQueue(id uint64, name string) Queue { return Queue{id: id, name: name} }

// Load completes a queue that was decoded from a consumer's row, by reading its jobs.
func (q *Queue) Load(rows *store.Reader, id uint64, name string) {
	q.id, q.name, q.Jobs = id, name, nil
	for _, row := range rows.Prefixed(store.Jobs.Key(id)) {
		q.Jobs = append(q.Jobs, decodeJobs(row)...)
	}
}

// Job returns the in-memory job at a position, or nil.
func (q *Queue) Job(p api.Position) *Job { return Find(q.Jobs, p) }

// Count returns the number of jobs that match, and their lowest position. It does not read
// the store: a retry list matches as a whole, if its first job does. So match may use only
// the job's Topic, Partition, Redriven and Position.
func (q *Queue) Count(match func(Job) bool) (n int64, first api.Position) {
	add := func(j Job, jobs int64) {
		if match(j) {
			n, first = n+jobs, min(cmp.Or(first, j.Position), j.Position)
		}
	}
	for _, j := range q.Jobs {
		add(j, 1)
	}
	for _, l := range q.Retries {
		add(l.first(), l.Jobs)
	}
	return n, first
}

// Drop removes the jobs that [Queue.Count] would count.
func (q *Queue) Drop(writes *store.Deferred, match func(Job) bool) {
	q.Jobs = slices.DeleteFunc(q.Jobs, match)
	q.DropRetries(writes, func(l RetryList) bool { return match(l.first()) })
}

// InPartition returns a test for the jobs of a partition that are redriven, or are not.
func InPartition(topic log.TopicID, partition int, redriven bool) func(Job) bool {
	return func(j Job) bool { return j.Topic == topic && j.Partition == partition && j.Redriven == redriven }
}

// OfPartition yields a partition's jobs that are not redriven, in no particular order.
func (q *Queue) OfPartition(rows *store.Reader, topic log.TopicID, partition int) iter.Seq[Job] {
	return func(yield func(Job) bool) {
		for j := range q.retries(rows, q.retryList(topic, partition, false), 0, log.End) {
			if !yield(j) {
				return
			}
		}
		match := InPartition(topic, partition, false)
		for _, j := range q.Jobs {
			if match(j) && !yield(j) {
				return
			}
		}
	}
}

// Unfinished counts the records behind a partition's frontier that are still to be
// done: its jobs whose records are held, and the records that they block.
func (q *Queue) Unfinished(t *log.Topic, partition int) (records int64) {
	if l := q.retryList(t.ID, partition, false); l != nil {
		records = l.Jobs - l.Removed + l.Blocked
	}
	match := InPartition(t.ID, partition, false)
	for _, j := range q.Jobs {
		if match(j) {
			if records += j.Blocked; j.Position > t.RemovedThrough {
				records++
			}
		}
	}
	return records
}

// HasReadyJob reports whether a job is waiting only for a worker.
func (q *Queue) HasReadyJob(now store.Elapsed) bool {
	return slices.ContainsFunc(q.Jobs, func(j Job) bool { return j.Receipt == 0 && j.Due == 0 }) ||
		slices.ContainsFunc(q.Retries, func(l RetryList) bool { return l.Next.Due.Due(now) || l.NextSuspect.Due.Due(now) })
}
