package replica

import (
	"bytes"
	"io"
	"net"

	"github.com/logd/logd/internal/cluster/peer"
)

// move gives the node a new peer address.
func (n *node) move() {
	if n.proxy != nil {
		_ = n.proxy.Close()
	}
	proxy := listen(n.cluster.t)
	n.proxy, n.cfg.PeerAdvertise = proxy, proxy.Addr().String()
	name := n.cfg.Name
	go func() {
		for {
			conn, err := proxy.Accept()
			if err != nil {
				return
			}
			go n.forward(conn, name)
		}
	}()
}

func (n *node) forward(in net.Conn, name string) {
	defer in.Close()
	backend := n.backend.Load()
	if backend == nil {
		return
	}
	out, err := net.Dial("tcp", *backend)
	if err != nil {
		return
	}
	defer out.Close()
	var greeting bytes.Buffer
	var hello struct{ From peer.Identity }
	_ = peer.Receive(io.TeeReader(in, &greeting), &hello) // It is unreadable under TLS.
	done := make(chan struct{}, 2)
	pipe := func(to io.Writer, from io.Reader, link [2]string) {
		_, _ = io.Copy(heldWriter{to, n.cluster, link}, from)
		done <- struct{}{}
	}
	go pipe(out, io.MultiReader(&greeting, in), [2]string{hello.From.Name, name})
	go pipe(in, out, [2]string{name, hello.From.Name})
	<-done
}

// heldWriter delays what crosses a cut link until it heals, as TCP would.
type heldWriter struct {
	w       io.Writer
	cluster *cluster
	link    [2]string
}

func (h heldWriter) Write(p []byte) (int, error) {
	for {
		h.cluster.mu.Lock()
		cut, healed := h.cluster.cuts[h.link], h.cluster.healed
		h.cluster.mu.Unlock()
		if !cut {
			return h.w.Write(p)
		}
		select {
		case <-healed:
		case <-h.cluster.ctx.Done():
			return 0, h.cluster.ctx.Err()
		}
	}
}

// cut holds up everything that from sends to any of to.
func (c *cluster) cut(from *node, to ...*node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range to {
		c.cuts[[2]string{from.cfg.Name, n.cfg.Name}] = true
	}
}

func (c *cluster) isolate(n *node) {
	for _, other := range c.except(n) {
		c.cut(n, other)
		c.cut(other, n)
	}
}

func (c *cluster) heal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.cuts)
	close(c.healed)
	c.healed = make(chan struct{})
}
