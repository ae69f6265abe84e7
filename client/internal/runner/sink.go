package runner

import (
	"context"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

// Sink is where an instance's pages go. Its functions are called from several
// goroutines at once, for different leases. Their context ends when the lease is
// lost.
type Sink struct {
	// Apply handles a page's first n records and commits them with
	// p.Checkpoints(n). It may stop short, after at least one record.
	//
	// A [*HandlerError] at a Located record is about record n. With any other error
	// nothing was committed, and what follows depends on it:
	//
	//   - api.ErrConflict: a smaller page is tried.
	//   - api.ErrFenced, api.ErrCheckpointMoved and their like: the records are
	//     polled again.
	//   - a [Transient] one is reported, and the page retried after the back-off.
	//   - any other: the page is halved until one record is to blame.
	Apply func(ctx context.Context, p *Page) (n int, err error)
	// Claim, if set, says that the sink keeps its own checkpoints. It is called
	// before a lease's first page, again whenever the two may differ, and now and
	// then for an idle lease, in case the sink was restored from a backup.
	Claim func(ctx context.Context, c Claim) error
	// Reset, if set, clears the sink for a new generation. It may be repeated.
	Reset func(ctx context.Context, history string, generation uint64) error

	// The rest is set if Claim is.

	// Identify, Stages and Switch are those of a [Store].
	Identify func(ctx context.Context) (string, error)
	Stages   bool
	Switch   func(ctx context.Context, generation uint64) error
	// Doubts tells an instance that the sink's checkpoints were found behind.
	Doubts chan struct{}
	// Holds reports whether the sink's checkpoints have reached the cluster's.
	Holds func(ctx context.Context, want *wire.Checkpoints) (bool, error)
}

// Claim asks a sink to take over the row of one partition.
type Claim struct {
	Consumer   api.ConsumerKey
	History    string
	Generation uint64
	Lease      api.Lease
	// Lineage lists the histories that History descends from.
	Lineage []wire.Ancestor
	// Align presents the row as it stands, zero if there is none, and returns what
	// it must hold from now on. The sink must call it, once it has made sure that no
	// earlier epoch can change the row, and store the answer before it returns.
	// It need not if the row already is what Lease says.
	Align func(ctx context.Context, row Row) (Row, error)
}

// Row is a checkpoint that a sink keeps.
type Row struct {
	History  string
	Revision uint64
	Position api.Position
}

// Record is a record with the facts of its delivery.
type Record struct {
	encoded.Record
	// History is the one that it was written in.
	History string
	// Lease is the token of the lease that it came under, if any.
	Lease string
	Epoch api.Epoch
	// Attempt starts at 1.
	Attempt int
	// Replay says that the consumer has been past it before, and owes it no emission.
	Replay bool
}

// Page is a run of one lane's records, in position order. It may have none, and
// only move checkpoints.
type Page struct {
	Consumer   api.ConsumerKey
	History    string
	Generation uint64
	Records    []Record
	// Leases each reach from their checkpoint to the end of the page.
	Leases []api.Lease
	// Follows has, in a lane whose leases also move apart, those that can hold the page's
	// keys. A sink that keeps checkpoints must find each at its From, or beyond.
	Follows []api.Lease

	lane *lane
	// conflicts is how many its lane had had in a row.
	conflicts int
	began     time.Time
	// handling is how long its handlers took.
	handling time.Duration
}

// Checkpoints returns the moves that commit the first n records. It is one cut
// through all the leases. The sink calls it as soon as the handlers are done.
func (p *Page) Checkpoints(n int) []api.Lease {
	if p.handling == 0 {
		p.handling = time.Since(p.began)
	}
	switch n {
	case len(p.Records):
		return p.Leases
	case 0:
		return cutAt(p.Leases, 0)
	}
	return cutAt(p.Leases, p.Records[n-1].Position)
}

func cutAt(leases []api.Lease, cut api.Position) []api.Lease {
	moves := make([]api.Lease, len(leases))
	for i, l := range leases {
		l.To = max(l.From, min(l.To, cut))
		moves[i] = l
	}
	return moves
}

// Next is called before record i is handled, and reports whether it should be.
// If not, the sink commits those before it.
func (p *Page) Next(i int) bool {
	return i == 0 || !p.lane.stopping.Load() && time.Since(p.began) < PageTime(p.lane.in.PageTimeout)
}

// PageTime returns how long a page takes new records. The last of them still has
// nearly all of the page's timeout, and so does not fail for the others' slowness.
func PageTime(timeout time.Duration) time.Duration { return min(maxPageTime, timeout/10) }

// CommitContext returns the context for the page's commit. It outlasts the
// handlers', so that work done before a timeout or a shutdown is kept.
func (p *Page) CommitContext() context.Context { return p.lane.in.commits }

// Memo returns a place in which the sink may keep something from one page of a
// lane to the next.
func (p *Page) Memo() *any { return &p.lane.memos[p.lane.index[p.Leases[0].Token]] }
