package datadir

import (
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/store"
)

// RestartShare says that one part in so many of the reserve is left for the next start.
const RestartShare = 4

// reserve is the state of the file that sets space aside. The first write that finds the disk
// full shrinks it, unless that is a compaction. So the node can still start, and log and flush the
// deletions that free more space.
//
// A start must write too, and whatever filled the disk may take the freed space meanwhile. So no
// run of a node gives up all of the file that it found.
type reserve struct {
	mu sync.Mutex
	// untouchable is how much of the file this run keeps.
	untouchable int64
}

// KeepReserve grows the reserve to size bytes, of which a full disk leaves untouchable.
func (d *Dir) KeepReserve(size, untouchable int64) {
	d.reserve.mu.Lock()
	defer d.reserve.mu.Unlock()
	d.reserve.untouchable = untouchable
	held := d.reserveSize()
	if held >= size {
		return
	}
	f, err := d.fs.OpenReadWrite(d.join(reserveFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return
	}
	// If the file system cannot preallocate, the file is sparse: useless, but harmless.
	if store.IsDiskFull(f.Preallocate(0, size)) {
		size = held
	}
	_ = f.Close()
	_ = d.fs.Truncate(d.join(reserveFile), size)
}

func (d *Dir) releaseReserve() {
	d.reserve.mu.Lock()
	defer d.reserve.mu.Unlock()
	path := d.join(reserveFile)
	if d.reserveSize() > d.reserve.untouchable && d.fs.Truncate(path, d.reserve.untouchable) != nil {
		_ = d.fs.Remove(path) // A copy-on-write file system may lack the space to shorten it.
	}
}

func (d *Dir) reserveSize() int64 {
	info, err := d.fs.Stat(d.join(reserveFile))
	if err != nil {
		return 0
	}
	return info.Size()
}
