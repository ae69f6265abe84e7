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

// forget drops jobs that were acknowledged, returned or lost, and cancels their contexts.
func (w *worker) forget(jobs ...*Job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, job := range jobs {
		job.cancel()
		delete(w.held, job)
	}
}

// returnWaiting returns the jobs that have not started to the queue.
func (w *worker) returnWaiting() {
	w.mu.Lock()
	jobs := w.waiting
	w.waiting = nil
	w.mu.Unlock()
	w.nack(jobs, wire.NackRequest{Unstarted: true})
	w.forget(jobs...)
}

// returnFailed returns failed jobs to the queue, which applies the failure policy.
func (w *worker) returnFailed(cause error, jobs ...*Job) {
	c := Classify(cause)
	switch {
	case w.handlers.Err() != nil:
		c = Classification{Text: "the worker shut down", Transient: true, Delay: new(time.Duration)}
	case IsOwnershipLost(cause):
		return
	default:
		jobs = slices.DeleteFunc(slices.Clone(jobs), func(job *Job) bool { return job.ctx.Err() != nil })
		for _, job := range jobs {
			w.Log.Warn("job failed", "topic", job.Topic, "position", job.Position, "attempt", job.Attempt, "error", cause)
		}
	}
	w.nack(jobs, wire.NackRequest{Delay: c.Delay, Error: c.Text, Transient: c.Transient})
}

func (w *worker) nack(jobs []*Job, req wire.NackRequest) {
	left, err := w.sendForHeld(jobs, func(jobs []*Job) error {
		req.ConsumerKey, req.Receipts = w.key, receiptsOf(jobs)
		_, err := wire.Nack.Call(w.commits, w.Coordinator, &req)
		return err
	})
	if half := len(left) / 2; half > 0 && errors.Is(err, api.ErrTooLarge) {
		w.nack(left[:half], req)
		w.nack(left[half:], req)
	} else if err != nil {
		w.Log.Warn("could not return jobs; they will time out", "jobs", len(left), "position", left[0].Position, "error", err)
	}
}

// extendLoop extends the timeout of every held job, three times per timeout.
func (w *worker) extendLoop() {
	ticker := time.NewTicker(time.Hour)
	defer ticker.Stop()
	for {
		select {
		case <-w.commits.Done():
			return
		case <-w.ackTimeoutChanged:
			w.mu.Lock()
			ticker.Reset(max(w.ackTimeout/3, time.Millisecond))
			w.mu.Unlock()
		case <-ticker.C:
			w.mu.Lock()
			jobs := slices.Collect(maps.Keys(w.held))
			w.mu.Unlock()
			for batch := range slices.Chunk(jobs, api.MaxCommitRecords) {
				if _, err := w.sendForHeld(batch, w.extend); rpc.IsRetryable(err) && w.commits.Err() == nil {
					w.Log.Warn("could not extend jobs", "error", err)
				}
			}
		}
	}
}

func (w *worker) extend(jobs []*Job) error {
	_, err := wire.Extend.Call(w.commits, w.Coordinator, &wire.ExtendRequest{ConsumerKey: w.key, Receipts: receiptsOf(jobs)})
	return err
}

// sendForHeld sends a request about jobs. One stale receipt makes the cluster refuse the whole
// request, so it forgets the lost jobs and sends it again. It returns the jobs that are left.
func (w *worker) sendForHeld(jobs []*Job, request func([]*Job) error) ([]*Job, error) {
	for len(jobs) > 0 {
		err := request(jobs)
		if !IsOwnershipLost(err) {
			return jobs, err
		}
		stale := map[string]bool{}
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			for _, receipt := range refusal.Receipts {
				stale[receipt] = true
			}
		}
		var held []*Job
		for _, job := range jobs {
			if len(stale) == 0 || stale[job.Receipt] {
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
