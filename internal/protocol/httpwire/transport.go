package httpwire

import (
	"crypto/tls"
	"net"
	"net/http"
	"time"
)

const (
	// DialTimeout bounds the opening of a connection.
	DialTimeout = 3 * time.Second
	// TCPKeepAlive is how often the kernel probes a silent connection. A long poll sends nothing, so
	// only a probe tells it that its node's machine has restarted. Go's default is 15 s.
	TCPKeepAlive = 2 * time.Second
	// keepAliveProbes may go unanswered before a connection is given up.
	keepAliveProbes = 30
	// maxIdleConnections is per node. It is large enough for the polls and heartbeats of
	// many consumers, which would otherwise reconnect each time.
	maxIdleConnections = 256
	// idleTimeout is shorter than a node's, so that the client closes idle connections
	// first.
	idleTimeout = 45 * time.Second
)

// NewTransport returns a transport for [NewRemote]. It obeys HTTP_PROXY and HTTPS_PROXY.
func NewTransport(secure *tls.Config) *http.Transport {
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: TCPKeepAlive, Interval: TCPKeepAlive, Count: keepAliveProbes}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: DialTimeout, KeepAliveConfig: keepAlive}).DialContext,
		TLSClientConfig:     secure.Clone(),
		MaxIdleConnsPerHost: maxIdleConnections,
		IdleConnTimeout:     idleTimeout,
		DisableCompression:  true,
		ReadBufferSize:      32 << 10,
		WriteBufferSize:     32 << 10,
	}
}
