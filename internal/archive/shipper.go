package archive

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/sys/wait"
)

// Shipper keeps the archive up to date for one term of a leader.
//
// Run's goroutine uploads entries and commits marks. What may take long runs beside it as a job: a
// survey or a tidying, and the upload of a base. A job changes no field. It returns a function
// that Run calls, which does.
type Shipper struct {
	node   Node
	bucket bucket.Bucket
	keep   time.Duration
	logger *slog.Logger
	term   uint64

	wake     chan struct{}
	finished chan func()
	jobs     sync.WaitGroup

	// mark is what the next mark will say, and marked what the last one did.
	mark, marked command.MarkArchived
	// tipPoint is the point of mark.Through, once this term has moved it.
	tipPoint command.ArchivePoint
	// begun is set once mark is loaded, and basesChecked once it has been compared with the folder's bases.
	begun, basesChecked bool
	// fetched is the last run of entries that came from another member.
	fetched []Entry
	// erasuresThrough is the entry through which this term has uploaded the erasures.
	erasuresThrough uint64
	// shipped is when entries were last uploaded, and shippedBytes how many in this term.
	shipped      time.Time
	shippedBytes int64

	shipping, surveying, tidying, basing task
	// surveyed is the last request that a survey has answered. One from before chainBegan is void.
	surveyed, chainBegan uint64
	// base is the newest that the last survey found, and sinceBase the size of the log after it.
	base      Object
	sinceBase int64
	// damaged is an entry that only a later base can restore.
	damaged uint64
	// baseIndex is the entry of the base that is being uploaded, and baseHadRoom says that the disk
	// was not low when that began.
	baseIndex   uint64
	baseHadRoom bool

	mu sync.Mutex
	// requested counts the requests for a survey.
	requested uint64
	progress  Progress
}

// Progress is what only the leader knows of its archive.
type Progress struct {
	// Surveyed is the last result of [Shipper.Hurry] for which the mark has been checked against the bucket.
	Surveyed uint64
	// Error is the failure that is being retried.
	Error string
}

// task is work that is retried.
type task struct {
	// cancel is set while it runs as a job.
	cancel    context.CancelFunc
	err       error
	delay     time.Duration
	notBefore time.Time
}

func (t *task) running() bool { return t.cancel != nil }
func (t *task) ready() bool   { return !t.running() && !time.Now().Before(t.notBefore) }

// NewShipper returns the shipper for a term in which node leads.
func NewShipper(node Node, cfg Config, term uint64, logger *slog.Logger) *Shipper {
	return &Shipper{
		node: node, bucket: impatient{cfg.Bucket}, keep: cfg.Keep, logger: logger, term: term,
		wake: make(chan struct{}, 1), finished: make(chan func(), 3), requested: 1,
	}
}

// Term returns the term that it ships for.
func (s *Shipper) Term() uint64 { return s.term }

// Hurry asks for an upload now, and for a survey. Wait for the result in [Progress.Surveyed].
func (s *Shipper) Hurry() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requested++
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return s.requested
}

// Progress may be called from any goroutine.
func (s *Shipper) Progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}

// Run ships until ctx ends, which it must when the term does.
func (s *Shipper) Run(ctx context.Context) {
	defer s.jobs.Wait()
	for ctx.Err() == nil {
		if s.shipping.ready() {
			s.record(ctx, &s.shipping, s.step(ctx), maxRetryDelay)
		}
		s.publishProgress()
		select {
		case <-time.After(wait.UntilTick(pollInterval)):
		case <-s.wake:
		case finish := <-s.finished:
			finish()
		case <-ctx.Done():
		}
	}
}

func (s *Shipper) publishProgress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.progress.Error = ""; s.isMarked() {
		s.progress.Surveyed = s.surveyed
	}
	if err := cmp.Or(s.shipping.err, s.surveying.err, s.basing.err, s.tidying.err); err != nil {
		s.progress.Error = err.Error()
	}
}

// step does whatever is due.
func (s *Shipper) step(ctx context.Context) error {
	if err := s.begin(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	requested := s.requested
	s.mu.Unlock()
	state, err := s.node.State()
	if err != nil {
		return err
	}
	// A mark's own entry is no reason to ship, or the cluster would never rest.
	pending := state.Archive.Changed > s.mark.Through || state.Index > max(state.Archive.Marked, s.mark.Through)
	if pending && (requested > s.surveyed || time.Since(s.shipped) >= shipInterval || s.node.LogBytesAfter(s.mark.Through) >= fullObjectBytes) {
		if err := s.shipThrough(ctx, state); err != nil {
			return err
		}
	}
	if err := s.commit(ctx); err != nil {
		return err
	}

	if s.basing.running() && s.baseHadRoom && s.node.LowDisk() {
		s.basing.cancel() // Its checkpoint holds files that the store has deleted.
	}
	switch {
	case requested > s.surveyed && s.tidying.running():
		s.tidying.cancel()
	case requested > s.surveyed || s.tidying.ready():
		if s.surveying.ready() {
			// An idle cluster uploads nothing, so only this shows it that a copy has taken over its folder.
			if err := s.skipIfLost(ctx, s.adoptUnmarked(ctx)); err != nil {
				return err
			}
			s.startSurvey(ctx, requested)
		}
	case s.basing.ready() && s.isBaseDue(state):
		return s.startBase(ctx)
	}
	return nil
}

// begin takes over from the last mark, or commits the first. From then on the nodes keep their
// entries and erasures for the archive.
func (s *Shipper) begin(ctx context.Context) error {
	if s.begun {
		return nil
	}
	if err := s.node.Sync(ctx); err != nil {
		return err
	}
	state, err := s.node.State()
	if err != nil {
		return err
	}
	s.mark, s.marked = state.Archive.Mark, state.Archive.Mark
	if s.mark.Folder == "" {
		s.mark = command.MarkArchived{Folder: state.History, Through: state.Index, Cut: state.Now}
	}
	err = s.commit(ctx)
	s.begun = err == nil
	return err
}

// start runs a job. Unless it fails, Run then calls its result.
func (s *Shipper) start(ctx context.Context, t *task, maxDelay time.Duration, job func(context.Context) (func(), error)) {
	jobCtx, cancel := context.WithCancel(ctx)
	t.cancel = cancel
	s.jobs.Go(func() {
		done, err := job(jobCtx)
		if err != nil && jobCtx.Err() != nil {
			err = context.Canceled
		}
		s.finished <- func() {
			cancel()
			t.cancel = nil
			if s.record(ctx, t, err, maxDelay); err == nil {
				done()
			}
		}
	})
}

// record notes the outcome of an attempt, and when to try again.
func (s *Shipper) record(ctx context.Context, t *task, err error, maxDelay time.Duration) {
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, context.Canceled):
		t.notBefore = time.Now().Add(maxRetryDelay)
	case err != nil:
		if t.err == nil {
			s.logger.Warn("cannot update the archive; trying again", "error", err)
		}
		t.err, t.delay = err, min(max(2*t.delay, minRetryDelay), maxDelay)
		t.notBefore = time.Now().Add(t.delay)
	case t.err != nil:
		s.logger.Info("the archive works again")
		t.err, t.delay = nil, 0
	}
}
