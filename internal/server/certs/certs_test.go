package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
)

var discard = slog.New(slog.DiscardHandler)

func load(dir, name string) (*Identity, error) {
	certFile, keyFile := paths(dir, name)
	return Load(discard, certFile, keyFile, filepath.Join(dir, "ca.crt"))
}

func newSet(t *testing.T, nodes ...Node) string {
	dir := t.TempDir()
	testkit.Must(Create(dir, time.Hour, nodes...))
	return dir
}

// handshake succeeds if both ends accept the other.
func handshake(client, server *tls.Config) error {
	l := tls.NewListener(testkit.Must(net.Listen("tcp", "127.0.0.1:0")), server)
	defer l.Close()
	accepted := make(chan error, 1)
	go func() {
		c := testkit.Must(l.Accept())
		defer c.Close()
		accepted <- c.(*tls.Conn).Handshake()
	}()
	raw := testkit.Must(net.Dial("tcp", l.Addr().String()))
	defer raw.Close()
	_, err := io.ReadAll(tls.Client(raw, client))
	return errors.Join(err, <-accepted)
}

func TestClientsAcceptANodeUnderItsOwnNamesOnly(t *testing.T) {
	dir := newSet(t, Node{"n1", []string{"10.0.0.1", "*.logd.example"}})
	server, client := testkit.Must(load(dir, "n1")).Server(), testkit.Must(Trusting(filepath.Join(dir, "ca.crt")))
	for name, want := range map[string]bool{"n1": true, "10.0.0.1": true, "a.logd.example": true, "localhost": true, "::1": true, "n2": false} {
		if client.ServerName = name; (handshake(client, server) == nil) != want {
			t.Errorf("%s: want accepted %v", name, want)
		}
	}
	for _, name := range []string{"n1.key", "ca.key"} {
		if mode := testkit.Must(os.Stat(filepath.Join(dir, name))).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %v", name, mode)
		}
	}
}

func TestPeersAcceptOnlyTheirOwnAuthorityAtBothEnds(t *testing.T) {
	dir, foreignDir := newSet(t, Node{Name: "n1"}), newSet(t, Node{Name: "n1"})
	testkit.Must(Create(dir, time.Hour, Node{Name: "n2"})) // Later, under the same authority.
	n1 := testkit.Must(load(dir, "n1")).Peer()
	testkit.Check(t, handshake(testkit.Must(load(dir, "n2")).Peer(), n1))

	authority := testkit.Must(tls.LoadX509KeyPair(paths(dir, "ca")))
	webCert, webKey := paths(dir, "web")
	testkit.Check(t, issue(webCert, webKey, &x509.Certificate{NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: peerKeyUsages[:1]}, &authority))
	if _, err := load(dir, "web"); err == nil {
		t.Error("a node took up a web server's certificate")
	}
	for name, certificates := range map[string][]tls.Certificate{
		"another authority's": {testkit.Must(tls.LoadX509KeyPair(paths(foreignDir, "n1")))},
		"a web server's":      {testkit.Must(tls.LoadX509KeyPair(webCert, webKey))},
		"no":                  nil,
	} {
		trusting := &tls.Config{Certificates: certificates, InsecureSkipVerify: true}
		if handshake(trusting, n1) == nil || handshake(n1, trusting) == nil {
			t.Errorf("a peer with %s certificate was accepted", name)
		}
	}
}

func TestFilesAreReloadedAndHalfAChangeIsWaitedOut(t *testing.T) {
	dir, next := newSet(t, Node{Name: "n1"}), newSet(t, Node{Name: "n1"}, Node{Name: "n2"})
	logs, logWriter := io.Pipe()
	defer logs.Close()
	certFile, keyFile := paths(dir, "n1")
	n1 := testkit.Must(Load(slog.New(slog.NewTextHandler(logWriter, nil)), certFile, keyFile, filepath.Join(dir, "ca.crt"))).Peer()
	old, renewed := testkit.Must(load(dir, "n1")), testkit.Must(load(next, "n2")).Peer()
	// change moves files into place, and uses n1 until it logs something.
	change := func(names ...string) string {
		for _, name := range names {
			testkit.Check(t, os.Rename(filepath.Join(next, name), filepath.Join(dir, name)))
		}
		line := make(chan string, 1)
		go func() {
			buf := make([]byte, 4096)
			line <- string(buf[:testkit.Must(logs.Read(buf))])
		}()
		testkit.Eventually(t, "it logs a reload", func() bool {
			testkit.Must(n1.GetCertificate(nil))
			return len(line) > 0
		})
		return <-line
	}
	if text := change("n1.crt"); !strings.Contains(text, "cannot reload") || handshake(old.Peer(), n1) != nil || handshake(renewed, n1) == nil {
		t.Errorf("with half of the files changed: %s", text)
	}
	if text := change("n1.key", "ca.crt"); !strings.Contains(text, "reloaded") || handshake(renewed, n1) != nil {
		t.Errorf("with all changed: %s", text)
	}
}

func TestCreateRefusesWhatWouldDamageASet(t *testing.T) {
	dir := newSet(t, Node{Name: "n1"})
	for _, n := range []Node{{Name: "CA"}, {Name: "../n1"}, {"n1", []string{"10.0.0.1:7400"}}} {
		if _, err := Create(dir, time.Hour, n); err == nil {
			t.Errorf("%v was accepted", n)
		}
	}
	testkit.Must(Create(dir, -time.Minute, Node{Name: "late"}))
	if _, err := load(dir, "late"); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("got %v", err)
	}
	testkit.Check(t, os.Remove(filepath.Join(dir, "ca.key")))
	if _, err := Create(dir, time.Hour, Node{Name: "n2"}); err == nil {
		t.Error("a second authority was made over the first")
	}
	testkit.Must(load(dir, "n1"))
}
