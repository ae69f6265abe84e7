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
	// Commit is the context for the acknowledgement, which outlasts the handler's.
	Commit context.Context

	ctx    context.Context // ends when the job is lost
	cancel context.CancelFunc
	began  time.Time
	// finished says that the worker is to acknowledge it, along with output.
	finished bool
	output   []api.Draft
}

// Finish leaves the acknowledgement, and these records with it, to the worker. Once
// the handler has returned nil, it commits them together with other jobs'.
func (j *Job) Finish(output []api.Draft) { j.finished, j.output = true, output }

// worker is the state of one [Work].
type worker struct {
	Config
	key    api.ConsumerKey
	handle func(context.Context, *Job) error
	// life, handlers and commits end one after the other, as an instance's do.
	life, handlers, commits context.Context
	jobs                    sync.WaitGroup
	// freed says that a handler has become idle, and retimed that ackTimeout has changed.
	freed, retimed chan struct{}

	mu sync.Mutex
	// out has every job in hand, by its receipt.
	out map[string]*Job
	// waiting holds the jobs that were received ahead. They may start until holdUntil.
	waiting    []*Job
	holdUntil  time.Time
	running    int
	pace       pace
	acks       acks
	ackTimeout time.Duration
}

// Work declares a queue and handles up to cfg.Concurrency of its records at once,
// until ctx ends and the jobs in hand have. It uses neither cfg.Sink nor the
// settings of pages and leases.
//
// The handler commits the acknowledgement, or calls [Job.Finish]. If it returns an
// error instead, the job goes back to the queue.
func Work(ctx context.Context, cfg Config, handle func(context.Context, *Job) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	standing := &Standing{Conn: cfg.Conn, Log: cfg.Log, Declaration: cfg.Declaration}
	if err := standing.Declare(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	w := &worker{
		Config: cfg, key: cfg.Declaration.ConsumerKey, handle: handle, life: ctx,
		out: map[string]*Job{}, freed: make(chan struct{}, 1), retimed: make(chan struct{}, 1),
	}
	var endHandlers, endCommits context.CancelFunc
	w.handlers, endHandlers = rpc.WithGracePeriod(ctx, cfg.DrainTimeout)
	defer endHandlers()
	w.commits, endCommits = rpc.WithGracePeriod(w.handlers, ShutdownTimeout)
	var extending sync.WaitGroup
	extending.Go(w.keepExtending)

	err := w.receive(ctx, standing)
	if err != nil {
		stop()
		endHandlers()
	}
	w.returnWaiting()
	w.jobs.Wait()
	endCommits()
	extending.Wait()
	return err
}

func (w *worker) receive(ctx context.Context, standing *Standing) error {
	calls, cancel := rpc.WithGracePeriod(ctx, receiveWait+ShutdownTimeout)
	defer cancel()
	for {
		idle, ahead := w.awaitIdle()
		if idle == 0 {
			return nil
		}
		reply, err := wire.Receive.Call(calls, w.Conn, &wire.ReceiveRequest{
			ConsumerKey: w.key, Instance: w.Instance, Version: w.Declaration.Version,
			Limit: idle, Ahead: min(ahead, api.MaxPageRecords-idle), Isolate: true, Wait: receiveWait,
		})
		if err != nil {
			err = standing.Refused(ctx, err)
		} else if w.accept(reply); !standing.Answered() {
			err = standing.Declare(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// awaitIdle waits until no job is waiting and a handler is idle. It returns how many
// are, or 0 if the worker is stopping, and how many jobs to ask for beyond them.
func (w *worker) awaitIdle() (idle, ahead int) {
	for w.life.Err() == nil {
		w.mu.Lock()
		idle, ahead = min(w.Concurrency-w.running, api.MaxPageRecords), w.pace.ahead(time.Now())
		var overdue <-chan time.Time
		if len(w.waiting) > 0 {
			idle, overdue = 0, time.After(time.Until(w.holdUntil))
		}
		w.mu.Unlock()
		if idle > 0 {
			return idle, ahead
		}
		select {
		case <-w.freed:
		case <-overdue:
			w.returnWaiting()
		case <-w.life.Done():
		}
	}
	return 0, 0
}

func (w *worker) accept(reply *wire.ReceiveReply) {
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
		notify(w.retimed)
	}
	for _, job := range jobs {
		w.out[job.Receipt] = job
	}
	now := time.Now()
	w.waiting, w.holdUntil = jobs, now.Add(maxHold)
	w.startWaiting(now)
}

// startWaiting gives each idle handler a job. The caller holds w.mu, as for take.
func (w *worker) startWaiting(now time.Time) {
	for job := w.take(now); job != nil; job = w.take(now) {
		w.jobs.Go(func() {
			for job := job; job != nil; { // A goroutine for each would grow a stack for each.
				job = w.run(job)
			}
		})
	}
}

// take returns a job that may start now, and counts it as running, or else nil.
func (w *worker) take(now time.Time) (job *Job) {
	if w.running < w.Concurrency && len(w.waiting) > 0 && now.Before(w.holdUntil) && w.life.Err() == nil {
		job, w.waiting[0], w.waiting = w.waiting[0], nil, w.waiting[1:]
		job.began = now
		w.running++
	}
	return job
}

// run handles a job, and returns another for the same goroutine, or nil.
func (w *worker) run(job *Job) (next *Job) {
	var err error
	defer func() { // Also if the handler ends its goroutine.
		if next = w.ended(job); err != nil {
			w.giveBack(err, job)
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

// ended frees a job's handler. If the job leaves its goroutine nothing more to do,
// that may be given the next.
func (w *worker) ended(job *Job) (next *Job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.running--
	if w.pace.add(job.began, now); job.finished {
		w.addAck(job)
		next = w.take(now)
	}
	if w.startWaiting(now); w.running == 0 {
		w.sendAcks()
	}
	if len(w.waiting) == 0 {
		notify(w.freed)
	}
	return next
}
