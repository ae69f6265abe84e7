package client

import (
	"context"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// EraseOptions are the options of [Client.Erase].
type EraseOptions struct {
	// DryRun only counts what would be erased.
	DryRun bool
	// Wait, if not 0, is how long to wait until no file of any member holds the records, at most
	// [api.MaxErasureWait]. If that takes longer, or a member cannot be reached, the error is
	// api.ErrWaitTimeout and names the member. The key is erased all the same.
	Wait time.Duration
}

// Erase removes every record of a key from a topic, with its dead letters, schedules and
// snapshots. Once it returns, no read and no new backup gives them back. It leaves a tombstone,
// which [OnErase] handles, and keeps the records that are appended after that. It needs the admin
// right.
func (c *Client) Erase(ctx context.Context, topic, key string, opts EraseOptions) (api.Erasure, error) {
	req := wire.EraseRequest{Topic: topic, DryRun: opts.DryRun, Wait: opts.Wait}
	req.SetKey(key)
	return value(wire.Erase.Call(ctx, c.conn(), &req))
}

// OnErase handles the tombstones that [Client.Erase] leaves. It should delete whatever the
// consumer has derived from the message's key. A consumer with Types must list [api.ErasedType].
// A queue without this handler acknowledges them.
func OnErase[X any](handle func(ctx context.Context, tx X, m Message) error) Handler[X] {
	h := OnRecord(handle)
	h.recordType, h.typed = api.ErasedType, true
	return h
}
