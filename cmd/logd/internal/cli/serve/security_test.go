package serve

import (
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
)

// This calls the check directly, so that a bug in it cannot open a port.
func TestAnAddressBeyondLoopbackNeedsAuthenticationOrInsecure(t *testing.T) {
	for address, safe := range map[string]bool{"127.0.0.1:7400": true, "[::1]:7400": true, ":7400": false, "0.0.0.0:7400": false, "[::]:7400": false, "192.0.2.1:7400": false} {
		for _, c := range []struct {
			flags serveFlags
			want  bool
		}{
			{serveFlags{listen: address}, safe},
			{serveFlags{listen: address, certFile: "f", node: logd.Config{PeerCertFile: "f"}}, safe},
			{serveFlags{listen: command.DefaultAddr, node: logd.Config{PeerListen: address, AuthFile: "f"}}, safe},
			{serveFlags{listen: address, node: logd.Config{PeerListen: address, AuthFile: "f", PeerCertFile: "f"}}, true},
			{serveFlags{listen: address, node: logd.Config{PeerListen: address, Insecure: true}}, true},
		} {
			if err := c.flags.checkSecurity(); (err == nil) != c.want {
				t.Errorf("%+v: got %v", c.flags, err)
			}
		}
	}
}

func TestAConnectionBeyondTheLimitIsClosed(t *testing.T) {
	track := limitConnections(1)
	accepted := func() (net.Conn, bool) {
		near, far := net.Pipe()
		track(near, http.StateNew)
		_ = far.Close()
		_, err := near.Read(nil)
		return near, err == io.EOF //nolint:errorlint // A pipe wraps nothing.
	}
	first, ok1 := accepted()
	second, ok2 := accepted()
	track(second, http.StateClosed)
	track(first, http.StateClosed)
	if _, ok3 := accepted(); !ok1 || ok2 || !ok3 {
		t.Errorf("accepted %v, %v, %v", ok1, ok2, ok3)
	}
}
