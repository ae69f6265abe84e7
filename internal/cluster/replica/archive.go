package replica

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/sys/wait"
)

// archiveWait is how long a purge waits for the archive to take the entries that it would erase.
const archiveWait = 15 * time.Second

// AppliedEntry returns the term and data of an entry that this node has applied, unless its log
// has dropped it. Raft's own entries have no data. Do not change the data.
func (r *Replica) AppliedEntry(index uint64) (term uint64, data []byte, held bool) {
	log, err := r.dir.Log.Read(index) // It reports its own failures.
	if log.Type != raft.LogCommand {
		log.Data = nil
	}
	return log.Term, log.Data, err == nil
}

// LogBytesAfter returns the size of the entries after an index.
func (r *Replica) LogBytesAfter(index uint64) int64 { return r.dir.Log.BytesAfter(index) }

// OpenBase returns a checkpoint to which the later entries can be applied. A backup will not do,
// because it may lack the request results. Close the checkpoint before the Replica.
func (r *Replica) OpenBase(ctx context.Context) (*snapshot.Checkpoint, error) {
	checkpoint, err := r.checkpoint(ctx, false)
	if err != nil {
		return nil, err
	}
	if err := r.WaitApplied(ctx, checkpoint.Applied.Index); err != nil {
		_ = checkpoint.Close()
		return nil, err
	}
	return checkpoint, nil
}

// firstUnarchived returns the first entry that the archive needs from this node's log. It needs
// none once the log has dropped one of them, since only a new base can close that gap.
func (r *Replica) firstUnarchived() uint64 {
	if r.cfg.Archived == nil {
		return math.MaxUint64
	}
	through := r.cfg.Archived()
	if first, _ := r.dir.Log.Bounds(); through == 0 || first > through+1 {
		return math.MaxUint64
	}
	return through + 1
}

// keptForArchive is firstUnarchived, but gives up before the log could fill the disk and stop writes.
func (r *Replica) keptForArchive() uint64 {
	first := r.firstUnarchived()
	if r.dir.Log.BytesAfter(first-1) > r.cfg.MaxLogBytes || r.disk.lacks(2*r.cfg.MinFreeBytes) {
		return math.MaxUint64
	}
	return first
}

// awaitArchived waits a little for the archive to have the entries through an index.
func (r *Replica) awaitArchived(ctx context.Context, index uint64) error {
	ctx, cancel := context.WithTimeout(ctx, archiveWait)
	defer cancel()
	for r.firstUnarchived() <= index {
		if wait.For(ctx, checkInterval) != nil {
			return fmt.Errorf("the Raft log must keep entry %d until it is archived; see `logd archive status`", index)
		}
	}
	return nil
}
