package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Sink is where a projection keeps its read models, and X what its handlers write
// through. [Tables], [InMemory], [OwnWrites] and package sqlsink make them.
type Sink[X any] runner.SinkBox[X]

// installer is the content of this package's sinks. It connects a definition to its handlers.
type installer[X any] func(*definition, *dispatcher[X])

func newSink[X any](install installer[X]) Sink[X] { return Sink[X](runner.Box[X](install)) }

// AnyTable is a [*Table] of any type.
type AnyTable interface {
	Name() string
	// isTable keeps other types out, so that the interface can grow.
	isTable()
}

// Tables keeps read models in logd, exactly once: a page's writes, and any records
// that it emits, are committed with its checkpoint. Only this projection may write
// the tables. A rebuild fills new ones out of sight, then switches them all at once.
//
// A handler may run more than once for a record, but only one run takes effect.
func Tables(tables ...AnyTable) Sink[*Tx] {
	return newSink(func(def *definition, d *dispatcher[*Tx]) {
		for _, t := range tables {
			def.declaration.Tables = append(def.declaration.Tables, t.Name())
		}
		if def.pageSizeUnset && d.page == nil {
			def.cfg.PageSize = tablePageRecords
		}
		def.setSink(def.txSink(d))
	})
}

// tablePageRecords is the default page size with tables. Storing rows takes most of a
// backlog's time, and a page stores each key only once, so large pages are faster.
const tablePageRecords = 5000

// OwnWrites is for handlers that write to a store of their own. They see each
// record at least once, so they must tolerate a repeat. Before a rebuild replays any
// record it calls reset, if that is not nil, and retries it until it succeeds.
func OwnWrites(reset func(ctx context.Context) error) Sink[*Tx] {
	return newSink(func(def *definition, d *dispatcher[*Tx]) {
		sink := def.txSink(d)
		if reset != nil {
			sink.Reset = func(ctx context.Context, _ string, _ uint64) error { return reset(ctx) }
		}
		def.setSink(sink)
	})
}

// txSink runs a page's handlers in one transaction, which is committed with the
// page's checkpoints.
type txSink struct {
	*definition
	handlers *dispatcher[*Tx]

	mu    sync.Mutex
	cache *rowCache
}

func (def *definition) txSink(d *dispatcher[*Tx]) runner.Sink {
	return runner.Sink{Apply: (&txSink{definition: def, handlers: d}).apply}
}

func (s *txSink) cacheFor(p *runner.Page) *rowCache {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cache == nil || s.cache.history != p.History || s.cache.generation != p.Generation {
		s.cache = &rowCache{history: p.History, generation: p.Generation}
	}
	return s.cache
}

func (s *txSink) apply(ctx context.Context, p *runner.Page) (int, error) {
	scope := &pageScope{tables: s.declaration.Tables, lease: p.Leases[0].Token, cache: s.cacheFor(p), rest: p.Records}
	scope.earlier, _ = (*p.Memo()).([]api.Condition)
	tx := newTx(s.client, scope)
	defer tx.end()

	mark := 0
	n, failure := s.handlers.handle(ctx, tx, p.Records, func(i int) bool {
		tx.mu.Lock()
		defer tx.mu.Unlock()
		if !p.Next(i) || tx.halfFull() || tx.key != "" || tx.abortedBy != nil {
			return false
		}
		mark, scope.rest = len(tx.writes), p.Records[i:]
		scope.replaying = p.Records[i].Replay && s.declaration.Type == api.Projection
		return true
	})
	if abortCause := tx.abortCause(); runner.IsOwnershipLost(abortCause) {
		return 0, abortCause
	} else if abortCause != nil && len(p.Records) > 1 {
		return 0, errors.Join(api.ErrConflict, abortCause)
	} else if abortCause != nil {
		return 0, abortCause
	}
	var handlerErr error
	if failure != nil {
		if handlerErr = failure; !failure.Located {
			return 0, handlerErr
		}
		tx.rollBack(mark)
	}

	commit := tx.commit()
	if len(commit.Records) == 0 && !changesSchedules(&commit) && len(scope.tables) == 0 {
		commit.Conditions = nil // Reads at one position need no check if nothing is written.
	}
	// A failure counts only if the handler read current data. So its conditions are
	// checked by a commit, even if there is no earlier record to commit.
	if failure != nil && n == 0 && len(commit.Conditions) == 0 {
		return 0, handlerErr
	}
	commit.Checkpoints = p.Checkpoints(n)
	result, err := s.client.commitHandled(p.CommitContext(), &commit)
	scope.cache.update(tx, result, err)
	*p.Memo() = commit.Conditions
	if err != nil {
		return 0, err
	}
	return n, handlerErr
}

// handleJob runs a job's handler and acknowledges it, in one transaction.
func (def *definition) handleJob(ctx context.Context, handlers *dispatcher[*Tx], job *runner.Job) error {
	if err := def.checkHasHandler(handlers, job); err != nil {
		return err
	}
	_, err := def.client.runWithRetries(ctx, func(tx *Tx) (api.Committed, error) {
		ctx, h := def.handlerContext(ctx, tx)
		h.record.Store(&job.Record)
		err := handlers.handleRecord(ctx, tx, &job.Record)
		if err != nil || tx.abortCause() != nil {
			return api.Committed{}, callbackError{&runner.HandlerError{Err: errors.Join(err, tx.abortCause()), Located: true}}
		}
		commit := tx.commit()
		if !changesSchedules(&commit) && (len(commit.Records) == 0 || len(commit.Conditions) == 0 && commit.IdempotencyKey == "") {
			job.Finish(commit.Records) // This commit cannot conflict, so it may be shared with other jobs.
			return api.Committed{}, nil
		}
		commit.Acks = []string{job.Receipt}
		return def.client.commitHandled(job.Commit, &commit)
	})
	return err
}

// checkHasHandler fails a job that has no handler here. A newer worker may have one, so the
// failure is transient, unless the job is left from an earlier version and Types excludes it.
func (def *definition) checkHasHandler(handlers *dispatcher[*Tx], job *runner.Job) error {
	if handlers.other != nil {
		return nil
	}
	var f encoded.Fields
	if job.Body.Parse(&f); handlers.byType[string(f.Type)] != nil {
		return nil
	}
	if f.Tombstone && string(f.Type) == api.ErasedType {
		return nil // Otherwise every erasure would leave a job that blocks its key for ever.
	}
	if len(def.cfg.Types) > 0 && !slices.Contains(def.cfg.Types, string(f.Type)) {
		return fmt.Errorf("no handler takes type %q, which the queue no longer reads", f.Type)
	}
	return Transient(fmt.Errorf("no handler takes type %q; run a worker that has one, or leave it out of Types in a higher Version", f.Type))
}
