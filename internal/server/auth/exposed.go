package auth

import (
	"fmt"
	"net"
)

// Exposed reports whether another machine could reach a listener on address.
func Exposed(address string) (bool, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return false, fmt.Errorf("%q is not a host and a port, like 127.0.0.1:7400", address)
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	return err == nil && !resolved.IP.IsLoopback(), err
}
