//go:build unix && !linux

package consume

import "golang.org/x/sys/unix"

// unreadBytes uses the file size, which macOS reports for either end of a pipe.
func unreadBytes(pipe int) (int, error) {
	var stat unix.Stat_t
	err := unix.Fstat(pipe, &stat)
	return int(stat.Size), err
}
