package logdtest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/link"
	"github.com/logd/logd/internal/wire"
)

// Flaky returns a second client of c's node or cluster, on a bad day. The first
// commit of each page and each job is dropped, so their handlers run again, and the
// first reply to every other write is lost, so the write is sent again. Consumers
// that are defined with it should end up with the same read models as ever.
func Flaky(t testing.TB, c *client.Client) *client.Client {
	f := new(faults)
	conn := (*link.Conn)(c).Through(func(b wire.Backend) wire.Backend { return flaky{b, f} })
	t.Cleanup(conn.Close)
	return (*client.Client)(conn)
}

// faults is shared by the ways into one cluster.
type faults struct {
	sent   sync.Map // the writes that have been, by their IDs
	writes atomic.Int64
	tried  sync.Map // the checkpoints and receipts that have been in a commit
}

type flaky struct {
	wire.Backend
	*faults
}

func (f flaky) Call(ctx context.Context, req wire.Request) (any, error) {
	if req.Op.Retry != wire.RetryOnce {
		return f.Backend.Call(ctx, req)
	}
	if _, again := f.sent.LoadOrStore(req.Once.ID, nil); again {
		return f.Backend.Call(ctx, req)
	}
	if req.Op == wire.Commit.Op {
		if outcomes, err := f.drop(req.In.(*wire.Batch)); outcomes != nil || err != nil {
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
func (f *faults) drop(batch *wire.Batch) (*wire.Outcomes, error) {
	var fresh []string
	var refusal *api.Error
	commits := 0
	err := batch.Each(func(c *wire.ParsedCommit) error {
		commits++
		var name string
		var code api.Code
		if len(c.Checkpoints) > 0 {
			name, code = fmt.Sprint(c.Checkpoints[0].Token, starts(c.Checkpoints)), api.ErrCheckpointMoved
		} else if len(c.Acks) > 0 {
			name, code = c.Acks[0], api.ErrConflict
		}
		if _, tried := f.tried.Load(name); name != "" && !tried {
			fresh, refusal = append(fresh, name), code.Errorf("logdtest dropped the commit")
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
	f.tried.Store(fresh[0], nil)
	return &wire.Outcomes{Outcomes: []wire.Outcome{{Error: refusal}}}, nil
}

func starts(leases []api.Lease) (from []api.Position) {
	for _, l := range leases {
		from = append(from, l.From)
	}
	return from
}
