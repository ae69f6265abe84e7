package store

import (
	"errors"
	"math"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// DiskSpace returns the free and the total bytes of the disk that holds path. If the file
// system does not say, known is false and both are [math.MaxInt64].
func DiskSpace(fs vfs.FS, path string) (free, total int64, known bool) {
	usage, err := fs.GetDiskUsage(path)
	if err != nil || usage.TotalBytes == 0 {
		return math.MaxInt64, math.MaxInt64, false
	}
	return int64(min(usage.AvailBytes, math.MaxInt64)), int64(min(usage.TotalBytes, math.MaxInt64)), true
}

// IsDiskFull reports whether err is for lack of space. It also checks the text, because
// neither bbolt nor Pebble wraps every error.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || err != nil && strings.HasSuffix(err.Error(), syscall.ENOSPC.Error())
}

// SyncDir makes a directory's list of files durable.
func SyncDir(fs vfs.FS, dir string) error {
	d, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
