package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// Store is a database that keeps a projection's read models together with one
// checkpoint row for each partition. X is its transaction, which handlers get.
//
// Errors that say the database is down must be wrapped in [Transient].
type Store[X any] interface {
	// Claim is [Sink.Claim].
	Claim(ctx context.Context, c Claim) error
	// Apply begins a transaction and calls handle, once. If that succeeds, it moves
	// each returned lease's row from From to To, and commits. Otherwise it rolls
	// back and returns handle's error, wrapped or not. The rows are among p.Leases,
	// which it may lock first.
	//
	// A row with another epoch or generation is api.ErrFenced, and one that is not
	// at From api.ErrCheckpointMoved. A deadlock or a failure to serialise is
	// api.ErrConflict, which is no attempt; to tell whether a handler met one, look
	// in the Err of the [*HandlerError] that handle returned, and do not wrap that.
	Apply(ctx context.Context, p *Page, handle func(tx X) ([]api.Lease, error)) error
	// Reset runs the reset hook for a generation. It may be repeated.
	Reset(ctx context.Context, consumer api.ConsumerKey, history string, generation uint64) error
	// Stages reports whether Reset leaves the read models in sight, so that a rebuild
	// fills others. Switch shows those of a generation, unless it has, or there are none.
	Stages() bool
	Switch(ctx context.Context, consumer api.ConsumerKey, generation uint64) error
	// Identify returns a text that is the same for every user of this database, and for
	// no user of another.
	Identify(ctx context.Context) (string, error)
	// Rows returns the checkpoint rows. Those of a rebuild that is out of sight count
	// only if staged is set.
	Rows(ctx context.Context, consumer api.ConsumerKey, staged bool) (map[Partition]Row, error)
	// Count returns the number of read models, or nil if it has no way to count.
	Count(ctx context.Context) (*int64, error)
}

// Partition names one of a topic's.
type Partition struct {
	Topic  string
	Number int
}

// Handle gives records to their handlers, for as long as next allows. It returns
// how many succeeded.
type Handle[X any] func(ctx context.Context, tx X, records []Record, next func(i int) bool) (int, *HandlerError)

// StoreSink returns the sink that applies pages to a store, and then lets the
// cluster's checkpoints follow through commit.
func StoreSink[X any](key api.ConsumerKey, store Store[X], handle Handle[X], commit func(context.Context, *api.Commit) (api.Committed, error)) Sink {
	apply := func(ctx context.Context, p *Page) (int, error) {
		var n int
		var failure *HandlerError
		try := func(ctx context.Context, records []Record, next func(int) bool) error {
			return store.Apply(ctx, p, func(tx X) ([]api.Lease, error) {
				if n, failure = handle(ctx, tx, records, next); failure != nil {
					return nil, failure
				}
				return p.Checkpoints(n), nil
			})
		}
		err := try(ctx, p.Records, p.Next)
		var blame error
		// A failure took the records before it down too, so they are applied again.
		for err != nil && failure != nil && failure.Located && n > 0 && errors.Is(err, failure) {
			blame, failure = err, nil
			want := n
			again, cancel := p.begin() // The failure may be that the page's time ran out.
			if err = try(again, p.Records[:n], func(int) bool { return true }); err == nil && n < want {
				blame = nil
			}
			cancel()
		}
		if err != nil {
			return 0, err
		}
		if _, err := commit(p.CommitContext(), &api.Commit{Checkpoints: p.Checkpoints(n)}); err != nil {
			// The rows are ahead now, which the next claim puts right.
			return 0, api.ErrCheckpointMoved.Errorf("the store has the page, but the cluster does not know yet: %v", err)
		}
		return n, blame
	}
	doubts := make(chan struct{}, 1)
	return Sink{
		Apply: apply, Claim: store.Claim, Identify: store.Identify, Stages: store.Stages(), Doubts: doubts,
		Reset: func(ctx context.Context, history string, generation uint64) error {
			return store.Reset(ctx, key, history, generation)
		},
		Switch: func(ctx context.Context, generation uint64) error { return store.Switch(ctx, key, generation) },
		Holds: func(ctx context.Context, want *wire.Checkpoints) (bool, error) {
			rows, err := store.Rows(ctx, key, want.Staged)
			behind := slices.ContainsFunc(want.Rows, func(w wire.CheckpointRow) bool {
				row := rows[Partition{w.Topic, w.Partition}]
				return row.Position < w.Position || row.Revision < w.Revision || !slices.Contains(want.Histories, row.History)
			})
			if behind && err == nil {
				notify(doubts)
			}
			return !behind, err
		},
	}
}

// SinkBox is the underlying type of client.Sink. It lets another package of this
// module make one, with nothing for users to see:
//
//	client.Sink[*sql.Tx](runner.Box[*sql.Tx](store))
type SinkBox[X any] struct{ hidden any }

// Box wraps a [Store], one of package client's own sinks, or an error in place of one.
func Box[X any](sink any) SinkBox[X] { return SinkBox[X]{sink} }

// Unbox returns what was given to [Box].
func (o SinkBox[X]) Unbox() any { return o.hidden }
