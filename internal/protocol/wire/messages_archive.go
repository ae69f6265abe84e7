package wire

import (
	"time"

	"github.com/logd/logd/api"
)

// The archive.
var (
	GetArchive  = op[Empty, api.ArchiveStatus]("get-archive", "GET", "/v1/archive", RightMonitor, RetryRead, "Say what the archive can restore")
	SyncArchive = op[SyncArchiveRequest, api.ArchiveStatus]("sync-archive", "POST", "/v1/archive/sync", RightAdmin, RetryFreely, "Wait until all that is committed is archived")
)

// SyncArchiveRequest says how long to wait.
type SyncArchiveRequest struct {
	// Wait is when to fail with [api.ErrWaitTimeout]. The default is 1m, and the limit is 1h.
	Wait time.Duration `json:"wait,omitzero"`
}
