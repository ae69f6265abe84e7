package logd_test

import (
	"errors"
	"net"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/testkit"
)

// remoteListener listens on loopback, but reports an address that others could reach.
type remoteListener struct{ net.Listener }

func (remoteListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 7500} }

func TestOpenRefusesAnUnauthenticatedPeerPortAndClosesIt(t *testing.T) {
	for want, cfg := range map[string]logd.Config{"could join the cluster": {}, "give all three": {PeerCAFile: "ca.crt"}} {
		l := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
		cfg.Dir, cfg.PeerListener = t.TempDir(), remoteListener{l}
		_, err := logd.Open(t.Context(), cfg)
		testkit.WantText(t, err, want, "PeerCertFile")
		if err := l.Close(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("the listener was left open: %v", err)
		}
	}
}
