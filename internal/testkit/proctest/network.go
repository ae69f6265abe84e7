package proctest

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/internal/cluster/peer"
)

// network is a proxy in front of each node's peer port. All connections come
// from loopback, so it learns who is calling from the caller's greeting.
type network struct {
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup
	// maxDelay is a time.Duration.
	maxDelay atomic.Int64

	mu sync.Mutex
	// cuts holds, by the names of sender and receiver, a channel closed on healing.
	cuts map[[2]string]chan struct{}
	// callers holds the connections that are being relayed.
	callers map[net.Conn]bool
}

func newNetwork() *network {
	n := &network{cuts: map[[2]string]chan struct{}{}, callers: map[net.Conn]bool{}}
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

func (n *network) close() {
	n.stop()
	n.heal()
	n.work.Wait()
}

func (n *network) cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if key := [2]string{from, to}; n.cuts[key] == nil {
		n.cuts[key] = make(chan struct{})
	}
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, healed := range n.cuts {
		close(healed)
	}
	clear(n.cuts)
}

func (n *network) track(caller net.Conn) (forget func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.callers[caller] = true
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.callers, caller)
	}
}

func (n *network) sever() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	for caller := range n.callers {
		_ = caller.Close()
	}
	return len(n.callers)
}

// awaitOpen blocks while the direction between two nodes is cut.
func (n *network) awaitOpen(from, to string) {
	n.mu.Lock()
	healed := n.cuts[[2]string{from, to}]
	n.mu.Unlock()
	if healed != nil {
		<-healed
	}
}

// addProxy returns the address of a new proxy for the named node.
func (n *network) addProxy(name, address string) (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(n.ctx, func() { _ = l.Close() })
	n.work.Go(func() {
		for {
			caller, err := l.Accept()
			if err != nil {
				return
			}
			n.work.Go(func() { n.relay(caller, name, address) })
		}
	})
	return l.Addr().String(), nil
}

func (n *network) relay(caller net.Conn, name, address string) {
	defer caller.Close()
	defer n.track(caller)()
	defer context.AfterFunc(n.ctx, func() { _ = caller.Close() })()
	var greeting bytes.Buffer
	var hello struct{ From peer.Identity }
	if peer.Receive(io.TeeReader(caller, &greeting), &hello) != nil {
		return
	}
	n.awaitOpen(hello.From.Name, name)
	callee, err := (&net.Dialer{}).DialContext(n.ctx, "tcp", address)
	if err != nil {
		return
	}
	n.work.Go(func() { n.copy(caller, callee, name, hello.From.Name) })
	n.copy(callee, io.MultiReader(&greeting, caller), hello.From.Name, name)
}

// copy copies one direction. A cut holds back the end of the stream too.
func (n *network) copy(dst net.Conn, src io.Reader, from, to string) {
	defer dst.Close()
	buf := make([]byte, 64<<10)
	for {
		size, readErr := src.Read(buf)
		if most := n.maxDelay.Load(); most > 0 {
			time.Sleep(time.Duration(rand.Int64N(most)))
		}
		n.awaitOpen(from, to)
		if _, err := dst.Write(buf[:size]); err != nil || readErr != nil {
			return
		}
	}
}
