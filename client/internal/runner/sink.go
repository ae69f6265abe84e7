package runner

import (
	"context"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

// Sink applies an instance's pages. Its functions are called from several goroutines at
// once, for different leases. Their context ends when the lease is lost.
type Sink struct {
	// Apply handles a page's first n records and commits them with p.Checkpoints(n). It
	// may stop early, after at least one record.
	//
	// A Located [*HandlerError] says that record n failed. Any other error says that
	// nothing was committed, and decides what happens next:
	//
	//   - api.ErrConflict: the page runs again, and then smaller ones do.
	//   - One for which [IsOwnershipLost] is true: the records are polled again.
	//   - A [Transient] one: it is reported, and the page is retried after the back-off.
	//   - Any other: the page is halved until a single record fails.
	Apply func(ctx context.Context, p *Page) (n int, err error)
	// Reset, if set, clears the sink for a new generation. It may be called repeatedly.
	Reset func(ctx context.Context, history string, generation uint64) error

	// [StoreSink] sets the rest.

	// Holds reports whether the database's checkpoints have reached the cluster's.
	Holds func(ctx context.Context, want *wire.Checkpoints) (bool, error)
	db    Database
	// foundBehind tells the instance that Holds found the database behind.
	foundBehind chan struct{}
}

// Record is a record with the details of its delivery.
type Record struct {
	encoded.Record
	// History is the ID of the history that it was written in.
	History string
	// Lease is the token of the lease that it was delivered under, if any.
	Lease string
	Epoch api.Epoch
	// Attempt starts at 1.
	Attempt int
	// Replay says that the consumer has passed this record before, and must not emit for it again.
	Replay bool
}

// Page is a sequence of one lane's records, in position order. A page without records only
// moves checkpoints.
type Page struct {
	Consumer   api.ConsumerKey
	History    string
	Generation uint64
	Records    []Record
	// Each of Leases reaches from its checkpoint to the end of the page.
	Leases []api.Lease
	// Follows is set in a lane that can be split. It lists the leases that may have had earlier
	// records of the page's keys. A [Store] must check that each one's row has reached its From.
	Follows []api.Lease

	lane *lane
	// conflicts is the lane's count of consecutive conflicts when the page was made.
	conflicts   int
	began       time.Time
	handlerTime time.Duration
}

// begin starts the page's clock, and returns the context for its handlers.
func (p *Page) begin() (context.Context, context.CancelFunc) {
	p.began = time.Now()
	p.lane.in.mu.Lock()
	defer p.lane.in.mu.Unlock()
	p.lane.pageStarts[p] = p.began
	return context.WithTimeout(p.lane.ctx, p.lane.in.PageTimeout)
}

func (p *Page) end() {
	p.lane.in.mu.Lock()
	defer p.lane.in.mu.Unlock()
	delete(p.lane.pageStarts, p)
}

// Checkpoints returns the moves that commit the first n records: every lease, cut at the
// same position. The sink must call it as soon as the handlers are done, since it also
// measures their time.
func (p *Page) Checkpoints(n int) []api.Lease {
	if p.handlerTime == 0 {
		p.handlerTime = time.Since(p.began)
	}
	switch n {
	case len(p.Records):
		return p.Leases
	case 0:
		return cutAt(p.Leases, 0)
	}
	return cutAt(p.Leases, p.Records[n-1].Position)
}

// cutAt returns a copy of leases in which none advances beyond cut.
func cutAt(leases []api.Lease, cut api.Position) []api.Lease {
	moves := make([]api.Lease, len(leases))
	for i, l := range leases {
		l.To = max(l.From, min(l.To, cut))
		moves[i] = l
	}
	return moves
}

// Next reports whether the sink should go on to record i. If not, it commits the records
// before that one.
func (p *Page) Next(i int) bool {
	return i == 0 || !p.lane.stopping.Load() && time.Since(p.began) < PageTime(p.lane.in.PageTimeout)
}

// Stop ends the page at its next record, and makes the lane drop its queue and poll again.
// Any goroutine may call it while the page is being applied.
func (p *Page) Stop() { p.lane.stop() }

// PageTime returns how long a page takes new records. That leaves its last record nearly
// the whole timeout, so no record fails because those before it were slow.
func PageTime(timeout time.Duration) time.Duration { return min(maxPageTime, timeout/10) }

// CommitContext returns the context for the page's commit. It outlasts the
// handlers' context, so that work done before a timeout or a shutdown is kept.
func (p *Page) CommitContext() context.Context { return p.lane.in.commits }

// Memo returns a variable in which the sink can keep a value for the lane's next page.
func (p *Page) Memo() *any { return &p.lane.memos[p.lane.index[p.Leases[0].Token]] }

// SinkBox is the underlying type of client.Sink. It lets other packages of this module
// make a sink whose contents users cannot see:
//
//	client.Sink[*sql.Tx](runner.Box[*sql.Tx](store))
type SinkBox[X any] struct{ sink any }

// Box wraps a [Store], one of package client's own sinks, or the error that kept a sink
// from being made.
func Box[X any](sink any) SinkBox[X] { return SinkBox[X]{sink} }

// Unbox returns what was given to [Box].
func (b SinkBox[X]) Unbox() any { return b.sink }
