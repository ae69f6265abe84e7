package replica

import (
	"sync/atomic"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/store"
)

// disk is what this node knows about free space.
type disk struct {
	free, total atomic.Int64
	low         atomic.Bool
	// unchecked counts the bytes applied since free was read.
	unchecked atomic.Int64
	// lowElsewhere names another member that is low, or is empty.
	lowElsewhere atomic.Pointer[string]
}

// LowDisk names a member with less than its MinFreeBytes free, if there is one. Callers
// should then refuse writes that add data, and allow those that remove it.
func (r *Replica) LowDisk() (member string, low bool) {
	if r.disk.low.Load() {
		return r.dir.Identity().Name, true
	}
	if name := r.disk.lowElsewhere.Load(); name != nil && *name != "" {
		return *name, true
	}
	return "", false
}

// countWritten checks the free space again after enough bytes, because a small disk can
// fill between two periodic checks.
func (r *Replica) countWritten(size int) {
	if r.disk.unchecked.Add(int64(size)) > r.cfg.MinFreeBytes/16 {
		r.checkDisk()
	}
}

func (r *Replica) checkDisk() {
	r.disk.unchecked.Store(0)
	free, total, known := store.DiskSpace(r.cfg.Store.FS, r.dir.Path)
	if !known {
		return
	}
	r.disk.free.Store(free)
	r.disk.total.Store(total)

	floor := r.cfg.MinFreeBytes
	if r.disk.low.Load() {
		floor += floor / 8 // Hysteresis, so that the state does not flap.
	}
	switch low := free < floor; {
	case low == r.disk.low.Swap(low):
	case low:
		r.cfg.Logger.Warn("the disk is nearly full, so appends are refused; delete records or add space",
			"dir", r.dir.Path, "free_bytes", free, "floor_bytes", r.cfg.MinFreeBytes)
	default:
		r.cfg.Logger.Info("the disk has room again", "dir", r.dir.Path, "free_bytes", free)
	}
}

// keepReserve sets space aside while there is plenty. The part for a restart comes back sooner,
// but not out of the space that the reserve has just given up.
func (r *Replica) keepReserve() {
	size, forRestart := r.cfg.ReserveBytes, r.cfg.ReserveBytes/datadir.RestartShare
	switch free := r.disk.free.Load(); {
	case size <= 0:
	case free >= r.cfg.MinFreeBytes+2*size:
		r.dir.KeepReserve(size, forRestart)
	case free >= size+forRestart:
		r.dir.KeepReserve(forRestart, forRestart)
	}
}

// lacks reports whether the disk is known to have less than size bytes free.
func (d *disk) lacks(size int64) bool { return d.total.Load() > 0 && d.free.Load() < size }
