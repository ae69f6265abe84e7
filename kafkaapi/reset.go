package kafkaapi

import (
	"crypto/tls"
	"net"
)

// If a connection ends in an orderly way before any answer but that to ApiVersions, franz-go concludes
// that it lacks TLS or SASL, and fails its records. After a reset it tries another node. So until
// then a connection is set to end with a reset, which also holds if the process is killed. Later, a
// reset could lose an answer.

// resetOnClose chooses how a socket will end.
func resetOnClose(socket net.Conn, reset bool) {
	if tcp, ok := beneathTLS(socket).(*net.TCPConn); ok && reset {
		_ = tcp.SetLinger(0)
	} else if ok {
		_ = tcp.SetLinger(-1)
	}
}

func beneathTLS(socket net.Conn) net.Conn {
	if secure, ok := socket.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return socket
}

// endInOrder makes the connection deliver what has been written before it closes.
func (c *conn) endInOrder() {
	if !c.orderly.Swap(true) {
		resetOnClose(c.socket, false)
	}
}

func (c *conn) close() {
	if c.orderly.Load() {
		_ = c.socket.Close()
	} else {
		_ = beneathTLS(c.socket).Close() // TLS would announce an orderly end.
	}
}
