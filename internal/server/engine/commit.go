package engine

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

func (c *call) commit(batch *encoded.Batch) (*encoded.Outcomes, error) {
	return c.commitWith(batch, command.CommitExtras{Events: c.Events, Offsets: c.Offsets, Produced: c.Produced})
}

func (c *call) commitWith(batch *encoded.Batch, extras command.CommitExtras) (*encoded.Outcomes, error) {
	summary, err := batch.Inspect()
	if err != nil {
		return nil, err
	}
	if summary.Wide || extras.Offsets || extras.Produced != nil {
		if err := c.requireFormat(c.ctx, 2); err != nil {
			return nil, err
		}
	}
	c.keepBehindClock()
	req := &command.Commit{Batch: c.stamped(*batch), Extras: extras, Compress: c.features() >= 2}
	if summary.HasKeys || extras.Produced != nil {
		req.Extras.KeyOwner = new(c.keyOwner())
	}
	if member, low := c.replica.LowDisk(); low {
		req.FullDisk = member
		if err := c.checkFullDisk(req); err != nil {
			return nil, err
		}
	}
	c.offsetAppends(summary.Appends)
	if summary.HasConditions {
		return c.writeConditional(req, summary.Commits == 1)
	}
	return write(c, fsm.Commit, req)
}

// checkFullDisk refuses a batch before its records take up space in the Raft log. It lets
// the batch through if a commit in it has no records, and so must still work, or if it
// may be the retry of one that has been applied.
func (c *call) checkFullDisk(req *command.Commit) error {
	_, err := query(c, func(v *fsm.View) (*wire.Empty, error) {
		needed := v.HasResult(c.requestID())
		_ = req.Each(func(commit *encoded.ParsedCommit) error {
			_, replay := v.IdempotencyResult(c.keyOwner(), string(commit.IdempotencyKey))
			needed = needed || replay || !commit.StoresRecords()
			return nil
		})
		if !needed {
			return nil, fsm.DiskFull(req.FullDisk)
		}
		return nil, nil
	})
	return err
}

// rootOwner owns the idempotency keys of root tokens. It is not a valid name, because a
// token that the cluster creates may be named "root" too.
const rootOwner = "(root)"

// keyOwner returns the name of the caller's token, so that a token which is replaced under
// the same name keeps its idempotency keys. Callers without a token share the empty name.
func (c *call) keyOwner() string {
	switch {
	case c.Caller == nil:
		return ""
	case c.Caller.Created.IsZero(): // Only a root token has no creation time.
		return rootOwner
	}
	return c.Caller.Name
}

func (c *call) getReceipt(req *wire.ReceiptRequest) (*api.Committed, error) {
	if err := check(required("key", req.Key != ""), validate.Text("key", req.Key, api.MaxIdempotencyKeyBytes)); err != nil {
		return nil, err
	}
	return query(c, func(v *fsm.View) (*api.Committed, error) {
		committed, ok := v.IdempotencyResult(c.keyOwner(), req.Key)
		if !ok {
			return nil, api.ErrKeyNotFound.Errorf("no commit of this caller in the last %.0f hours had idempotency key %q", api.IdempotencyWindow.Hours(), req.Key)
		}
		return &committed, nil
	})
}
