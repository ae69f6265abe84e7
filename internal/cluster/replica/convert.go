package replica

import (
	"fmt"

	"github.com/logd/logd/internal/sys/wait"
)

// convertFeatures is the feature version from which every member's release can read every
// kind of Raft log.
const convertFeatures = 2

// upgradeDirectory raises the directory's format, and changes the Raft log to the configured
// kind, while the node runs. It waits until the cluster has adopted convertFeatures, because
// until then the operator may go back to the release that made the directory.
func (r *Replica) upgradeDirectory() {
	for pause, running := purgeInterval, true; running; {
		running = wait.For(r.ctx, pause) == nil // A short run must raise the format too.
		if r.cfg.AdoptedFeatures() < convertFeatures {
			continue
		}
		err := r.dir.RaiseFormat()
		if err == nil && running && r.dir.NeedsConversion() {
			err = r.convertLog()
		}
		if err == nil || r.ctx.Err() != nil {
			return
		}
		r.cfg.Logger.Warn("could not upgrade the data directory; trying again later", "error", err)
		pause = purgeRetryDelay
	}
}

func (r *Replica) convertLog() error {
	r.snapshots.mu.Lock() // Keeps out compactions, installs and purges.
	defer r.snapshots.mu.Unlock()
	from := r.dir.Identity().RaftLog
	err := r.checkRoomForNewLog()
	if err == nil {
		err = r.dir.ConvertLog(r.ctx, r.cfg.OnStep)
	}
	if err == nil {
		r.cfg.Logger.Info("converted the Raft log", "from", from, "to", r.dir.Identity().RaftLog)
	}
	return err
}

func (r *Replica) checkRoomForNewLog() error {
	if need := r.dir.Log.BytesAfter(0) + r.cfg.MinFreeBytes/2; r.disk.lacks(need) {
		return fmt.Errorf("a new Raft log needs %d bytes free in %s", need, r.dir.Path)
	}
	return nil
}
