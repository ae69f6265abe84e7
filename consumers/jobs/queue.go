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

	// Retries is sorted by topic and partition.
	Jobs    Set         `json:"-"`
	Retries []RetryList `json:"-"`

	// id is the consumer's ID, which prefixes the rows. name is for messages.
	id   uint64
	name string
}

// NewQueue returns an empty queue for a consumer.
func NewQueue(id uint64, name string) Queue { return Queue{id: id, name: name} }

// Load completes a queue that was decoded from a consumer's row, by reading its jobs.
func (q *Queue) Load(rows *store.Reader, id uint64, name string) {
	var jobs []Job
	for _, row := range rows.Prefixed(store.Jobs.Key(id)) {
		jobs = append(jobs, decodeJobs(row)...)
	}
	q.id, q.name, q.Jobs = id, name, Set{}.With(jobs...)
}

// Job returns the in-memory job at a position, or nil. It must not be changed.
func (q *Queue) Job(p api.Position) *Job { return q.Jobs.At(p) }

// Count returns the number of jobs that match, and their lowest position. It does not read
// the store: a retry list matches as a whole, if its first job does. So match may use only
// the job's Topic, Partition, Redriven and Position.
func (q *Queue) Count(match func(Job) bool) (n int64, first api.Position) {
	add := func(j Job, jobs int64) {
		if match(j) {
			n, first = n+jobs, min(cmp.Or(first, j.Position), j.Position)
		}
	}
	for j := range q.Jobs.All() {
		add(*j, 1)
	}
	for _, l := range q.Retries {
		add(l.first(), l.Jobs)
	}
	return n, first
}

// Drop removes the jobs that [Queue.Count] would count.
func (q *Queue) Drop(writes *store.Deferred, match func(Job) bool) {
	q.Jobs = q.Jobs.WithoutFunc(match)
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
		for j := range q.Jobs.All() {
			if match(*j) && !yield(*j) {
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
	g := q.group(t.ID, partition, false)
	records += g.Jobs + g.Blocked
	if g.Jobs > 0 && g.First <= t.RemovedThrough {
		match := InPartition(t.ID, partition, false)
		for j := range q.Jobs.All() {
			if j.Position > t.RemovedThrough {
				break
			}
			if match(*j) {
				records--
			}
		}
	}
	return records
}

// CountRedriven returns the number of a partition's redriven jobs, and their lowest position.
func (q *Queue) CountRedriven(topic log.TopicID, partition int) (n int64, first api.Position) {
	g := q.group(topic, partition, true)
	if l := q.retryList(topic, partition, true); l != nil {
		return g.Jobs + l.Jobs, min(cmp.Or(g.First, l.First), l.First)
	}
	return g.Jobs, g.First
}

// group returns the summary of a partition's in-memory jobs, which is zero if it has none.
func (q *Queue) group(topic log.TopicID, partition int, redriven bool) Group {
	groups, wanted := q.Jobs.Groups(), Group{Topic: topic, Partition: partition, Redriven: redriven}
	if i, found := slices.BinarySearchFunc(groups, wanted, func(a, b Group) int { return a.compare(&b) }); found {
		return groups[i]
	}
	return Group{}
}

// HeadOf returns a chain's in-memory job that is not redriven, or nil.
func (q *Queue) HeadOf(chain Chain) (job *Job) {
	for j := range q.Jobs.OfKey(chain.Key) {
		if j.Chain() == chain && !j.Redriven {
			job = j
		}
	}
	return job
}

// WithdrawAll ends every delivery and back-off of the jobs in memory.
func (q *Queue) WithdrawAll() { q.WithdrawFunc(func(Job) bool { return true }) }

// WithdrawFunc is [Queue.WithdrawAll] for the jobs that match.
func (q *Queue) WithdrawFunc(match func(Job) bool) {
	var withdrawn []Job
	for j := range q.Jobs.All() {
		if match(*j) {
			withdrawn = append(withdrawn, *j)
			withdrawn[len(withdrawn)-1].Withdraw()
		}
	}
	q.Jobs = q.Jobs.With(withdrawn...)
}

// HasReadyJob reports whether a job is waiting only for a worker.
func (q *Queue) HasReadyJob(now store.Elapsed) bool {
	return q.Jobs.Totals().Ready > 0 ||
		slices.ContainsFunc(q.Retries, func(l RetryList) bool { return l.Next.Due.Due(now) || l.NextSuspect.Due.Due(now) })
}
