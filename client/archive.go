package client

import (
	"context"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// ArchiveStatus says what the cluster's archive can restore, and how far it is behind. It needs
// the monitor right, and no quorum.
func (c *Client) ArchiveStatus(ctx context.Context) (api.ArchiveStatus, error) {
	return value(wire.GetArchive.Call(ctx, c.conn(), &wire.Empty{}))
}

// SyncArchive returns once the archive can restore every commit that was made before the call.
// After wait, which defaults to a minute and is at most [api.MaxArchiveWait], the error is
// api.ErrWaitTimeout and gives the cause. It needs the admin right.
func (c *Client) SyncArchive(ctx context.Context, wait time.Duration) (api.ArchiveStatus, error) {
	return value(wire.SyncArchive.Call(ctx, c.conn(), &wire.SyncArchiveRequest{Wait: wait}))
}
