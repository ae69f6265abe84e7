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

// Flaky returns a second client of c's node or cluster, on a bad day. The first
// commit of each page and each job is dropped, so their handlers run again, and the
// first reply to every other write is lost, so the write is sent again. Consumers
// that are defined with it should end up with the same read models as ever.
func Flaky(t testing.TB, c *client.Client) *client.Client {
	f := &faults{steady: (*rpc.Conn)(c)}
	conn := (*rpc.Conn)(c).Through(func(b wire.Backend) wire.Backend { return flaky{b, f} })
	t.Cleanup(conn.Close)
	return (*client.Client)(conn)
}

// faults is shared by the ways into one cluster.
type faults struct {
	steady *rpc.Conn
	sent   sync.Map // the writes that have been, by their IDs
	writes atomic.Int64
	tried  sync.Map // the checkpoints and jobs that have been in a commit
	jobs   sync.Map // the job that each receipt stands for
}

type job struct {
	queue    api.ConsumerKey
	position api.Position
}

type flaky struct {
	wire.Backend
	*faults
}

func (f flaky) Call(ctx context.Context, req wire.Request) (any, error) {
	out, err := f.call(ctx, req)
	if reply, ok := out.(*wire.ReceiveReply); ok && err == nil {
		for _, d := range reply.Deliveries {
			f.jobs.Store(d.Receipt, job{req.In.(*wire.ReceiveRequest).ConsumerKey, d.Record.Position})
		}
	}
	return out, err
}

func (f flaky) call(ctx context.Context, req wire.Request) (any, error) {
	if req.Op.Retry != wire.RetryOnce {
		return f.Backend.Call(ctx, req)
	}
	if _, again := f.sent.LoadOrStore(req.ID.ID, nil); again {
		return f.Backend.Call(ctx, req)
	}
	if req.Op == wire.Commit.Op {
		if outcomes, err := f.drop(ctx, req.In.(*encoded.Batch)); outcomes != nil || err != nil {
			return outcomes, err
		}
	}
	out, err := f.Backend.Call(ctx, req)
	if f.writes.Add(1)%2 == 0 {
		return nil, api.ErrOutcomeUnknown.Errorf("logdtest lost the reply")
	}
	return out, err
}

// drop refuses a batch that holds a page's or a job's first commit, in a way that
// makes the handlers run again. It returns nothing for any other batch.
func (f flaky) drop(ctx context.Context, batch *encoded.Batch) (*encoded.Outcomes, error) {
	var fresh []any // the page, or the jobs
	var receipts []string
	note := func(thing any) bool {
		_, tried := f.tried.Load(thing)
		if !tried {
			fresh = append(fresh, thing)
		}
		return !tried
	}
	commits := 0
	err := batch.Each(func(c *encoded.ParsedCommit) error {
		if commits++; len(c.Checkpoints) > 0 {
			note(fmt.Sprint(c.Checkpoints[0].Token, starts(c.Checkpoints)))
		}
		for _, receipt := range c.Acks {
			if job, known := f.jobs.Load(receipt); known && note(job) {
				receipts = append(receipts, receipt)
			}
		}
		return nil
	})
	switch {
	case err != nil || len(fresh) == 0:
		return nil, err
	case commits > 1:
		// This makes the client send them in smaller batches, and in the end alone.
		return nil, api.ErrTooLarge.Errorf("logdtest drops one commit at a time")
	}
	refusal := api.ErrCheckpointMoved.Errorf("logdtest dropped the commit")
	if receipts != nil {
		// The jobs are lost as by a timeout, but come again at once and at no attempt's cost.
		refusal.Code, refusal.Receipts = api.ErrFenced, receipts
		nack := &wire.NackRequest{ConsumerKey: fresh[len(fresh)-1].(job).queue, Receipts: receipts, Unstarted: true}
		if _, err := wire.Nack.Call(ctx, f.steady, nack); err != nil {
			return nil, nil // The commit goes through, or meets the same trouble.
		}
	}
	for _, thing := range fresh {
		f.tried.Store(thing, nil)
	}
	return &encoded.Outcomes{Outcomes: []encoded.Outcome{{Error: refusal}}}, nil
}

func starts(leases []api.Lease) (from []api.Position) {
	for _, l := range leases {
		from = append(from, l.From)
	}
	return from
}
