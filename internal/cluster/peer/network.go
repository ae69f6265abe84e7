// Package peer connects the nodes of a cluster over one port. It checks who is at the
// other end, and carries checksummed calls and streams.
//
// A member calls another by ID, over connections that stay open. Any other node is a
// visitor: it knows only an address, and gets one small call per connection.
//
// Make a [Network] with [New], then call [Network.Serve], and finally [Network.Close] and
// [Network.Wait].
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/logd/logd/internal/sys/wait"
)

// Kind says what a call asks for. The values are part of the protocol.
type Kind byte

// Raft's calls come first, then the replica's.
const (
	KindAppend Kind = iota + 1
	KindVote
	KindPreVote
	KindTimeoutNow
	KindTerm

	KindPropose
	KindReadIndex
	KindStatus
	KindJoin
	KindChange
	KindAsk
	KindAskLeader
	KindEntries
)

// Lane picks one of the connections to a member, so that small urgent calls
// never queue behind large ones.
type Lane byte

// The lanes.
const (
	Control Lane = iota
	Replication
	Forwarding
	ForwardingMedium
	ForwardingLarge
	Questions
	lanes
)

// Target is a member, and the address at which the membership lists it.
type Target struct{ ID, Address string }

// Request is a call that was received. The handler owns Body.
type Request struct {
	From Identity
	// Member is false for a visitor, which may belong to no cluster.
	Member bool
	Kind   Kind
	Body   []byte
}

// DialFunc opens a connection, as [net.Dialer.DialContext] does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Config configures a Network. Only Listener, Dial and TLS may be nil.
type Config struct {
	Listener net.Listener
	Dial     DialFunc
	// TLS serves both ends of every connection. It must require a client certificate, and
	// verify the other end in VerifyConnection.
	TLS    *tls.Config
	Logger *slog.Logger
	// Self returns this node's identity.
	Self func() Identity
	// Adopt durably records this node's cluster, unless it already has one.
	Adopt func(cluster string) error
	// ListedAddress returns a node's address in the membership, or "".
	ListedAddress func(id string) string
	// OnCopyDetected is called when a peer refuses this node as a copy of a running
	// member.
	OnCopyDetected func(error)
	// Handle answers a call with the parts of a reply. Calls run concurrently.
	Handle func(context.Context, Request) ([][]byte, error)
	// HandleStream serves a stream that a member opened.
	HandleStream func(context.Context, *Stream)
}

// Network is one node's end of all its connections.
type Network struct {
	cfg    Config
	ctx    context.Context
	cancel context.CancelCauseFunc
	wg     sync.WaitGroup

	mu       sync.Mutex
	conns    map[connKey]*dialAttempt
	lastSeen map[string]Identity // By ID: the latest hello from each node of this cluster.
	// greeted has the connections with those nodes, in both directions. Closed ones stay until the next hello.
	greeted map[*conn]Identity
}

type connKey struct {
	id   string
	lane Lane
}

// dialAttempt is one attempt to connect, and its outcome. Concurrent callers share it.
type dialAttempt struct {
	ready  chan struct{}
	cancel context.CancelCauseFunc
	conn   *conn
	err    error
}

var errClosed = errors.New("this node is shutting down")

// New returns a Network that does not accept connections yet.
func New(cfg Config) (*Network, error) {
	if c := cfg.TLS; c != nil && (c.ClientAuth != tls.RequireAnyClientCert || c.VerifyConnection == nil || c.GetConfigForClient != nil) {
		return nil, errors.New("peer TLS must require every caller's certificate, and check it against the cluster's certificate authority in VerifyConnection")
	}
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	n := &Network{cfg: cfg, conns: map[connKey]*dialAttempt{}, lastSeen: map[string]Identity{}, greeted: map[*conn]Identity{}}
	n.ctx, n.cancel = context.WithCancelCause(context.Background())
	return n, nil
}

// Serve starts to accept connections.
func (n *Network) Serve() {
	if n.cfg.Listener == nil {
		return
	}
	n.wg.Go(func() {
		for {
			raw, err := n.cfg.Listener.Accept()
			if err == nil {
				n.wg.Go(func() { n.serve(raw) })
				continue
			}
			if wait.For(n.ctx, 100*time.Millisecond) != nil { // Most likely it is out of file descriptors.
				return
			}
		}
	})
}

// Close ends every connection and call. It does not block.
func (n *Network) Close() {
	n.mu.Lock()
	n.cancel(errClosed)
	n.mu.Unlock()
	if n.cfg.Listener != nil {
		_ = n.cfg.Listener.Close()
	}
}

// Wait, after Close, returns once every handler has returned.
func (n *Network) Wait() { n.wg.Wait() }

func (n *Network) serve(raw net.Conn) {
	c := newConn(n.ctx, raw)
	defer c.cancel(net.ErrClosed)
	if n.cfg.TLS != nil {
		c.Conn = tls.Server(raw, n.cfg.TLS)
	}
	h, err := n.acceptHello(c)
	if err != nil {
		n.cfg.Logger.Debug("refused a peer connection", "from", raw.RemoteAddr(), "error", err)
		return
	}
	if h.Stream {
		n.cfg.HandleStream(c.ctx, &Stream{conn: c, IdleTimeout: defaultStreamIdle})
		return
	}
	if h.To != "" {
		c.read(func(f frame) { n.wg.Go(func() { n.answer(c.ctx, c, h, f) }) })
		return
	}
	// A visitor gets one small call, in bounded time.
	_ = c.SetReadDeadline(time.Now().Add(helloTimeout))
	if f, err := readFrame(c, maxMessageBytes); err == nil {
		ctx, cancel := context.WithTimeout(c.ctx, writeTimeout)
		defer cancel()
		n.answer(ctx, c, h, f)
	}
}

func (n *Network) answer(ctx context.Context, c *conn, h hello, f frame) {
	kind := replyOK
	parts, err := n.cfg.Handle(ctx, Request{From: h.From, Member: h.To != "", Kind: f.kind, Body: f.body})
	if size := bodyBytes(parts); size > MaxBodyBytes {
		err = fmt.Errorf("a reply of %d bytes is over the limit of %d", size, MaxBodyBytes)
	}
	if err != nil {
		kind, parts = replyError, [][]byte{[]byte(err.Error())}
	}
	_ = c.write(context.Background(), f.call, kind, parts) // A failure ends the connection.
}

// LastSeen returns the identity that the node with this ID gave when it last connected.
func (n *Network) LastSeen(id string) (Identity, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	identity, ok := n.lastSeen[id]
	return identity, ok
}

// dialMember tries the address that the member last gave before the listed one, so that
// members find each other after a move, before they have a leader.
func (n *Network) dialMember(lifetime context.Context, to Target, stream bool) (*conn, error) {
	if identity, _ := n.LastSeen(to.ID); identity.Address != "" && identity.Address != to.Address {
		if c, _, err := n.dial(lifetime, identity.Address, hello{To: to.ID, Stream: stream}); err == nil || to.Address == "" {
			return c, err
		}
	}
	if to.Address == "" {
		return nil, fmt.Errorf("node %s has no peer address", to.ID)
	}
	c, _, err := n.dial(lifetime, to.Address, hello{To: to.ID, Stream: stream})
	return c, err
}

func (n *Network) connect(to Target, lane Lane) (*dialAttempt, error) {
	key := connKey{to.ID, lane}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil, errClosed
	}
	if l, ok := n.conns[key]; ok {
		return l, nil
	}
	lifetime, cancel := context.WithCancelCause(n.ctx)
	l := &dialAttempt{ready: make(chan struct{}), cancel: cancel}
	n.conns[key] = l
	n.wg.Go(func() {
		l.conn, l.err = n.dialMember(lifetime, to, false)
		close(l.ready)
		if l.err == nil {
			l.conn.read(l.conn.deliverReply)
		}
		n.drop(key, l)
	})
	return l, nil
}

func (n *Network) drop(key connKey, l *dialAttempt) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.conns[key] == l {
		delete(n.conns, key)
	}
	l.cancel(errors.New("connection dropped"))
}

// Drop ends a connection that seems dead, so that the next call dials anew.
func (n *Network) Drop(id string, lane Lane) {
	key := connKey{id, lane}
	n.mu.Lock()
	l := n.conns[key]
	n.mu.Unlock()
	if l != nil {
		n.drop(key, l)
	}
}

// DropAll drops every connection that this node has made to a member.
func (n *Network) DropAll(id string) {
	for lane := range lanes {
		n.Drop(id, lane)
	}
}

// Call sends the parts to a member as one body, and returns its reply. It keeps
// no reference to them. See [ErrNotSent].
func (n *Network) Call(ctx context.Context, to Target, lane Lane, kind Kind, parts ...[]byte) ([]byte, error) {
	l, err := n.connect(to, lane)
	if err != nil {
		return nil, notSent(err)
	}
	select {
	case <-l.ready:
	case <-ctx.Done():
		return nil, notSent(context.Cause(ctx))
	}
	if l.err != nil {
		return nil, notSent(l.err)
	}
	return l.conn.call(ctx, kind, parts)
}

// CallAddress makes one call, as a visitor, to whichever node is at address. It returns
// that node's identity if the handshake got that far, even with an error.
func (n *Network) CallAddress(ctx context.Context, address string, kind Kind, body []byte) (Identity, []byte, error) {
	ctx, cancel := wait.Either(ctx, n.ctx)
	defer cancel()
	c, identity, err := n.dial(ctx, address, hello{})
	if err != nil {
		return identity, nil, err
	}
	var reader sync.WaitGroup
	reader.Go(func() { c.read(c.deliverReply) })
	reply, err := c.call(ctx, kind, [][]byte{body})
	cancel()
	reader.Wait()
	return identity, reply, err
}

// WithStream runs use on a new stream to a member. The stream breaks when ctx ends.
func (n *Network) WithStream(ctx context.Context, to Target, use func(*Stream) error) error {
	ctx, cancel := wait.Either(ctx, n.ctx)
	defer cancel()
	c, err := n.dialMember(ctx, to, true)
	if err != nil {
		return err
	}
	return use(&Stream{conn: c, IdleTimeout: defaultStreamIdle})
}
