package replica

import (
	"math"
	"os"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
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

// LowDisk names a member whose disk is under its floor, if there is one. Callers
// should then refuse what would add data, and go on with what removes it.
func (r *Replica) LowDisk() (member string, low bool) {
	if r.disk.low.Load() {
		return r.storage.identity().Name, true
	}
	if name := r.disk.lowElsewhere.Load(); name != nil && *name != "" {
		return *name, true
	}
	return "", false
}

// diskSize returns the size of the disk, or a large one if it is unknown.
func (r *Replica) diskSize() int64 {
	usage, err := r.cfg.Store.FS.GetDiskUsage(r.storage.path)
	if err != nil || usage.TotalBytes == 0 {
		return math.MaxInt64
	}
	return int64(min(usage.TotalBytes, math.MaxInt64))
}

// noteWritten looks at the disk again when enough was written to matter, since
// a small one can fill between two ticks.
func (r *Replica) noteWritten(size int) {
	if r.disk.unchecked.Add(int64(size)) > r.cfg.MinFreeBytes/16 {
		r.checkDisk()
	}
}

func (r *Replica) checkDisk() {
	r.disk.unchecked.Store(0)
	usage, err := r.cfg.Store.FS.GetDiskUsage(r.storage.path)
	if err != nil || usage.TotalBytes == 0 {
		return
	}
	free := int64(min(usage.AvailBytes, math.MaxInt64))
	r.disk.free.Store(free)
	r.disk.total.Store(int64(min(usage.TotalBytes, math.MaxInt64)))

	floor := r.cfg.MinFreeBytes
	if r.disk.low.Load() {
		floor += floor / 8 // So that it does not flap.
	}
	switch low := free < floor; {
	case low == r.disk.low.Swap(low):
	case low:
		r.cfg.Logger.Warn("the disk is nearly full, so appends are refused; delete records or add space",
			"dir", r.storage.path, "free_bytes", free, "floor_bytes", r.cfg.MinFreeBytes)
	default:
		r.cfg.Logger.Info("the disk has room again", "dir", r.storage.path, "free_bytes", free)
	}
}

// keepReserve sets space aside while there is plenty. The first write that
// finds the disk full deletes it, unless that is a compaction. So the node can
// still start, and log and flush the deletions that free more.
func (r *Replica) keepReserve() {
	size := r.cfg.ReserveBytes
	if size <= 0 || r.disk.free.Load() < r.cfg.MinFreeBytes+2*size {
		return
	}
	path := r.storage.join(reserveFile)
	if info, err := os.Stat(path); err == nil && info.Size() == size {
		return
	}
	// Where the file system cannot allocate ahead, the file is sparse and useless,
	// but harmless.
	if f, err := vfs.Default.Create(path, vfs.WriteCategoryUnspecified); err == nil {
		_ = f.Preallocate(0, size)
		_ = f.Close()
		_ = os.Truncate(path, size)
	}
}
