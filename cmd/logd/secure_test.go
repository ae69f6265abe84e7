package main

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logd/logd"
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
			{serveFlags{listen: defaultAddr, node: logd.Config{PeerListen: address, AuthFile: "f"}}, safe},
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

func TestTokensAndTLSOnTheCommandLine(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "secrets")
	file := func(name string) string { return filepath.Join(dir, name) }
	want := func(says string, fails bool, args ...string) string {
		t.Helper()
		out, err := execute(t, args...)
		if err != nil {
			out += err.Error()
		}
		if (err != nil) != fails || !strings.Contains(out, says) {
			t.Fatalf("logd %q: %s", args, out)
		}
		return strings.TrimSpace(out)
	}
	want(file("n1.key"), false, "cert", "create", "--dir", dir, "n1")
	want(file("root.sha256"), false, "token", "root", "--dir", dir)
	want("move it away", true, "token", "root", "--dir", dir)
	want("tls-key", true, "serve", "--tls-cert", file("n1.crt"))
	if info, err := os.Stat(file("root.token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the secret's file: %v, %v", info, err)
	}
	url := serve(t, "--auth-file", file("root.sha256"), "--tls-cert", file("n1.crt"), "--tls-key", file("n1.key"))

	t.Setenv("LOGD_ADDR", url)
	want("--ca", true, "token", "list")
	t.Setenv("LOGD_ADDR", strings.TrimPrefix(url, "https://"))
	want("--ca", true, "token", "list")
	t.Setenv("LOGD_CA", file("ca.crt"))
	want("LOGD_TOKEN", true, "token", "list")
	t.Setenv("LOGD_TOKEN_FILE", file("root.token"))
	secret := want("logd_", false, "token", "create", "watcher", "--monitor", "--read", "a.*,b")
	want("a.*,b", false, "token", "list")
	want("has passed", true, "token", "create", "audit", "--monitor", "--expires", "2001-01-01T00:00:00Z")
	want("has passed", true, "token", "create", "audit", "--monitor", "--expires", "0s")
	want("like 12h", true, "token", "create", "audit", "--monitor", "--expires", "")
	want("logd_", false, "token", "create", "audit", "--monitor", "--expires", "30d")
	want("logd_", false, "token", "create", "dated", "--monitor", "--expires", "2199-01-01T00:00:00Z")
	want("2199-01-01T00:00:00Z  active", false, "token", "list")
	want("argument 2", true, "token", "confirm", "audit", "nobody")
	want("dated", false, "token", "confirm", "audit", "dated")
	// A flag wins over the other one's variable too.
	want("leader", false, "cluster", "status", "--token", secret)
	want("admin", true, "backup", file("backup"), "--token", secret)
	want("", false, "token", "revoke", "watcher", "--yes")
	want("revoked", true, "cluster", "status", "--token", secret)
	t.Setenv("LOGD_TOKEN", secret)
	want("both", true, "cluster", "status")
	want("leader", false, "cluster", "status", "--token-file", file("root.token"))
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
