package replica

import (
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/transport"
)

// sendingLog is the Raft log, as Raft sees it. It lets followers sync a leader's
// entries while the leader does.
type sendingLog struct {
	*logstore.Store
	transport *transport.Transport
}

func (l sendingLog) StoreLogs(entries []*raft.Log) error {
	if logstore.IsOwnEntry(entries[0]) {
		l.transport.SendAhead(entries)
	}
	return l.Store.StoreLogs(entries)
}
