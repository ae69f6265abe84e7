package runner

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// A worker holds a job's receipt until the job is acknowledged, returned or lost.

func (w *worker) forget(jobs ...*Job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, job := range jobs {
		job.cancel()
		delete(w.out, job.Receipt)
	}
}

// returnWaiting gives back the jobs that have not started.
func (w *worker) returnWaiting() {
	w.mu.Lock()
	jobs := w.waiting
	w.waiting = nil
	w.mu.Unlock()
	w.nack(jobs, wire.NackRequest{Unstarted: true})
	w.forget(jobs...)
}

// giveBack returns jobs that have failed.
func (w *worker) giveBack(cause error, jobs ...*Job) {
	v := Classify(cause)
	switch {
	case w.handlers.Err() != nil:
		v = Classification{Text: "the worker shut down", Transient: true, Delay: new(time.Duration)}
	case IsOwnershipLost(cause):
		return
	default:
		jobs = slices.DeleteFunc(slices.Clone(jobs), func(job *Job) bool { return job.ctx.Err() != nil })
		for _, job := range jobs {
			w.Log.Warn("job failed", "topic", job.Topic, "position", job.Position, "attempt", job.Attempt, "error", cause)
		}
	}
	w.nack(jobs, wire.NackRequest{Delay: v.Delay, Error: v.Text, Transient: v.Transient})
}

func (w *worker) nack(jobs []*Job, req wire.NackRequest) {
	left, err := w.whileHeld(jobs, func(jobs []*Job) error {
		req.ConsumerKey, req.Receipts = w.key, receiptsOf(jobs)
		_, err := wire.Nack.Call(w.commits, w.Conn, &req)
		return err
	})
	if half := len(left) / 2; half > 0 && errors.Is(err, api.ErrTooLarge) {
		w.nack(left[:half], req)
		w.nack(left[half:], req)
	} else if err != nil {
		w.Log.Warn("could not return jobs; they will time out", "jobs", len(left), "position", left[0].Position, "error", err)
	}
}

// keepExtending extends every job in hand at a third of the timeout.
func (w *worker) keepExtending() {
	ticker := time.NewTicker(time.Hour)
	defer ticker.Stop()
	for {
		select {
		case <-w.commits.Done():
			return
		case <-w.retimed:
			w.mu.Lock()
			ticker.Reset(max(w.ackTimeout/3, time.Millisecond))
			w.mu.Unlock()
		case <-ticker.C:
			w.mu.Lock()
			jobs := slices.Collect(maps.Values(w.out))
			w.mu.Unlock()
			for some := range slices.Chunk(jobs, api.MaxCommitRecords) {
				if _, err := w.whileHeld(some, w.extend); rpc.IsRetryable(err) && w.commits.Err() == nil {
					w.Log.Warn("could not extend jobs", "error", err)
				}
			}
		}
	}
}

func (w *worker) extend(jobs []*Job) error {
	_, err := wire.Extend.Call(w.commits, w.Conn, &wire.ExtendRequest{ConsumerKey: w.key, Receipts: receiptsOf(jobs)})
	return err
}

// whileHeld makes a request that one old receipt refuses whole. It forgets the jobs
// that have been lost, and asks again for the others, which it returns.
func (w *worker) whileHeld(jobs []*Job, request func([]*Job) error) ([]*Job, error) {
	for len(jobs) > 0 {
		err := request(jobs)
		if !IsOwnershipLost(err) {
			return jobs, err
		}
		old := map[string]bool{}
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			for _, receipt := range refusal.Receipts {
				old[receipt] = true
			}
		}
		var held []*Job
		for _, job := range jobs {
			if len(old) == 0 || old[job.Receipt] {
				w.forget(job)
			} else {
				held = append(held, job)
			}
		}
		jobs = held
	}
	return nil, nil
}

func receiptsOf(jobs []*Job) []string {
	receipts := make([]string, len(jobs))
	for i, job := range jobs {
		receipts[i] = job.Receipt
	}
	return receipts
}
