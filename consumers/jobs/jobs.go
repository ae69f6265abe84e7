package jobs

import (
	"encoding/binary"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Job is a record that a queue has delivered, or is about to.
type Job struct {
	Position  api.Position
	Topic     log.TopicID
	Partition int
	// Key is set in a queue that is ordered by key. Blocked counts the later records of that key
	// and partition which wait behind this job, and LastBlocked is the position of the last one.
	Key         string
	Blocked     int64
	LastBlocked api.Position

	// Attempts counts deliveries. Strikes counts the failures that were not transient.
	Attempts int
	Strikes  int
	// Receipt identifies the delivery, and is 0 while no worker has the job.
	Receipt uint64
	// Due is when the delivery times out, or the back-off ends.
	Due store.Elapsed
	// Redriven marks a dead letter that is being retried. It has its own copy of the record, and
	// does not hold back the checkpoint.
	Redriven bool
	// Placeholder marks a stand-in for the key's next job, at a record of another type. The
	// search for the real job ran out of budget there, and the next receive continues it.
	Placeholder bool
	// Erased marks a job whose record was erased while a worker had it. It ends with that delivery.
	Erased bool

	// TimeoutExempt says that a timeout of this delivery is not a strike, because the worker
	// holds other jobs that may be the cause. ExemptTimeouts counts such timeouts.
	TimeoutExempt  bool
	ExemptTimeouts int
	// IsolatedBy names the instance that holds this job as its only suspect.
	IsolatedBy string
}

// Chain identifies the records that wait behind one job: those of a key in a partition.
type Chain struct {
	Topic     log.TopicID
	Partition int
	Key       string
}

// Chain returns the chain that j heads.
func (j *Job) Chain() Chain { return Chain{j.Topic, j.Partition, j.Key} }

// Behind returns the records of t that wait behind j.
func (j *Job) Behind(t *log.Topic, types []string) log.Range {
	in := log.Range{Topic: t, After: j.Position, Through: j.LastBlocked, Key: j.Key, Types: types}
	if t.Scattered() {
		in.Windows = t.Only(j.Partition)
	}
	return in
}

// maxExemptTimeouts is how many exempt timeouts make a job a suspect. A single one is most
// likely an unrelated crash, which should not slow the queue down.
const maxExemptTimeouts = 2

// IsSuspect reports whether the job may be what crashes its workers.
func (j *Job) IsSuspect() bool { return j.ExemptTimeouts >= maxExemptTimeouts }

// Withdraw ends the job's delivery, or its back-off.
func (j *Job) Withdraw() { j.Receipt, j.Due, j.TimeoutExempt, j.IsolatedBy = 0, 0, false, "" }

// Jobs are created and finished in runs of positions, so one row holds all the jobs in a block
// of blockPositions: a version byte, then each job's fields. A JSON row per job would cost more
// than everything else that a queue does.
const (
	jobsVersion    = 1
	blockPositions = 32
)

const (
	jobRedriven = 1 << iota
	jobTimeoutExempt
	jobPlaceholder
	jobErased
	knownJobFlags = jobErased<<1 - 1
)

func blockOf(p api.Position) uint64 { return uint64(p) / blockPositions }

// SaveJobs writes the blocks in which a queue's jobs differ from the stored ones.
func SaveJobs(b *store.Batch, id uint64, stored, jobs Set) {
	var row []byte
	diff(stored.root, jobs.root, func(block uint64, now []Job) {
		if len(now) == 0 {
			b.Delete(store.Jobs.Key(id, block))
		} else {
			row = appendJobs(row[:0], now)
			b.Set(store.Jobs.Key(id, block), row)
		}
	})
}

func appendJobs(row []byte, jobs []Job) []byte {
	row = append(row, jobsVersion)
	for i := range jobs {
		j := &jobs[i]
		var flags uint64
		if j.Redriven {
			flags |= jobRedriven
		}
		if j.TimeoutExempt {
			flags |= jobTimeoutExempt
		}
		if j.Placeholder {
			flags |= jobPlaceholder
		}
		if j.Erased {
			flags |= jobErased
		}
		for _, n := range [...]uint64{
			flags, uint64(j.Position), uint64(j.Topic), uint64(j.Partition), uint64(j.Blocked), uint64(j.LastBlocked),
			uint64(j.Attempts), uint64(j.Strikes), uint64(j.ExemptTimeouts), j.Receipt, uint64(j.Due),
		} {
			row = binary.AppendUvarint(row, n)
		}
		row = encoded.AppendBytes(encoded.AppendBytes(row, j.Key), j.IsolatedBy)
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
			Redriven: flags&jobRedriven != 0, TimeoutExempt: flags&jobTimeoutExempt != 0, Placeholder: flags&jobPlaceholder != 0, Erased: flags&jobErased != 0,
			Position: api.Position(d.Uint()), Topic: log.TopicID(d.Uint()), Partition: int(d.Uint()), Blocked: int64(d.Uint()), LastBlocked: api.Position(d.Uint()),
			Attempts: int(d.Uint()), Strikes: int(d.Uint()), ExemptTimeouts: int(d.Uint()), Receipt: d.Uint(), Due: store.Elapsed(d.Uint()),
			Key: string(d.Bytes()), IsolatedBy: string(d.Bytes()),
		})
	}
	if !known || d.Bad {
		store.Corrupt("a row of a queue's jobs is malformed, or from a newer version of logd")
	}
	return jobs
}
