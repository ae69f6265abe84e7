package replica

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// node is a real node whose peer port is behind a proxy. The proxy keeps its address
// across restarts, and can hold up the traffic from chosen nodes.
type node struct {
	*Replica
	ledger  *ledger
	cluster *cluster
	cfg     Config
	proxy   net.Listener
	backend atomic.Pointer[string] // Where the running node listens.
	log     lockedBuffer
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

type cluster struct {
	t     testing.TB
	ctx   context.Context
	nodes []*node
	tune  []func(*Config)

	mu     sync.Mutex
	cuts   map[[2]string]bool // From and to, by name.
	healed chan struct{}
	acked  map[uint64][32]byte
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	return l
}

// planCluster prepares nodes that are each other's peers, and starts none.
func planCluster(t testing.TB, size int, tune ...func(*Config)) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
	t.Cleanup(cancel)
	c := &cluster{t: t, ctx: ctx, tune: tune, cuts: map[[2]string]bool{}, healed: make(chan struct{}), acked: map[uint64][32]byte{}}
	for range size {
		c.plan()
	}
	for _, n := range c.nodes {
		n.cfg.Peers = c.addresses()
	}
	return c
}

// startCluster returns a running cluster. One node alone has no peer port.
func startCluster(t testing.TB, size int, tune ...func(*Config)) *cluster {
	c := planCluster(t, size, tune...)
	if size == 1 {
		c.nodes[0].cfg.Peers, c.nodes[0].cfg.PeerAdvertise = nil, ""
	}
	for _, n := range c.nodes {
		n.start()
	}
	testkit.Check(t, c.nodes[0].Init(c.ctx))
	for _, n := range c.nodes {
		n.sync()
	}
	return c
}

func (c *cluster) addresses() (addresses []string) {
	for _, n := range c.nodes {
		addresses = append(addresses, n.proxy.Addr().String())
	}
	return addresses
}

// plan prepares one more node, whose peers are those so far.
func (c *cluster) plan() *node {
	n := &node{cluster: c}
	n.cfg = Config{
		Dir: c.t.TempDir(), Name: fmt.Sprint("n", len(c.nodes)+1), Peers: c.addresses(),
		Logger:       slog.New(slog.NewTextHandler(&n.log, nil)),
		Store:        store.Options{MemTableBytes: 1 << 20, CacheBytes: 1 << 20},
		MinFreeBytes: 1, ReserveBytes: -1, RaftLog: raftLogFor(c.t),
	}
	n.move()
	for _, tune := range c.tune {
		tune(&n.cfg)
	}
	c.nodes = append(c.nodes, n)
	c.t.Cleanup(func() {
		n.kill()
		_ = n.proxy.Close()
		if c.t.Failed() {
			c.t.Logf("log of %s:\n%s", n.cfg.Name, &n.log)
		}
	})
	return n
}

func (n *node) open() error { return n.openWith(new(ledger)) }

func (n *node) openWith(l *ledger) error {
	cfg := n.cfg
	if cfg.PeerAdvertise != "" {
		cfg.PeerListener = listen(n.cluster.t)
		n.backend.Store(new(cfg.PeerListener.Addr().String()))
	}
	n.ledger = l
	var err error
	if n.Replica, err = Open(n.cluster.ctx, cfg, n.ledger); err != nil {
		n.backend.Store(nil)
	}
	return err
}

func (n *node) start() *node {
	n.cluster.t.Helper()
	testkit.Check(n.cluster.t, n.open())
	return n
}

// closeCleanly closes the node, which must succeed.
func (n *node) closeCleanly() {
	n.cluster.t.Helper()
	err := n.Close()
	n.kill()
	testkit.Check(n.cluster.t, err)
}

// kill stops the node as a crash would: without a leadership transfer or a flush.
func (n *node) kill() {
	if n.Replica != nil {
		n.backend.Store(nil)
		n.Fail(errors.New("killed"))
		_ = n.Close()
		n.Replica = nil
	}
}

func (n *node) wipe() {
	n.kill()
	testkit.Check(n.cluster.t, os.RemoveAll(n.cfg.Dir))
}

func (n *node) sync() {
	n.cluster.t.Helper()
	testkit.Eventually(n.cluster.t, n.cfg.Name+" can read", func() bool {
		testkit.Check(n.cluster.t, n.Err())
		return n.Sync(n.cluster.ctx) == nil
	})
}

// Backup writes a backup that holds everything committed before the call.
func (n *node) Backup(ctx context.Context, w io.Writer) error {
	if err := n.Sync(ctx); err != nil {
		return err
	}
	cut, err := n.OpenBackup(ctx)
	if err != nil {
		return err
	}
	_, err = cut.WriteTo(w)
	return errors.Join(err, cut.Close())
}

// try proposes once, and remembers an acknowledgement.
func (c *cluster) try(ctx context.Context, r *Replica, command []byte) error {
	result, _, err := r.Propose(ctx, command)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	number := binary.BigEndian.Uint64(result)
	if _, taken := c.acked[number]; taken {
		c.t.Errorf("number %d was acknowledged twice", number)
	}
	c.acked[number] = sha256.Sum256(command)
	return nil
}

// randomCommand returns a unique command that does not compress.
func randomCommand(size int) []byte {
	command := make([]byte, 0, size+16)
	for len(command) < max(size, 16) {
		command = binary.LittleEndian.AppendUint64(command, rand.Uint64())
	}
	return command
}

// write proposes commands until count are acknowledged, across any elections.
func (n *node) write(count, size int) {
	n.cluster.t.Helper()
	for range count {
		testkit.Eventually(n.cluster.t, n.cfg.Name+" can write", func() bool {
			testkit.Check(n.cluster.t, n.Err())
			return n.cluster.try(n.cluster.ctx, n.Replica, randomCommand(size)) == nil
		})
	}
}

// load writes through each node, at most once a millisecond, until stop is called. stop
// returns the errors.
func (c *cluster) load(size int, through ...*node) (stop func() []error) {
	var stopped atomic.Bool
	var wg sync.WaitGroup
	failures := make([][]error, len(through))
	for i, n := range through {
		r := n.Replica
		wg.Go(func() {
			for pace := time.Tick(time.Millisecond); !stopped.Load() && r.ctx.Err() == nil; <-pace {
				if err := c.try(c.ctx, r, randomCommand(size)); err != nil {
					failures[i] = append(failures[i], err)
				}
			}
		})
	}
	stop = func() []error {
		stopped.Store(true)
		wg.Wait()
		return slices.Concat(failures...)
	}
	c.t.Cleanup(func() { stop() })
	return stop
}

// awaitWrites returns once count more commands have been acknowledged.
func (c *cluster) awaitWrites(count int) {
	c.t.Helper()
	acked := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.acked)
	}
	goal := acked() + count
	testkit.Eventually(c.t, "more writes succeed", func() bool { return acked() >= goal })
}

// except returns the running nodes other than these.
func (c *cluster) except(left ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.Replica == nil || slices.Contains(left, n) })
}

// leader waits until a running node other than these leads and can serve a read.
func (c *cluster) leader(left ...*node) (leader *node) {
	c.t.Helper()
	testkit.Eventually(c.t, "a node leads", func() bool {
		for _, leader = range c.except(left...) {
			if leader.Leading() && leader.Sync(c.ctx) == nil && leader.Leading() {
				return true
			}
		}
		return false
	})
	return leader
}

func (c *cluster) follower() *node { return c.except(c.leader())[0] }

func (c *cluster) makeLead(n *node) {
	c.t.Helper()
	testkit.Eventually(c.t, n.cfg.Name+" leads", func() bool { return n.Transfer(c.ctx, n.cfg.Name) == nil && n.Leading() })
}

func (c *cluster) awaitVoters(count int) {
	c.t.Helper()
	testkit.Eventually(c.t, fmt.Sprint("there are ", count, " members, all voters"), func() bool {
		c.leader()
		return !slices.ContainsFunc(c.except(), func(n *node) bool { return len(n.members()) != count || len(n.members().Voters()) != count })
	})
}

// verify checks that the running nodes hold the same commands, each once, and
// every acknowledged one under its number.
func (c *cluster) verify() {
	c.t.Helper()
	c.except()[0].write(1, 0) // This decides any write whose outcome was unknown.
	var first map[uint64][32]byte
	for i, n := range c.except() {
		n.sync()
		held := n.ledger.contents(c.t)
		if i == 0 {
			first = held
		}
		seen := map[[32]byte]bool{}
		for number, sum := range held {
			if seen[sum] || first[number] != sum || len(first) != len(held) {
				c.t.Fatalf("%s holds command %d twice, or unlike the other nodes", n.cfg.Name, number)
			}
			seen[sum] = true
		}
		for number, sum := range c.acked {
			if held[number] != sum {
				c.t.Fatalf("%s lost acknowledged command %d", n.cfg.Name, number)
			}
		}
	}
}

// smallLog makes nodes snapshot and compact after a few small commands.
func smallLog(cfg *Config) { cfg.SnapshotBytes, cfg.TrailingBytes = 32<<10, 8<<10 }

// noSpontaneousElections makes the timeouts so long that only a test starts an election.
func noSpontaneousElections(cfg *Config) {
	cfg.ElectionTimeout, cfg.LeaderWait = 10*time.Second, 20*time.Second
}

// writeAndCompact writes 40 entries, and waits until every running node has compacted its
// log beyond index. The nodes need smallLog.
func (c *cluster) writeAndCompact(index uint64) {
	c.t.Helper()
	c.except()[0].write(40, 2<<10)
	testkit.Eventually(c.t, "the logs are compacted", func() bool {
		return !slices.ContainsFunc(c.except(), func(n *node) bool {
			first, _ := n.dir.Log.Bounds()
			return first <= index+1
		})
	})
}

// startHeld starts a node that applies no command until release is called.
func (n *node) startHeld() (release func()) {
	n.ledger = new(ledger)
	_, release = n.hold()
	testkit.Check(n.cluster.t, n.openWith(n.ledger))
	return release
}

// hold makes the node's next apply of a command wait until release is called.
func (n *node) hold() (held <-chan struct{}, release func()) {
	entered, released := make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(entered) })
	n.ledger.before.Store(new(func(entries []store.Entry) error {
		if len(entries) > 0 {
			enter()
			<-released
		}
		return nil
	}))
	release = sync.OnceFunc(func() { close(released) })
	n.cluster.t.Cleanup(release)
	return entered, release
}
