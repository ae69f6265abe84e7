package replica

import (
	"fmt"

	"github.com/logd/logd/internal/sys/wait"
)

// convertFeatures is the feature version from which every member's release can read every
// kind of Raft log.
const convertFeatures = 2

// convertLog changes the Raft log to the configured kind, while the node runs. It waits
// until the cluster has adopted convertFeatures, because until then the operator may go
// back to the release that made the directory.
func (r *Replica) convertLog() {
	for pause := purgeInterval; r.dir.NeedsConversion() && wait.For(r.ctx, pause) == nil; {
		if r.cfg.AdoptedFeatures() < convertFeatures {
			continue
		}
		from := r.dir.Identity().RaftLog
		if err := r.tryConvertLog(); err == nil {
			r.cfg.Logger.Info("converted the Raft log", "from", from, "to", r.dir.Identity().RaftLog)
		} else if r.ctx.Err() == nil {
			r.cfg.Logger.Warn("could not convert the Raft log; trying again later", "error", err)
			pause = purgeRetryDelay
		}
	}
}

func (r *Replica) tryConvertLog() error {
	r.snapshots.mu.Lock() // Keeps out compactions, installs and purges.
	defer r.snapshots.mu.Unlock()
	if err := r.checkRoomForNewLog(); err != nil {
		return err
	}
	return r.dir.ConvertLog(r.ctx, r.cfg.OnStep)
}

func (r *Replica) checkRoomForNewLog() error {
	if need := r.dir.Log.BytesAfter(0) + r.cfg.MinFreeBytes/2; r.disk.lacks(need) {
		return fmt.Errorf("a new Raft log needs %d bytes free in %s", need, r.dir.Path)
	}
	return nil
}
