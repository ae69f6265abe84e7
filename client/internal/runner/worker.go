package runner

import (
	"context"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Job is one delivery from a queue.
type Job struct {
	Record
	Receipt string
	// Commit is the context for the acknowledgement. It outlasts the handler's context.
	Commit context.Context

	ctx    context.Context // ends when the job is lost
	cancel context.CancelFunc
	began  time.Time
	// finished says that the worker must acknowledge the job, and commit output with it.
	finished bool
	output   []api.Draft
}

// Finish asks the worker to acknowledge the job and append output, in a commit that it
// shares with other jobs. It takes effect only if the handler then returns nil.
func (j *Job) Finish(output []api.Draft) { j.finished, j.output = true, output }

// worker is the state of one [Work].
type worker struct {
	*Session
	lifetime
	handle func(context.Context, *Job) error
	// jobs counts the goroutines that run handlers or send acknowledgements.
	jobs                           sync.WaitGroup
	handlerIdle, ackTimeoutChanged chan struct{}

	mu sync.Mutex
	// held has every job that is not yet acknowledged, returned or lost.
	held map[*Job]bool
	// waiting has the jobs that were received in advance. They may start until startBy.
	waiting    []*Job
	startBy    time.Time
	running    int
	throughput throughput
	acks       ackBatch
	ackTimeout time.Duration
}

// Work declares a queue and handles up to cfg.Concurrency of its records at once. It returns
// once ctx has ended and the running jobs have. It ignores the settings for pages and leases.
//
// The handler either commits the acknowledgement or calls [Job.Finish]. If it returns an
// error, the job goes back to the queue.
func Work(ctx context.Context, cfg Config, id Identity, handle func(context.Context, *Job) error) error {
	session := NewSession(cfg, id)
	if err := session.declareWithRetry(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	w := &worker{
		Session: session, lifetime: newLifetime(ctx, cfg.DrainTimeout), handle: handle,
		held: map[*Job]bool{}, handlerIdle: newSignal(), ackTimeoutChanged: newSignal(),
	}
	var extending sync.WaitGroup
	extending.Go(w.extendLoop)

	err := w.receiveLoop(w.intake)
	w.beginShutdown(err)
	w.returnWaiting()
	w.jobs.Wait()
	w.endShutdown()
	extending.Wait()
	return err
}

func (w *worker) receiveLoop(ctx context.Context) error {
	calls, cancel := rpc.WithGracePeriod(ctx, receiveWait+ShutdownTimeout)
	defer cancel()
	for {
		idle, ahead := w.awaitIdle()
		if idle == 0 {
			return nil
		}
		reply, err := wire.Receive.Call(calls, w.Coordinator, &wire.ReceiveRequest{
			ConsumerKey: w.key, Instance: w.Instance, Version: w.Declaration.Version,
			Limit: idle, Ahead: min(ahead, api.MaxPageRecords-idle), Isolate: true, Wait: receiveWait,
		})
		if err != nil {
			err = w.backOff(ctx, err)
		} else {
			w.resetBackoff()
			if w.dispatch(reply); !w.declared {
				err = w.declareWithRetry(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
}

// awaitIdle waits until no job is waiting and a handler is idle. It returns the number of
// idle handlers, which is 0 at shutdown, and how many more jobs to receive in advance.
func (w *worker) awaitIdle() (idle, ahead int) {
	for w.intake.Err() == nil {
		w.mu.Lock()
		idle, ahead = min(w.Concurrency-w.running, api.MaxPageRecords), w.throughput.prefetch(time.Now())
		var overdue <-chan time.Time
		if len(w.waiting) > 0 {
			idle, overdue = 0, time.After(time.Until(w.startBy))
		}
		w.mu.Unlock()
		if idle > 0 {
			return idle, ahead
		}
		select {
		case <-w.handlerIdle:
		case <-overdue:
			w.returnWaiting()
		case <-w.intake.Done():
		}
	}
	return 0, 0
}

func (w *worker) dispatch(reply *wire.ReceiveReply) {
	jobs := make([]*Job, len(reply.Deliveries))
	for i, d := range reply.Deliveries {
		jobs[i] = &Job{
			Record:  Record{Record: d.Record, History: historyOf(reply.History, reply.Lineage, d.Record.Position), Attempt: d.Attempt},
			Receipt: d.Receipt, Commit: w.commits,
		}
		jobs[i].ctx, jobs[i].cancel = context.WithCancel(w.handlers)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if reply.AckTimeout != w.ackTimeout {
		w.ackTimeout = reply.AckTimeout
		notify(w.ackTimeoutChanged)
	}
	for _, job := range jobs {
		w.held[job] = true
	}
	now := time.Now()
	w.waiting, w.startBy = jobs, now.Add(maxJobWait)
	w.startWaiting(now)
}

// startWaiting gives each idle handler a job. The caller holds w.mu, as for take.
func (w *worker) startWaiting(now time.Time) {
	for job := w.take(now); job != nil; job = w.take(now) {
		w.jobs.Go(func() {
			for job := job; job != nil; { // Reusing the goroutine saves growing a new stack.
				job = w.run(job)
			}
		})
	}
}

// take returns a waiting job and counts it as running, or returns nil if none may start.
func (w *worker) take(now time.Time) (job *Job) {
	if w.running < w.Concurrency && len(w.waiting) > 0 && now.Before(w.startBy) && w.intake.Err() == nil {
		job, w.waiting[0], w.waiting = w.waiting[0], nil, w.waiting[1:]
		job.began = now
		w.running++
	}
	return job
}

// run handles a job, and returns another for the same goroutine, or nil.
func (w *worker) run(job *Job) (next *Job) {
	var err error
	defer func() { // This also runs if the handler calls runtime.Goexit.
		if next = w.freeHandler(job); err != nil {
			w.returnFailed(err, job)
		}
		if !job.finished {
			w.forget(job)
		}
	}()
	if err = job.ctx.Err(); err == nil {
		err = w.handle(job.ctx, job)
	}
	job.finished = job.finished && err == nil
	return nil
}

// freeHandler notes that a job's handler has returned. If the job is finished, its goroutine
// has nothing more to send, and so gets the next waiting job.
func (w *worker) freeHandler(job *Job) (next *Job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.running--
	if w.throughput.add(job.began, now); job.finished {
		w.addAck(job)
		next = w.take(now)
	}
	if w.startWaiting(now); w.running == 0 {
		w.sendAcks()
	}
	if len(w.waiting) == 0 {
		notify(w.handlerIdle)
	}
	return next
}
