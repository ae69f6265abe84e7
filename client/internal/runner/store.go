package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// Store is a database that keeps a projection's read models together with one checkpoint
// row for each partition. X is its transaction, which handlers get. It must wrap errors
// that mean the database is down in [Transient].
type Store[X any] interface {
	Database
	// Apply begins a transaction and calls handle once. If that succeeds, it moves each
	// returned lease's row from From to To, and commits. Otherwise it rolls back and returns
	// handle's error, which it may wrap. The returned leases are among p.Leases, whose rows
	// it may lock first.
	//
	// A row with another epoch or generation gives api.ErrFenced, and a row that is not at
	// From gives api.ErrCheckpointMoved. A deadlock or a serialisation failure gives
	// api.ErrConflict, which does not count as an attempt. If a handler met it, it is in the
	// Err of the [*HandlerError] from handle, and the conflict must not wrap that error.
	Apply(ctx context.Context, p *Page, handle func(tx X) ([]api.Lease, error)) error
}

// Database is the part of a [Store] that does not depend on its transaction type.
type Database interface {
	// Claim takes over a partition's row. It is called before a lease's first page, whenever
	// the row may differ from the cluster's checkpoint, and periodically for an idle lease,
	// in case the database was restored from a backup.
	Claim(ctx context.Context, c Claim) error
	// Reset runs the reset hook for a generation. It may be called repeatedly.
	Reset(ctx context.Context, consumer api.ConsumerKey, history string, generation uint64) error
	// Stages reports whether a rebuild fills hidden read models, and leaves the visible ones alone.
	Stages() bool
	// Switch makes a generation's hidden read models visible, if it has any.
	Switch(ctx context.Context, consumer api.ConsumerKey, generation uint64) error
	// Identify returns an ID that is unique to this database.
	Identify(ctx context.Context) (string, error)
	// Rows returns the checkpoint rows. It includes those of a hidden rebuild only if staged is set.
	Rows(ctx context.Context, consumer api.ConsumerKey, staged bool) (map[Partition]Row, error)
	// Count returns the number of read models, or nil if it cannot count them.
	Count(ctx context.Context) (*int64, error)
}

// Claim asks a database to take over the checkpoint row of one partition.
type Claim struct {
	Consumer   api.ConsumerKey
	History    string
	Generation uint64
	Lease      api.Lease
	// Lineage lists the histories that History descends from.
	Lineage []wire.Ancestor
	// Align sends the current row, or the zero Row if there is none, to the cluster, and returns
	// what the row must hold. The database first makes sure that no earlier epoch can change
	// the row, then calls Align, then stores the answer. It may skip the call if the row
	// already matches Lease.
	Align func(ctx context.Context, row Row) (Row, error)
}

// Row is a checkpoint that a database keeps.
type Row struct {
	History  string
	Revision uint64
	Position api.Position
}

// Partition identifies one partition of a topic.
type Partition struct {
	Topic  string
	Number int
}

// Handle gives records to their handlers, asking next before each one. It returns how many
// succeeded.
type Handle[X any] func(ctx context.Context, tx X, records []Record, next func(i int) bool) (int, *HandlerError)

// StoreSink returns a sink that applies each page to a store, and then calls commit to move
// the cluster's checkpoints.
func StoreSink[X any](key api.ConsumerKey, store Store[X], handle Handle[X], commit func(context.Context, *api.Commit) (api.Committed, error)) Sink {
	apply := func(ctx context.Context, p *Page) (int, error) {
		var n int
		var failure *HandlerError
		transact := func(ctx context.Context, records []Record, next func(int) bool) error {
			return store.Apply(ctx, p, func(tx X) ([]api.Lease, error) {
				if n, failure = handle(ctx, tx, records, next); failure != nil {
					return nil, failure
				}
				return p.Checkpoints(n), nil
			})
		}
		err := transact(ctx, p.Records, p.Next)
		var recordErr error
		// The rollback also undid the records before the failed one, so apply those again.
		for err != nil && failure != nil && failure.Located && n > 0 && errors.Is(err, failure) {
			recordErr, failure = err, nil
			failedAt := n
			retryCtx, cancel := p.begin() // The failure may have been the page's timeout.
			if err = transact(retryCtx, p.Records[:n], func(int) bool { return true }); err == nil && n < failedAt {
				recordErr = nil
			}
			cancel()
		}
		if err != nil {
			return 0, err
		}
		if _, err := commit(p.CommitContext(), &api.Commit{Checkpoints: p.Checkpoints(n)}); err != nil {
			// The rows are ahead of the cluster. The next claim aligns them.
			return 0, api.ErrCheckpointMoved.Errorf("the store has the page, but the cluster does not know yet: %v", err)
		}
		return n, recordErr
	}
	foundBehind := newSignal()
	return Sink{
		Apply: apply, db: store, foundBehind: foundBehind,
		Reset: func(ctx context.Context, history string, generation uint64) error {
			return store.Reset(ctx, key, history, generation)
		},
		Holds: func(ctx context.Context, want *wire.Checkpoints) (bool, error) {
			rows, err := store.Rows(ctx, key, want.Staged)
			behind := slices.ContainsFunc(want.Rows, func(w wire.CheckpointRow) bool {
				row := rows[Partition{w.Topic, w.Partition}]
				return row.Position < w.Position || row.Revision < w.Revision || !slices.Contains(want.Histories, row.History)
			})
			if behind && err == nil {
				notify(foundBehind)
			}
			return !behind, err
		},
	}
}
