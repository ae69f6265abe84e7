package runner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/link"
	"github.com/logd/logd/internal/wire"
)

// Job is one delivery from a queue.
type Job struct {
	Record
	Receipt string
	// Commit is the context for the acknowledgement, which outlasts the handler's.
	Commit context.Context
	// Handled, which may be called more than once, says that the handler will not
	// run again, so that another job can start while this one is acknowledged.
	Handled func()
}

// worker is the state of one [Work].
type worker struct {
	Config
	key               api.ConsumerKey
	handle            func(context.Context, *Job) error
	handlers, commits context.Context
	slots             chan struct{}
	jobs              sync.WaitGroup

	mu sync.Mutex
	// out has a function that cancels each job in hand, by its receipt.
	out        map[string]context.CancelFunc
	ackTimeout time.Duration
	retimed    chan struct{}
}

// Work declares a queue and handles up to cfg.Concurrency of its records at once,
// until ctx ends and the jobs in hand have. It uses neither cfg.Sink nor the
// settings of pages and leases.
//
// The handler commits the acknowledgement. If it returns an error instead, the job
// goes back to the queue.
func Work(ctx context.Context, cfg Config, handle func(context.Context, *Job) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	standing := &Standing{Conn: cfg.Conn, Log: cfg.Log, Declaration: cfg.Declaration}
	if err := standing.Declare(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	w := &worker{
		Config: cfg, key: cfg.Declaration.ConsumerKey, handle: handle, slots: make(chan struct{}, cfg.Concurrency),
		out: map[string]context.CancelFunc{}, retimed: make(chan struct{}, 1),
	}
	var endHandlers, endCommits context.CancelFunc
	w.handlers, endHandlers = Outlasting(ctx, cfg.DrainTimeout)
	defer endHandlers()
	w.commits, endCommits = Outlasting(w.handlers, Farewell)
	var extending sync.WaitGroup
	extending.Go(w.keepExtending)

	err := w.receive(ctx, standing)
	if err != nil {
		endHandlers()
	}
	w.jobs.Wait()
	endCommits()
	extending.Wait()
	return err
}

func (w *worker) receive(ctx context.Context, standing *Standing) error {
	calls, cancel := Outlasting(ctx, receiveWait+Farewell)
	defer cancel()
	for {
		free := w.reserve(ctx)
		if free == 0 {
			return nil
		}
		reply, err := wire.Receive.Call(calls, w.Conn, &wire.ReceiveRequest{
			ConsumerKey: w.key, Instance: w.Instance, Version: w.Declaration.Version, Limit: free, Wait: receiveWait,
		})
		if err != nil {
			err = standing.Refused(ctx, err)
		} else {
			free -= len(reply.Deliveries)
			w.start(reply)
			if !standing.Answered() {
				err = standing.Declare(ctx)
			}
		}
		if err != nil {
			return err
		}
		for range free {
			<-w.slots
		}
	}
}

// reserve waits for a free slot and takes all that are, or none if ctx has ended.
func (w *worker) reserve(ctx context.Context) (n int) {
	select {
	case w.slots <- struct{}{}:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return 0
	}
	for n = 1; n < api.MaxPageRecords; n++ {
		select {
		case w.slots <- struct{}{}:
		default:
			return n
		}
	}
	return n
}

func (w *worker) start(reply *wire.ReceiveReply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if reply.AckTimeout != w.ackTimeout {
		w.ackTimeout = reply.AckTimeout
		notify(w.retimed)
	}
	for _, d := range reply.Deliveries {
		ctx, cancel := context.WithCancel(w.handlers)
		w.out[d.Receipt] = cancel
		job := &Job{
			Record:  Record{Record: d.Record, History: historyOf(reply.History, reply.Lineage, d.Record.Position), Attempt: d.Attempt},
			Receipt: d.Receipt, Commit: w.commits, Handled: sync.OnceFunc(func() { <-w.slots }),
		}
		w.jobs.Go(func() {
			defer job.Handled()
			defer cancel()
			if err := w.handle(ctx, job); err != nil {
				w.giveBack(ctx, job, err)
			}
			w.mu.Lock()
			defer w.mu.Unlock()
			delete(w.out, job.Receipt)
		})
	}
}

func (w *worker) giveBack(ctx context.Context, job *Job, cause error) {
	v := Judge(cause)
	switch {
	case w.handlers.Err() != nil:
		v = Verdict{Text: "the worker shut down", Transient: true, Delay: new(time.Duration)}
	case ctx.Err() != nil || Displaced(cause):
		return
	default:
		w.Log.Warn("job failed", "topic", job.Topic, "position", job.Position, "attempt", job.Attempt, "error", cause)
	}
	_, err := wire.Nack.Call(w.commits, w.Conn, &wire.NackRequest{
		ConsumerKey: w.key, Receipts: []string{job.Receipt}, Delay: v.Delay, Error: v.Text, Transient: v.Transient,
	})
	if err != nil && !Displaced(err) {
		w.Log.Warn("could not return a job; it will time out", "position", job.Position, "error", err)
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
			receipts := slices.Collect(maps.Keys(w.out))
			w.mu.Unlock()
			for some := range slices.Chunk(receipts, api.MaxCommitRecords) {
				w.extend(some)
			}
		}
	}
}

// extend cancels the jobs that have been lost, and extends the others.
func (w *worker) extend(receipts []string) {
	for len(receipts) > 0 {
		_, err := wire.Extend.Call(w.commits, w.Conn, &wire.ExtendRequest{ConsumerKey: w.key, Receipts: receipts})
		if !Displaced(err) {
			if link.Passing(err) && w.commits.Err() == nil {
				w.Log.Warn("could not extend jobs", "error", err)
			}
			return
		}
		lost := slices.Clone(receipts)
		if refusal, ok := errors.AsType[*api.Error](err); ok && len(refusal.Receipts) > 0 {
			lost = refusal.Receipts
		}
		w.mu.Lock()
		for _, receipt := range lost {
			if cancel := w.out[receipt]; cancel != nil {
				cancel()
				delete(w.out, receipt)
			}
		}
		receipts = slices.DeleteFunc(receipts, func(receipt string) bool { return w.out[receipt] == nil })
		w.mu.Unlock()
	}
}
