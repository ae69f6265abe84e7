// Package simnet is a network of named hosts in memory, whose connections behave as TCP's do. Bytes
// arrive in order or not at all. What is lost on a cut link is sent again, at intervals that double,
// so a connection stays silent for a while after its link has healed. The peers of a killed process
// get a reset at once. Those of a host that lost power get none until it is back, and they send
// something or their keep-alive is due.
package simnet

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/logd/logd/internal/sys/wait"
)

// These are the defaults of Linux and of Go.
const (
	firstRetransmission = 200 * time.Millisecond
	firstDialRetry      = time.Second
	defaultKeepAlive    = 15 * time.Second
	backlog             = 4096
	// minStall is the shortest pause that counts as a [Stall].
	minStall = 3 * time.Second
	// windowBytes is how much may be sent but unread before a writer waits.
	windowBytes = 1 << 20
)

// Network is safe for concurrent use.
type Network struct {
	latency time.Duration

	mu        sync.Mutex // Guards every Process and connection too.
	random    *rand.Rand
	links     map[[2]string]*link
	listeners map[string]*listener
	// off has the hosts that have no power.
	off   map[string]bool
	conns map[*conn]bool
	// lastStall is the latest that has ended.
	lastStall Stall
}

// Stall is a long wait for a retransmission.
type Stall struct {
	From, To string
	// Pause is the time between the last two attempts, and End when the last one arrived.
	Pause time.Duration
	End   time.Time
}

// LastStall returns the latest stall that has ended, if any.
func (n *Network) LastStall() (last Stall) {
	n.locked(func() { last = n.lastStall })
	return last
}

// link is one direction between two hosts.
type link struct {
	cuts  int
	delay time.Duration
}

// New returns a network in which a message takes from latency to twice that.
func New(random *rand.Rand, latency time.Duration) *Network {
	return &Network{
		latency: latency, random: random,
		links: map[[2]string]*link{}, listeners: map[string]*listener{}, off: map[string]bool{}, conns: map[*conn]bool{},
	}
}

func (n *Network) link(from, to string) *link {
	key := [2]string{from, to}
	if n.links[key] == nil {
		n.links[key] = new(link)
	}
	return n.links[key]
}

func (n *Network) travelTime(l *link) time.Duration {
	d := n.latency + l.delay
	return d + time.Duration(n.random.Int64N(int64(d)))
}

func (n *Network) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

// Cut loses what one host sends to another, until heal is called.
func (n *Network) Cut(from, to string) (heal func()) {
	n.locked(func() { n.link(from, to).cuts++ })
	return func() { n.locked(func() { n.link(from, to).cuts-- }) }
}

// Delay adds from d to twice that to what one host sends to another, until heal is called.
func (n *Network) Delay(from, to string, d time.Duration) (heal func()) {
	n.locked(func() { n.link(from, to).delay += d })
	return func() { n.locked(func() { n.link(from, to).delay -= d }) }
}

// Reset breaks every connection of a host at both ends, and loses what is on its way.
func (n *Network) Reset(host string) {
	n.locked(func() {
		for c := range n.conns {
			if c.process.host == host || c.peer.process.host == host {
				c.fail(syscall.ECONNRESET)
			}
		}
	})
}

// Process is one run of a program on a host.
type Process struct {
	network *Network
	host    string
	ended   bool
}

// Start gives a host power, and returns a new process on it.
func (n *Network) Start(host string) *Process {
	n.locked(func() { delete(n.off, host) })
	return &Process{network: n, host: host}
}

// End closes the process's listeners and connections. Whatever it tries afterwards fails.
func (p *Process) End(powerLoss bool) {
	n := p.network
	n.locked(func() {
		p.ended, n.off[p.host] = true, powerLoss
		for _, l := range n.listeners {
			if l.process == p {
				l.close()
			}
		}
		for c := range n.conns {
			if c.process == p {
				c.close(syscall.ECONNRESET, powerLoss)
			}
		}
	})
}

// Dialer is a net.Dialer for a process, with the same defaults.
type Dialer struct {
	From               *Process
	Timeout, KeepAlive time.Duration
}

func (d Dialer) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	if d.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.Timeout)
		defer cancel()
	}
	p := d.From
	host, _, err := net.SplitHostPort(address)
	for retry := firstDialRetry; err == nil; retry *= 2 {
		var c *conn
		var roundTrip time.Duration
		n := p.network
		n.locked(func() { roundTrip = n.travelTime(n.link(p.host, host)) + n.travelTime(n.link(host, p.host)) })
		if err = wait.For(ctx, roundTrip); err == nil {
			n.locked(func() { c, err = p.connect(host, address, cmp.Or(d.KeepAlive, defaultKeepAlive)) })
		}
		if c != nil {
			return c, nil
		}
		if err == nil {
			err = wait.For(ctx, retry)
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: addr(address), Err: err}
}

// connect returns neither a connection nor an error if it gets no answer.
func (p *Process) connect(host, address string, keepAlive time.Duration) (*conn, error) {
	n := p.network
	there, back, l := n.link(p.host, host), n.link(host, p.host), n.listeners[address]
	switch {
	case p.ended:
		return nil, net.ErrClosed
	case there.cuts > 0 || back.cuts > 0 || n.off[host]:
		return nil, nil
	case l == nil || len(l.accepted) == backlog:
		return nil, syscall.ECONNREFUSED
	}
	near, far := newConn(p, back, keepAlive), newConn(l.process, there, defaultKeepAlive)
	near.peer, far.peer = far, near
	l.accepted <- far
	return near, nil
}

// Listen accepts connections at a port of the process's host.
func (p *Process) Listen(port string) net.Listener {
	l := &listener{process: p, address: net.JoinHostPort(p.host, port), accepted: make(chan *conn, backlog)}
	p.network.locked(func() {
		if p.ended {
			close(l.accepted)
		} else {
			p.network.listeners[l.address] = l
		}
	})
	return l
}

type listener struct {
	process  *Process
	address  string
	accepted chan *conn
}

func (l *listener) Addr() net.Addr { return addr(l.address) }

func (l *listener) Accept() (net.Conn, error) {
	if c, open := <-l.accepted; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.process.network.locked(l.close)
	return nil
}

func (l *listener) close() {
	if n := l.process.network; n.listeners[l.address] == l {
		delete(n.listeners, l.address)
		close(l.accepted)
		for c := range l.accepted {
			c.close(syscall.ECONNRESET, false)
		}
	}
}

type addr string

func (addr) Network() string  { return "tcp" }
func (a addr) String() string { return string(a) }
