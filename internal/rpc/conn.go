// Package rpc is a client's connection to a cluster: it picks a node, retries
// by each operation's rule, and combines concurrent commits.
//
// A client.Client is a [Conn] under another name, so code in this module converts
// between them, and users see neither the constructor nor these methods:
//
//	c := (*client.Client)(rpc.New(rpc.Config{Nodes: []wire.Backend{engine}}))
//	report, err := wire.GetConsumer.Call(ctx, (*rpc.Conn)(c), &key)
package rpc

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// Config describes a connection.
type Config struct {
	// Nodes are the ways into one cluster. There must be at least one.
	Nodes []wire.Backend
	// Remote says that an attempt can be lost on its way, so each has a timeout.
	Remote bool
	// RetryTimeout is how long a call keeps failing before it gives up. It
	// defaults to 30s.
	RetryTimeout time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// OnClose, if set, is called once nothing is in flight any more.
	OnClose func()
}

// Conn is a [wire.Backend] whose calls are retried. It has no exported field,
// because those would show on client.Client.
type Conn struct {
	cfg     Config
	nodes   *nodes
	commits combiner
	// skew is the cluster's clock less this machine's, in nanoseconds.
	skew atomic.Int64
	// defined holds what package client knows of each consumer that this process
	// has defined.
	defined sync.Map

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup
}

// New returns a connection without touching the network.
func New(cfg Config) *Conn {
	cfg.RetryTimeout = cmp.Or(cfg.RetryTimeout, defaultRetryTimeout)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	c := &Conn{cfg: cfg}
	c.life, c.end = context.WithCancel(context.Background())
	c.nodes = newNodes(c.life, cfg.Nodes)
	c.commits.conn = c
	if len(cfg.Nodes) > 1 {
		c.work.Go(c.nodes.watch)
	}
	return c
}

// Through returns a second connection to the same nodes, whose every attempt
// passes through what wrap returns.
func (c *Conn) Through(wrap func(wire.Backend) wire.Backend) *Conn {
	cfg := c.cfg
	cfg.Nodes, cfg.OnClose = nil, nil
	for _, b := range c.cfg.Nodes {
		cfg.Nodes = append(cfg.Nodes, wrap(b))
	}
	return New(cfg)
}

// Close ends the calls in flight and refuses new ones. It may be repeated.
func (c *Conn) Close() {
	c.commits.mu.Lock() // Nothing is added to c.work once this is released.
	c.end()
	c.commits.mu.Unlock()
	c.work.Wait()
	if c.cfg.OnClose != nil {
		c.cfg.OnClose()
	}
}

// Err returns an error once the connection is closed.
func (c *Conn) Err() error {
	if c.life.Err() == nil {
		return nil
	}
	return api.ErrUnavailable.Errorf("the client is closed")
}

// Bind returns a context that also ends when the connection is closed.
func (c *Conn) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	return endingWith(ctx, c.life)
}

// Logger returns where diagnostics go.
func (c *Conn) Logger() *slog.Logger { return c.cfg.Logger }

// Defined returns the consumers that this process has defined, by their keys.
func (c *Conn) Defined() *sync.Map { return &c.defined }

func endingWith(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}
