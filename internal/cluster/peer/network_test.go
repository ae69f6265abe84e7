package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/internal/server/certs"
	"github.com/logd/logd/internal/testkit"
)

type testNode struct {
	*Network
	target Target
}

// startNode serves calls with an echo, except that it never answers "hang".
func startNode(t *testing.T, identity Identity, config *tls.Config) testNode {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	identity.Address = listener.Addr().String()
	var mu sync.Mutex
	n, err := New(Config{
		Listener: listener, TLS: config, Logger: slog.New(slog.DiscardHandler),
		Self:          func() Identity { mu.Lock(); defer mu.Unlock(); return identity },
		Adopt:         func(cluster string) error { mu.Lock(); defer mu.Unlock(); identity.Cluster = cluster; return nil },
		ListedAddress: func(string) string { return "" },
		Handle: func(ctx context.Context, call Request) ([][]byte, error) {
			if string(call.Body) == "hang" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return [][]byte{call.Body}, nil
		},
		HandleStream: func(ctx context.Context, _ *Stream) { <-ctx.Done() },
	})
	testkit.Check(t, err)
	n.Serve()
	t.Cleanup(func() { n.Close(); n.Wait() })
	return testNode{n, Target{identity.ID, listener.Addr().String()}}
}

func (n testNode) echo(ctx context.Context, to Target, body []byte) error {
	reply, err := n.Call(ctx, to, Forwarding, KindPropose, body[:len(body)/2], body[len(body)/2:])
	if err == nil && !bytes.Equal(reply, body) {
		return errors.New("the reply is another call's")
	}
	return err
}

func TestCallsShareAConnectionWithoutWaitingForEachOther(t *testing.T) {
	a, b := startNode(t, Identity{Cluster: "c", ID: "a"}, nil), startNode(t, Identity{Cluster: "c", ID: "b"}, nil)
	hung := make(chan error)
	go func() { hung <- a.echo(t.Context(), b.target, []byte("hang")) }()
	var wg sync.WaitGroup
	for i := range 50 {
		wg.Go(func() {
			if err := a.echo(t.Context(), b.target, bytes.Repeat([]byte{byte(i)}, i*i*100)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	b.Close()
	if err := <-hung; err == nil {
		t.Error("a call outlived its connection")
	}
	a.Drop("b", Forwarding)
	if err := a.echo(t.Context(), b.target, nil); !errors.Is(err, ErrNotSent) {
		t.Errorf("a call to a closed port gave %v", err)
	}
}

func TestConnectionsToAnEarlierRunEndWhenTheNextRunConnects(t *testing.T) {
	a, b := startNode(t, Identity{Cluster: "c", ID: "a"}, nil), startNode(t, Identity{Cluster: "c", ID: "b", RunID: "1"}, nil)
	testkit.Check(t, a.echo(t.Context(), b.target, nil))
	lane := a.conns[connKey{"b", Forwarding}].conn
	testkit.Check(t, a.WithStream(t.Context(), b.target, func(stream *Stream) error {
		testkit.Check(t, b.echo(t.Context(), a.target, nil))
		if lane.ctx.Err() != nil || stream.conn.ctx.Err() != nil {
			t.Error("a hello of the same run ended a connection")
		}
		testkit.Check(t, b.cfg.Listener.Close()) // As after a power loss, its connections say nothing.
		testkit.Check(t, startNode(t, Identity{Cluster: "c", ID: "b", RunID: "2"}, nil).echo(t.Context(), a.target, nil))
		if lane.ctx.Err() == nil || stream.conn.ctx.Err() == nil {
			t.Error("a connection to the earlier run is still open")
		}
		return nil
	}))
}

func TestOnlyTheNamedMemberOfTheSameClusterAnswers(t *testing.T) {
	a := startNode(t, Identity{Cluster: "c", ID: "a"}, nil)
	for reason, identity := range map[string]Identity{
		"belongs to cluster other": {Cluster: "other", ID: "b"},
		"logd cluster replace":     {ID: "wiped"},
		"compatible versions":      {Cluster: "c", ID: "b", Format: 2},
	} {
		b := startNode(t, identity, nil)
		a.Drop("b", Forwarding)
		err := a.echo(t.Context(), Target{"b", b.target.Address}, nil)
		if !errors.Is(err, ErrNotSent) || !strings.Contains(err.Error(), reason) || b.cfg.Self().Cluster != identity.Cluster {
			t.Errorf("got %v, want a refusal that says %q", err, reason)
		}
	}
}

func TestANewNodeAdoptsOnlyAClusterThatCallsItByID(t *testing.T) {
	a, b := startNode(t, Identity{Cluster: "c", ID: "a"}, nil), startNode(t, Identity{ID: "b"}, nil)
	identity, _, err := a.CallAddress(t.Context(), b.target.Address, KindStatus, nil)
	if err != nil || identity.ID != "b" || identity.Cluster != "" || b.echo(t.Context(), a.target, nil) == nil {
		t.Fatalf("a visit gave %+v, %v", identity, err)
	}
	testkit.Check(t, a.echo(t.Context(), b.target, nil))
	if got := b.cfg.Self().Cluster; got != "c" {
		t.Fatalf("its cluster is %q", got)
	}
}

func TestAVisitorCannotSendALargeCall(t *testing.T) {
	a, b := startNode(t, Identity{ID: "a"}, nil), startNode(t, Identity{ID: "b"}, nil)
	if _, _, err := a.CallAddress(t.Context(), b.target.Address, KindStatus, make([]byte, maxMessageBytes+1)); err == nil {
		t.Fatal("it was answered")
	}
}

func TestAStalledStreamTimesOut(t *testing.T) {
	a, b := startNode(t, Identity{Cluster: "c", ID: "a"}, nil), startNode(t, Identity{Cluster: "c", ID: "b"}, nil)
	for _, use := range []func(*Stream) (int, error){
		func(s *Stream) (int, error) { return s.Read(make([]byte, 1)) },
		func(s *Stream) (int, error) { return s.Write(make([]byte, 64<<20)) },
	} {
		err := a.WithStream(t.Context(), b.target, func(s *Stream) error {
			s.IdleTimeout = 10 * time.Millisecond
			_, err := use(s)
			return err
		})
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	}
}

// peerTLS returns the configuration of a node under an authority of its own.
func peerTLS(t *testing.T) *tls.Config {
	dir := t.TempDir()
	testkit.Must(certs.Create(dir, time.Hour, certs.Node{Name: "n1"}))
	path := func(name string) string { return filepath.Join(dir, name) }
	return testkit.Must(certs.Load(slog.New(slog.DiscardHandler), path("n1.crt"), path("n1.key"), path("ca.crt"))).Peer()
}

func TestTLSChecksBothEnds(t *testing.T) {
	ours, theirs, anonymous := peerTLS(t), peerTLS(t), peerTLS(t)
	anonymous.GetCertificate, anonymous.GetClientCertificate = nil, nil
	theirs.VerifyConnection, anonymous.VerifyConnection = ours.VerifyConnection, ours.VerifyConnection
	member := startNode(t, Identity{Cluster: "c", ID: "b"}, ours)
	testkit.Check(t, startNode(t, Identity{Cluster: "c", ID: "a"}, ours).echo(t.Context(), member.target, make([]byte, 1<<20)))

	for name, config := range map[string]*tls.Config{
		"no TLS":              nil,
		"no certificate":      anonymous,
		"another certificate": theirs,
	} {
		stranger := startNode(t, Identity{Cluster: "c", ID: name}, config)
		if stranger.echo(t.Context(), member.target, nil) == nil || member.echo(t.Context(), stranger.target, nil) == nil {
			t.Errorf("a node with %s took part", name)
		}
	}
	for _, weaken := range []func(*tls.Config){
		func(c *tls.Config) { c.ClientAuth = tls.RequestClientCert },
		func(c *tls.Config) { c.VerifyConnection = nil },
		func(c *tls.Config) {
			c.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return c, nil }
		},
	} {
		config := ours.Clone()
		weaken(config)
		_, err := New(Config{TLS: config})
		testkit.WantText(t, err, "certificate authority")
	}
}

func FuzzReadFrame(f *testing.F) {
	var whole bytes.Buffer
	_, err := writeFrame(&whole, 7, KindAsk, []byte("question"))
	testkit.Check(f, err)
	f.Add(whole.Bytes())
	f.Add(append(bytes.Clone(whole.Bytes()[:whole.Len()-1]), 'x'))
	f.Add([]byte("GET / HTTP/1.1\r\nHost: logd\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := readFrame(bytes.NewReader(data), maxMessageBytes)
		if err != nil {
			return
		}
		var again bytes.Buffer
		if _, err := writeFrame(&again, got.call, got.kind, got.body); err != nil || !bytes.HasPrefix(data, again.Bytes()) {
			t.Fatalf("%x was read as %+v", data, got)
		}
	})
}
