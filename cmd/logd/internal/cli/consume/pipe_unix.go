//go:build unix

package consume

import (
	"context"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logd/logd/internal/rpc"
)

// waitUntilRead returns nil once a pipe's reader has read everything written to it. No
// system call waits for that, so it polls.
func waitUntilRead(ctx context.Context, pipe *os.File) error {
	conn, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	for tries := 0; ; tries++ {
		var unread int
		var closed bool
		var failure error
		err := conn.Control(func(fd uintptr) {
			// Check for a closed pipe before counting bytes. In the other order, a reader that
			// reads the rest and exits in between would seem to have left it unread.
			events := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
			_, _ = unix.Poll(events, 0) // If it was interrupted, the next iteration asks again.
			closed = events[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
			unread, failure = unreadBytes(int(fd))
		})
		switch {
		case err != nil:
			return err
		case failure != nil || unread == 0:
			return failure
		case closed:
			return &os.PathError{Op: "write", Path: pipe.Name(), Err: syscall.EPIPE}
		case !rpc.Sleep(ctx, rpc.Backoff(20*time.Microsecond, 50*time.Millisecond, tries)):
			return ctx.Err()
		}
	}
}
