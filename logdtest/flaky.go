package logdtest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Flaky returns a second client of c's node or cluster, which injects failures. It drops
// the first commit of each page and each job, so that their handlers run again. It loses
// the first reply to every second write, so that the write is sent again.
//
// Consumers that are defined with it should end up with the same read models as usual. Use
// it to find effects that escape the transaction and cannot be repeated.
func Flaky(t testing.TB, c *client.Client) *client.Client {
	f := &flakyState{reliable: (*rpc.Conn)(c)}
	conn := f.reliable.Through(func(b wire.Backend) wire.Backend { return flakyNode{b, f} })
	t.Cleanup(conn.Close)
	return (*client.Client)(conn)
}

// flakyState is shared by the nodes of one flaky client.
type flakyState struct {
	reliable *rpc.Conn
	sent     sync.Map // the request IDs of the writes that have been sent
	writes   atomic.Int64
	tried    sync.Map // the checkpoints and jobs that have been in a commit
	jobs     sync.Map // the job that each receipt stands for
}

type job struct {
	queue    api.ConsumerKey
	position api.Position
}

type flakyNode struct {
	wire.Backend
	*flakyState
}

func (f flakyNode) Call(ctx context.Context, req wire.Request) (any, error) {
	out, err := f.call(ctx, req)
	if reply, ok := out.(*wire.ReceiveReply); ok && err == nil {
		for _, d := range reply.Deliveries {
			f.jobs.Store(d.Receipt, job{req.In.(*wire.ReceiveRequest).ConsumerKey, d.Record.Position})
		}
	}
	return out, err
}

func (f flakyNode) call(ctx context.Context, req wire.Request) (any, error) {
	if req.Op.Retry != wire.RetryOnce {
		return f.Backend.Call(ctx, req)
	}
	if _, again := f.sent.LoadOrStore(req.ID.ID, nil); again {
		return f.Backend.Call(ctx, req)
	}
	if req.Op == wire.Commit.Op {
		if outcomes, err := f.dropFirstCommit(ctx, req.In.(*encoded.Batch)); outcomes != nil || err != nil {
			return outcomes, err
		}
	}
	out, err := f.Backend.Call(ctx, req)
	if f.writes.Add(1)%2 == 0 {
		return nil, api.ErrOutcomeUnknown.Errorf("logdtest lost the reply")
	}
	return out, err
}

// dropFirstCommit refuses a batch that holds a page's or a job's first commit, in a way
// that makes the handlers run again. It returns nil for any other batch.
func (f flakyNode) dropFirstCommit(ctx context.Context, batch *encoded.Batch) (*encoded.Outcomes, error) {
	var untried []any // the page, or the jobs
	var receipts []string
	isUntried := func(item any) bool {
		_, tried := f.tried.Load(item)
		if !tried {
			untried = append(untried, item)
		}
		return !tried
	}
	commits := 0
	err := batch.Each(func(c *encoded.ParsedCommit) error {
		if commits++; len(c.Checkpoints) > 0 {
			isUntried(fmt.Sprint(c.Checkpoints[0].Token, leaseStarts(c.Checkpoints)))
		}
		for _, receipt := range c.Acks {
			if job, known := f.jobs.Load(receipt); known && isUntried(job) {
				receipts = append(receipts, receipt)
			}
		}
		return nil
	})
	switch {
	case err != nil || len(untried) == 0:
		return nil, err
	case commits > 1:
		// This makes the client send them in smaller batches, and in the end alone.
		return nil, api.ErrTooLarge.Errorf("logdtest drops one commit at a time")
	}
	// A job that is returned can be committed again before this call ends.
	for _, item := range untried {
		f.tried.Store(item, nil)
	}
	refusal := api.ErrCheckpointMoved.Errorf("logdtest dropped the commit")
	if receipts != nil {
		// Return the jobs to the queue, to be delivered again at once without using up an attempt.
		refusal.Code, refusal.Receipts = api.ErrFenced, receipts
		nack := &wire.NackRequest{ConsumerKey: untried[len(untried)-1].(job).queue, Receipts: receipts, Unstarted: true}
		if _, err := wire.Nack.Call(ctx, f.reliable, nack); err != nil {
			return nil, nil // Let the commit through. It will probably meet the same error.
		}
	}
	return &encoded.Outcomes{Outcomes: []encoded.Outcome{{Error: refusal}}}, nil
}

func leaseStarts(leases []api.Lease) (from []api.Position) {
	for _, l := range leases {
		from = append(from, l.From)
	}
	return from
}
