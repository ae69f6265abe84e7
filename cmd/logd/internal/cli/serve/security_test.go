package serve

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
)

// The check is called by itself, so that a fault in it opens no port.
func TestAnAddressBeyondLoopbackNeedsItsGuardOrInsecure(t *testing.T) {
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

// farListener is on loopback, but says that it is not.
type farListener struct{ net.Listener }

func (farListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 7500} }

func TestAnEmbeddedNodeRefusesAnOpenPeerPortToo(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := logd.Open(t.Context(), logd.Config{Dir: t.TempDir(), PeerListener: farListener{l}}); err == nil || !strings.Contains(err.Error(), "PeerCertFile") {
		t.Errorf("got %v", err)
	}
}

func TestAConnectionBeyondTheLimitIsClosed(t *testing.T) {
	note := limitConnections(1)
	accepted := func() (net.Conn, bool) {
		near, far := net.Pipe()
		note(near, http.StateNew)
		_ = far.Close()
		_, err := near.Read(nil)
		return near, err == io.EOF //nolint:errorlint // A pipe wraps nothing.
	}
	first, ok1 := accepted()
	second, ok2 := accepted()
	note(second, http.StateClosed)
	note(first, http.StateClosed)
	if _, ok3 := accepted(); !ok1 || ok2 || !ok3 {
		t.Errorf("accepted %v, %v, %v", ok1, ok2, ok3)
	}
}
