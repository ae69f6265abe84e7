package logdtest

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/rpc"
)

// Cluster is three nodes, numbered from 0, that talk to each other and to their
// clients over loopback. Call its methods from the test's goroutine.
type Cluster struct {
	t       testing.TB
	log     *slog.Logger
	members [3]*member
	client  *client.Client
}

// member keeps a node's directory and ports while it is stopped, so that nothing
// else on the machine can take them.
type member struct {
	cfg    logd.Config
	node   atomic.Pointer[logd.Node]
	server *httptest.Server
	peers  *heldPort
	kafka  *heldPort
}

// NewCluster starts a cluster with the given topics, and returns once it has a leader. It
// stops when the test ends.
func NewCluster(t testing.TB, topics ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, log: newLogger(t)}
	var peers []string
	for i := range c.members {
		m := &member{cfg: logd.Config{Dir: t.TempDir(), Name: fmt.Sprintf("n%d", i)}, peers: newHeldPort(t), kafka: newHeldPort(t)}
		m.cfg.Logger = c.log.With("node", m.cfg.Name)
		m.server = httptest.NewServer(m)
		c.members[i], peers = m, append(peers, m.peers.listener.Addr().String())
		t.Cleanup(func() {
			c.Stop(i)
			m.server.Close()
		})
	}
	for i, m := range c.members {
		m.cfg.Peers = peers
		c.Start(i)
	}
	c.client = c.Connect()

	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	if _, err := c.members[0].node.Load().Client().InitCluster(ctx); err != nil {
		t.Fatalf("logdtest: %v", err)
	}
	c.Leader()
	declareTopics(t, c.client, topics)
	return c
}

// Client returns the cluster's shared client.
func (c *Cluster) Client() *client.Client { return c.client }

// Connect returns a new client of the given nodes, or of all if none is given. It is
// closed when the test ends.
func (c *Cluster) Connect(nodes ...int) *client.Client {
	c.t.Helper()
	var addrs []string
	for i, addr := range c.Addrs() {
		if len(nodes) == 0 || slices.Contains(nodes, i) {
			addrs = append(addrs, addr)
		}
	}
	connected, err := client.Connect(client.Config{Addrs: addrs, Logger: c.log})
	if err != nil {
		c.t.Fatalf("logdtest: %v", err)
	}
	c.t.Cleanup(func() { connected.Close() })
	return connected
}

// Addrs returns the nodes' URLs.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, m := range c.members {
		addrs = append(addrs, m.server.URL)
	}
	return addrs
}

// KafkaAddrs returns the nodes' addresses for Kafka clients.
func (c *Cluster) KafkaAddrs() []string {
	var addrs []string
	for _, m := range c.members {
		addrs = append(addrs, m.kafka.listener.Addr().String())
	}
	return addrs
}

// Leader waits until there is a leader and all three nodes are voters, and returns its
// number.
func (c *Cluster) Leader() int {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	for rpc.Sleep(ctx, 2*time.Millisecond) {
		for i, m := range c.members {
			node := m.node.Load()
			if node == nil {
				continue
			}
			view, _ := node.Client().Cluster(ctx)
			voters := slices.DeleteFunc(view.Members, func(m api.Member) bool { return !m.Voter })
			if view.Leader == m.cfg.Name && len(voters) == len(c.members) {
				return i
			}
		}
	}
	c.t.Fatalf("logdtest: no node became leader within %v; are two of them running?", waitLimit)
	return 0
}

// Stop stops a node, and keeps its data and addresses. It does nothing if the node is
// stopped.
func (c *Cluster) Stop(node int) {
	c.t.Helper()
	m := c.members[node]
	if running := m.node.Swap(nil); running != nil {
		m.server.CloseClientConnections()
		if err := running.Close(); err != nil {
			c.t.Errorf("logdtest: stop node %d: %v", node, err)
		}
	}
}

// Start restarts a stopped node. It does nothing if the node is running.
func (c *Cluster) Start(node int) {
	c.t.Helper()
	m := c.members[node]
	if m.node.Load() != nil {
		return
	}
	m.cfg.PeerListener, m.cfg.KafkaListener = m.peers.newListener(), m.kafka.newListener()
	running, err := logd.Open(context.Background(), m.cfg)
	if err != nil {
		c.t.Fatalf("logdtest: start node %d: %v", node, err)
	}
	m.node.Store(running)
}

func (m *member) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	node := m.node.Load()
	if node == nil {
		panic(http.ErrAbortHandler) // Close the connection, as a stopped node would.
	}
	node.Handler().ServeHTTP(w, r)
}

// heldPort keeps an address open across a node's restarts. While the node is stopped,
// it resets the connections that arrive.
type heldPort struct {
	listener net.Listener
	current  atomic.Pointer[nodeListener]
}

// nodeListener is a heldPort's listener for one run of a node. Closing it leaves the port
// open.
type nodeListener struct {
	net.Listener
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newHeldPort(t testing.TB) *heldPort {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("logdtest: %v", err)
	}
	p := &heldPort{listener: listener}
	p.newListener().Close()
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			l := p.current.Load()
			select {
			case l.conns <- conn:
			case <-l.closed:
				_ = conn.(*net.TCPConn).SetLinger(0) // Kafka clients take an orderly end for a lack of TLS.
				conn.Close()
			}
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.current.Load().Close()
		accepting.Wait()
	})
	return p
}

func (p *heldPort) newListener() net.Listener {
	l := &nodeListener{Listener: p.listener, conns: make(chan net.Conn), closed: make(chan struct{})}
	p.current.Store(l)
	return l
}

func (l *nodeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *nodeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}
