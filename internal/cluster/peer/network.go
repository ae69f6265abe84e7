// Package peer connects the nodes of a cluster over one port: it checks who is
// at the other end, and carries checksummed calls and streams.
//
// Make a [Network] with [New], then [Network.Serve] it, and [Network.Close] it.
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
)

// Lane picks one of the connections to a member, so that small urgent calls
// never queue behind large ones.
type Lane byte

// The lanes.
const (
	Control Lane = iota
	Replication
	Forwarding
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

// Config configures a Network. Only Listener and TLS may be nil.
type Config struct {
	Listener net.Listener
	// TLS serves both ends of every connection.
	TLS    *tls.Config
	Logger *slog.Logger
	// Self returns this node's identity.
	Self func() Identity
	// Adopt durably gives this node a cluster, unless it has one by then.
	Adopt func(cluster string) error
	// Listed returns the address at which the membership lists a node, or "".
	Listed func(id string) string
	// Disowned is told that this node is a copy of a member that is running.
	Disowned func(error)
	// Handle answers a call with the parts of a reply. Calls run concurrently.
	Handle func(context.Context, Request) ([][]byte, error)
	// HandleStream serves a stream that a member opened.
	HandleStream func(context.Context, *Stream)
}

// Network is one node's end of all its connections.
type Network struct {
	cfg       Config
	serverTLS *tls.Config
	ctx       context.Context
	cancel    context.CancelCauseFunc
	wg        sync.WaitGroup

	mu    sync.Mutex
	links map[linkKey]*link
	known map[string]Identity // By ID: what nodes of this cluster last said.
}

type linkKey struct {
	id   string
	lane Lane
}

// link is one attempt to connect, shared by everyone who waits for it.
type link struct {
	ready chan struct{}
	end   context.CancelCauseFunc
	conn  *conn
	err   error
}

var errClosed = errors.New("this node is shutting down")

// New returns a Network that does not accept connections yet.
func New(cfg Config) (*Network, error) {
	n := &Network{cfg: cfg, links: map[linkKey]*link{}, known: map[string]Identity{}}
	if cfg.TLS != nil {
		var err error
		if n.serverTLS, err = serverTLS(cfg.TLS); err != nil {
			return nil, err
		}
	}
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
			select {
			case <-n.ctx.Done():
				return
			case <-time.After(100 * time.Millisecond): // Out of file descriptors, most likely.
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

// Wait returns once every handler has, after Close.
func (n *Network) Wait() { n.wg.Wait() }

func (n *Network) serve(raw net.Conn) {
	c := newConn(n.ctx, raw)
	defer c.end(net.ErrClosed)
	if n.serverTLS != nil {
		c.Conn = tls.Server(raw, n.serverTLS)
	}
	h, err := n.greet(c)
	if err != nil {
		n.cfg.Logger.Debug("refused a peer connection", "from", raw.RemoteAddr(), "error", err)
		return
	}
	if h.Stream {
		n.cfg.HandleStream(c.ctx, &Stream{conn: c, Idle: defaultStreamIdle})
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

// Known returns what the node with this ID said when it last connected.
func (n *Network) Known(id string) (Identity, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	who, ok := n.known[id]
	return who, ok
}

// dialMember prefers the address that the member last gave to the listed one,
// so that members find each other after a move, before they have a leader.
func (n *Network) dialMember(life context.Context, to Target, stream bool) (*conn, error) {
	if who, _ := n.Known(to.ID); who.Address != "" && who.Address != to.Address {
		if c, _, err := n.dial(life, who.Address, hello{To: to.ID, Stream: stream}); err == nil || to.Address == "" {
			return c, err
		}
	}
	if to.Address == "" {
		return nil, fmt.Errorf("node %s has no peer address", to.ID)
	}
	c, _, err := n.dial(life, to.Address, hello{To: to.ID, Stream: stream})
	return c, err
}

func (n *Network) link(to Target, lane Lane) (*link, error) {
	key := linkKey{to.ID, lane}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil, errClosed
	}
	if l, ok := n.links[key]; ok {
		return l, nil
	}
	life, end := context.WithCancelCause(n.ctx)
	l := &link{ready: make(chan struct{}), end: end}
	n.links[key] = l
	n.wg.Go(func() {
		l.conn, l.err = n.dialMember(life, to, false)
		close(l.ready)
		if l.err == nil {
			l.conn.read(l.conn.deliverReply)
		}
		n.drop(key, l)
	})
	return l, nil
}

func (n *Network) drop(key linkKey, l *link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[key] == l {
		delete(n.links, key)
	}
	l.end(errors.New("connection dropped"))
}

// Drop ends a connection that seems dead, so that the next call dials anew.
func (n *Network) Drop(id string, lane Lane) {
	key := linkKey{id, lane}
	n.mu.Lock()
	l := n.links[key]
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
	l, err := n.link(to, lane)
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

// within returns a context that also ends when the Network closes.
func (n *Network) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(n.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

// Visit makes one call to whichever node is at address. It returns that node's
// identity if it got so far, even with an error.
func (n *Network) Visit(ctx context.Context, address string, kind Kind, body []byte) (Identity, []byte, error) {
	ctx, cancel := n.within(ctx)
	defer cancel()
	c, who, err := n.dial(ctx, address, hello{})
	if err != nil {
		return who, nil, err
	}
	var reader sync.WaitGroup
	reader.Go(func() { c.read(c.deliverReply) })
	reply, err := c.call(ctx, kind, [][]byte{body})
	cancel()
	reader.Wait()
	return who, reply, err
}

// WithStream runs use on a new stream to a member. The end of ctx breaks it.
func (n *Network) WithStream(ctx context.Context, to Target, use func(*Stream) error) error {
	ctx, cancel := n.within(ctx)
	defer cancel()
	c, err := n.dialMember(ctx, to, true)
	if err != nil {
		return err
	}
	return use(&Stream{conn: c, Idle: defaultStreamIdle})
}
