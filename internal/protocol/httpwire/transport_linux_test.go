package httpwire

import (
	"net"
	"syscall"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

func TestASilentConnectionIsProbedEveryTwoSeconds(t *testing.T) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	conn := testkit.Must(NewTransport(nil).DialContext(t.Context(), "tcp", listener.Addr().String()))
	defer conn.Close()
	testkit.Check(t, testkit.Must(conn.(*net.TCPConn).SyscallConn()).Control(func(fd uintptr) {
		for _, option := range []int{syscall.TCP_KEEPIDLE, syscall.TCP_KEEPINTVL} {
			if seconds, err := syscall.GetsockoptInt(int(fd), syscall.IPPROTO_TCP, option); seconds != 2 {
				t.Errorf("option %d is %d s: %v", option, seconds, err)
			}
		}
	}))
}
