package proctest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/child"
)

// Config describes a cluster.
type Config struct {
	// Nodes defaults to 3. They are named n1, n2 and so on.
	Nodes int
	// Proxied sends the traffic between nodes through proxies in this process,
	// which [Cluster.Cut] needs. It does not work with TLS between peers.
	Proxied bool
	// Uninitialised leaves the nodes running, but waiting for `logd cluster init`.
	Uninitialised bool
	// Kafka gives each node a port for Kafka clients.
	Kafka bool
	// Args are added to `logd serve`, and Env to its environment.
	Args, Env []string
	// Program, if set, is run in place of logd, with the same arguments.
	Program string
}

// Cluster is a set of nodes. Its methods, but for Add and Close, and those of
// its nodes may be called concurrently.
type Cluster struct {
	Nodes []*Node

	dir      string
	cfg      Config
	client   *http.Client
	network  *network
	children child.Group
}

// Start returns a cluster that is ready, and that ends with the test. If the
// test fails, it shows what the nodes printed.
func Start(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	c, err := New(t.TempDir(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		c.Close()
		for _, n := range c.Nodes {
			output := n.Log()
			if strings.Contains(output, "\ngoroutine ") || strings.Contains(output, "panic serving") {
				t.Errorf("%s panicked", n.Name)
			}
			if t.Failed() {
				t.Logf("%s printed:\n%s", n.Name, output)
			}
		}
	})
	return c
}

// New returns a cluster that is ready, with its files under dir.
func New(dir string, cfg Config) (_ *Cluster, err error) {
	c := &Cluster{dir: dir, cfg: cfg, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	if cfg.Proxied {
		c.network = newNetwork()
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	for range cmp.Or(cfg.Nodes, 3) {
		if _, err := c.addNode(); err != nil {
			return nil, err
		}
	}
	for _, n := range c.Nodes {
		c.setPeers(n)
	}
	if err := c.StartAll(); err != nil {
		return nil, err
	}
	if cfg.Uninitialised {
		return c, nil
	}
	err = poll(func(ctx context.Context) (bool, error) {
		err := c.Nodes[0].request(ctx, http.MethodPost, "/v1/cluster/init", nil)
		return err == nil, err
	})
	if err = cmp.Or(err, c.WaitReady()); err != nil {
		return nil, err
	}
	return c, nil
}

// Add returns one more node, with all the others as its peers, and not started.
func (c *Cluster) Add() (*Node, error) {
	n, err := c.addNode()
	if err == nil {
		c.setPeers(n)
	}
	return n, err
}

func (c *Cluster) addNode() (*Node, error) {
	ports, err := c.children.Ports(2)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("n%d", len(c.Nodes)+1)
	n := &Node{
		Name: name, Dir: filepath.Join(c.dir, name), LogFile: filepath.Join(c.dir, name+".log"),
		Addr: ports[0], URL: "http://" + ports[0], PeerAddr: ports[1], Env: slices.Clone(c.cfg.Env), cluster: c, Program: c.cfg.Program,
	}
	n.Args = []string{"serve", "--name", name, "--data", n.Dir, "--listen", n.Addr, "--peer-listen", n.PeerAddr}
	if c.cfg.Kafka {
		if ports, err = c.children.Ports(1); err != nil {
			return nil, err
		}
		n.KafkaAddr = ports[0]
		n.Args = append(n.Args, "--kafka-listen", n.KafkaAddr)
	}
	if c.network != nil {
		if n.PeerAddr, err = c.network.addProxy(name, n.PeerAddr); err != nil {
			return nil, err
		}
		n.Args = append(n.Args, "--peer-advertise", n.PeerAddr)
	}
	c.Nodes = append(c.Nodes, n)
	return n, nil
}

func (c *Cluster) setPeers(n *Node) {
	var peers []string
	for _, peer := range c.Nodes {
		peers = append(peers, peer.PeerAddr)
	}
	n.Args = slices.Concat(n.Args, []string{"--peers", strings.Join(peers, ",")}, c.cfg.Args)
}

// Addrs returns the nodes' client addresses.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, n := range c.Nodes {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}

// KafkaAddrs returns the nodes' addresses for Kafka clients. It needs Config.Kafka.
func (c *Cluster) KafkaAddrs() []string {
	var addrs []string
	for _, n := range c.Nodes {
		addrs = append(addrs, n.KafkaAddr)
	}
	return addrs
}

// StartAll starts the nodes that are down, and returns once all answer.
func (c *Cluster) StartAll() error {
	down := slices.DeleteFunc(slices.Clone(c.Nodes), (*Node).Running)
	var errs []error
	for _, n := range down {
		errs = append(errs, n.launch())
	}
	for _, n := range down {
		errs = append(errs, n.await("/healthz"))
	}
	return errors.Join(errs...)
}

// KillAll sends every node SIGKILL at once, and returns when all are gone.
func (c *Cluster) KillAll() {
	for _, n := range c.Nodes {
		n.Signal(syscall.SIGKILL)
	}
	for _, n := range c.Nodes {
		_ = n.Wait()
	}
}

// WaitReady returns once every running node can serve a linearizable read.
func (c *Cluster) WaitReady() error {
	for _, n := range c.Nodes {
		if n.Running() {
			if err := n.WaitReady(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Leader waits for a node that reports itself as the leader, and has a quorum.
func (c *Cluster) Leader() (leader *Node, _ error) {
	err := poll(func(ctx context.Context) (bool, error) {
		for _, n := range c.Nodes {
			if n.Running() && n.isLeader(ctx) {
				leader = n
				return true, nil
			}
		}
		return false, errors.New("no node leads")
	})
	return leader, err
}

func (n *Node) isLeader(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // It may be paused.
	defer cancel()
	claims := func() bool {
		var view api.Cluster
		return n.request(ctx, http.MethodGet, "/v1/cluster", &view) == nil && view.Leader == n.Name
	}
	return claims() && n.request(ctx, http.MethodGet, "/readyz", nil) == nil && claims()
}

func (n *Node) request(ctx context.Context, method, path string, reply any) error {
	req, err := http.NewRequestWithContext(ctx, method, n.URL+path, nil)
	if err != nil {
		return err
	}
	resp, err := n.cluster.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%s %s on %s: %s", method, path, n.Name, body)
	case reply != nil:
		return json.Unmarshal(body, reply)
	}
	return nil
}

// Cut holds back the traffic in one direction between two nodes, until [Cluster.Heal]. As on a broken
// network, nobody is told, and what was sent meanwhile arrives late.
func (c *Cluster) Cut(from, to *Node) {
	if c.network == nil {
		panic("proctest: Cut needs Config.Proxied")
	}
	c.network.cut(from.Name, to.Name)
}

// Isolate cuts n off from every other node, both ways. Clients still reach it.
func (c *Cluster) Isolate(n *Node) {
	for _, other := range c.Nodes {
		if other != n {
			c.Cut(n, other)
			c.Cut(other, n)
		}
	}
}

// Delay delays all traffic between nodes by a random time, up to most. Zero ends
// the delays. It needs Config.Proxied.
func (c *Cluster) Delay(most time.Duration) { c.network.maxDelay.Store(int64(most)) }

// Sever closes the connections between nodes, which loses what is on its way, and
// returns how many there were. It needs Config.Proxied.
func (c *Cluster) Sever() int { return c.network.sever() }

// Heal undoes every cut.
func (c *Cluster) Heal() {
	if c.network != nil {
		c.network.heal()
	}
}

// Close kills the nodes, and frees their ports. It leaves their files.
func (c *Cluster) Close() {
	c.children.Close()
	if c.network != nil {
		c.network.close()
	}
}
