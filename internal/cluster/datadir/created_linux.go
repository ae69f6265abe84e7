package datadir

import "golang.org/x/sys/unix"

// creationTime returns when a file was created, in Unix nanoseconds, or 0. No system call
// can set that time, so a copy always has a new one.
func creationTime(path string) int64 {
	var info unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &info) != nil || info.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return info.Btime.Sec*1e9 + int64(info.Btime.Nsec)
}
