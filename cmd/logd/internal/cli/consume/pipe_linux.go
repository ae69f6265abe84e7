package consume

import "golang.org/x/sys/unix"

func unreadBytes(pipe int) (int, error) {
	n, err := unix.IoctlGetUint32(pipe, unix.TIOCINQ) // It is FIONREAD by another name.
	return int(n), err
}
