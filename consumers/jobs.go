package consumers

import (
	"encoding/binary"
	"iter"
	"slices"
	"sort"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Job is a record that a queue has handed out or is about to.
type Job struct {
	Position  api.Position
	Topic     log.TopicID
	Partition int
	// Key is set in a queue that is ordered by key. Behind counts that key's
	// records that the frontier has passed since this one, and Newest is the last.
	Key    string
	Behind int64
	Newest api.Position

	// Attempts counts deliveries, and Strikes those that failed for good reason.
	Attempts int
	Strikes  int
	// Receipt names the delivery, and is 0 while no worker has the job.
	Receipt uint64
	// Due is when the delivery times out, or the back-off ends.
	Due store.Elapsed
	// Redriven jobs are dead letters again on their way. They have their own copy
	// of the record, and hold back no checkpoint.
	Redriven bool
	// Bookmark marks a stand-in for its key's next job, at a record of another type.
	// The search for that job ran out of work there, and a receive goes on with it.
	Bookmark bool

	// Excusable says that this delivery's timeout would be no strike, since the worker
	// holds others that may be to blame. Excused counts such timeouts.
	Excusable bool
	Excused   int
	// Holder is the instance that has the job as its one suspect.
	Holder string
}

// maxExcused is how many timeouts a job is excused. After one it has most likely
// met an ordinary crash, which should not slow the queue down.
const maxExcused = 2

// IsSuspect reports whether the job may be what kills its workers.
func (j *Job) IsSuspect() bool { return j.Excused >= maxExcused }

// Withdraw ends the job's delivery, or its back-off.
func (j *Job) Withdraw() { j.Receipt, j.Due, j.Excusable, j.Holder = 0, 0, false, "" }

// FindJob returns the job for a position, or nil. Jobs is sorted by position.
func FindJob(jobs []Job, p api.Position) *Job {
	i := sort.Search(len(jobs), func(i int) bool { return jobs[i].Position >= p })
	if i == len(jobs) || jobs[i].Position != p {
		return nil
	}
	return &jobs[i]
}

// Job returns the queue's job in memory for a position, or nil.
func (c *Consumer) Job(p api.Position) *Job { return FindJob(c.Jobs, p) }

// Jobs come and go in runs of positions, so a row holds all those of a block of
// blockPositions: a version byte, then each one's fields. A JSON row for each job
// would cost more than everything else that a queue does.
const (
	jobsVersion    = 1
	blockPositions = 32
)

const (
	jobRedriven = 1 << iota
	jobExcusable
	jobBookmark
	knownJobFlags = jobBookmark<<1 - 1
)

func (j *Job) block() uint64 { return uint64(j.Position) / blockPositions }

// cutBlock splits off the leading jobs that are in a block.
func cutBlock(jobs []Job, block uint64) (in, rest []Job) {
	n := 0
	for n < len(jobs) && jobs[n].block() == block {
		n++
	}
	return jobs[:n], jobs[n:]
}

// saveJobs writes the blocks in which jobs differs from what is stored.
func saveJobs(b *store.Batch, id ID, stored, jobs []Job) {
	var row []byte
	for len(stored) > 0 || len(jobs) > 0 {
		first := stored
		if len(stored) == 0 || len(jobs) > 0 && jobs[0].Position < stored[0].Position {
			first = jobs
		}
		block := first[0].block()
		var was, now []Job
		was, stored = cutBlock(stored, block)
		now, jobs = cutBlock(jobs, block)
		if len(now) == 0 {
			b.Delete(store.Jobs.Key(uint64(id), block))
		} else if !slices.Equal(was, now) {
			row = appendJobs(row[:0], now)
			b.Set(store.Jobs.Key(uint64(id), block), row)
		}
	}
}

func appendJobs(row []byte, jobs []Job) []byte {
	row = append(row, jobsVersion)
	for i := range jobs {
		j := &jobs[i]
		var flags uint64
		if j.Redriven {
			flags |= jobRedriven
		}
		if j.Excusable {
			flags |= jobExcusable
		}
		if j.Bookmark {
			flags |= jobBookmark
		}
		for _, n := range [...]uint64{
			flags, uint64(j.Position), uint64(j.Topic), uint64(j.Partition), uint64(j.Behind), uint64(j.Newest),
			uint64(j.Attempts), uint64(j.Strikes), uint64(j.Excused), j.Receipt, uint64(j.Due),
		} {
			row = binary.AppendUvarint(row, n)
		}
		row = encoded.AppendBytes(encoded.AppendBytes(row, j.Key), j.Holder)
	}
	return row
}

func decodeJobs(row []byte) (jobs []Job) {
	d := encoded.Decoder{Rest: row}
	known := d.Uint() == jobsVersion
	for known && len(d.Rest) > 0 {
		flags := d.Uint()
		known = flags&^knownJobFlags == 0
		jobs = append(jobs, Job{
			Redriven: flags&jobRedriven != 0, Excusable: flags&jobExcusable != 0, Bookmark: flags&jobBookmark != 0,
			Position: api.Position(d.Uint()), Topic: log.TopicID(d.Uint()), Partition: int(d.Uint()), Behind: int64(d.Uint()), Newest: api.Position(d.Uint()),
			Attempts: int(d.Uint()), Strikes: int(d.Uint()), Excused: int(d.Uint()), Receipt: d.Uint(), Due: store.Elapsed(d.Uint()),
			Key: string(d.Bytes()), Holder: string(d.Bytes()),
		})
	}
	if !known || d.Bad {
		store.Corrupt("a row of a queue's jobs is malformed, or from a newer version of logd")
	}
	return jobs
}

// jobsOf yields a partition's jobs through a position, in no order. It leaves out
// the redriven ones, which a reset does not touch.
func (c *Consumer) jobsOf(env *Env, p Part, through api.Position) iter.Seq[Job] {
	return func(yield func(Job) bool) {
		for j := range c.retries(env, c.retryList(p.Topic.ID, p.Partition, false), 0, through) {
			if !yield(j) {
				return
			}
		}
		for _, j := range c.Jobs {
			if j.Position > through || j.isOf(p) && !yield(j) {
				return
			}
		}
	}
}

// dropJobs forgets the jobs that [Consumer.jobsOf] yields.
func (c *Consumer) dropJobs(env *Env, p Part) {
	c.dropRetryLists(env, func(l *RetryList) bool { return !l.Redriven && l.Topic == p.Topic.ID && l.Partition == p.Partition })
	c.Jobs = slices.DeleteFunc(c.Jobs, func(j Job) bool { return j.isOf(p) })
}

func (j *Job) isOf(p Part) bool {
	return !j.Redriven && j.Topic == p.Topic.ID && j.Partition == p.Partition
}
