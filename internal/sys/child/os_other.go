//go:build !linux

package child

import (
	"net"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

// ReservePort returns a port that was free a moment ago.
func ReservePort() (address string, release func(), err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	return l.Addr().String(), func() {}, l.Close()
}
