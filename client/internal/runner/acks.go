package runner

import (
	"time"

	"github.com/logd/logd/api"
)

// ackBatch holds the finished jobs that will share the next commit. Most of a commit's cost to
// the cluster is fixed, so one commit per job would be slow.
type ackBatch struct {
	jobs   []*Job
	bytes  int
	linger *time.Timer
}

// addAck adds a job to the batch. The caller holds w.mu.
func (w *worker) addAck(job *Job) {
	a := &w.acks
	if len(a.jobs) == 0 {
		a.linger = time.AfterFunc(ackLinger, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.sendAcks()
		})
	}
	a.jobs = append(a.jobs, job)
	for i := range job.output {
		a.bytes += len(job.output[i].Key) + len(job.output[i].Value)
	}
	if len(a.jobs) >= maxAckJobs || a.bytes >= maxAckBytes {
		w.sendAcks()
	}
}

// sendAcks starts the commit. The caller holds w.mu. A batch lingers only while a handler
// is running, so w.jobs cannot reach zero before the batch is sent.
func (w *worker) sendAcks() {
	if jobs := w.acks.jobs; len(jobs) > 0 {
		w.acks.linger.Stop()
		w.acks = ackBatch{}
		w.jobs.Go(func() { w.acknowledge(jobs) })
	}
}

func (w *worker) acknowledge(jobs []*Job) {
	jobs, err := w.sendForHeld(jobs, func(jobs []*Job) error {
		commit := api.Commit{Acks: receiptsOf(jobs)}
		for _, job := range jobs {
			commit.Records = append(commit.Records, job.output...)
		}
		_, err := w.Conn.Commit(w.commits, &commit)
		return err
	})
	switch api.CodeOf(err) {
	case "", api.ErrOutcomeUnknown, api.ErrUnavailable, api.ErrOverloaded:
	default:
		// Nothing was committed. One job's output may be the cause, so try each half.
		if half := len(jobs) / 2; half > 0 {
			w.jobs.Go(func() { w.acknowledge(jobs[:half]) })
			w.acknowledge(jobs[half:])
			return
		}
	}
	if err != nil {
		w.returnFailed(err, jobs...)
	}
	w.forget(jobs...)
}
