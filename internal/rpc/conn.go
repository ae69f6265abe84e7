// Package rpc is a client's connection to a cluster: it picks a node, retries
// by each operation's rule, and combines concurrent commits.
//
// client.Client is defined as a [Conn], which hides this package's methods from users.
// Code in this module converts between the two once, where it crosses between layers:
//
//	c := (*client.Client)(rpc.New(rpc.Config{Nodes: []wire.Backend{engine}}))
//	conn := (*rpc.Conn)(c) // for operations that the public client lacks
package rpc

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// Config describes a connection.
type Config struct {
	// Nodes are nodes of one cluster. There must be at least one.
	Nodes []wire.Backend
	// Remote is true if an attempt can be lost in the network. Each attempt then has a
	// timeout.
	Remote bool
	// RetryTimeout is how long a call keeps retrying after its first failure. It defaults
	// to 30s.
	RetryTimeout time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// TracerProvider is nil unless the client traces.
	TracerProvider trace.TracerProvider
	// OnClose, if set, is called by Close after the background work has ended.
	OnClose func()
}

// Conn is a [wire.Backend] whose calls are retried. It is safe for concurrent use. It has
// no exported fields, because they would be visible on client.Client.
type Conn struct {
	cfg     Config
	nodes   *selector
	commits combiner
	keeper  keeper
	tracer  trace.Tracer
	// skew is the cluster's clock minus this machine's, in nanoseconds.
	skew atomic.Int64
	// defined belongs to package client, whose Client cannot have fields of its own.
	defined sync.Map
	// upcasters does too. Connections made by Through share it.
	upcasters *atomic.Value

	// lifetime ends when the connection is closed. work counts its goroutines.
	lifetime context.Context
	end      context.CancelFunc
	work     sync.WaitGroup
}

// New returns a connection without touching the network.
func New(cfg Config) *Conn {
	cfg.RetryTimeout = cmp.Or(cfg.RetryTimeout, defaultRetryTimeout)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	c := &Conn{cfg: cfg, upcasters: new(atomic.Value)}
	if cfg.TracerProvider != nil {
		c.tracer = cfg.TracerProvider.Tracer("github.com/logd/logd/client")
	}
	c.lifetime, c.end = context.WithCancel(context.Background())
	c.nodes = newSelector(c.lifetime, cfg.Nodes)
	c.keeper.start, c.keeper.filling = time.Now(), map[time.Duration]*keepAliveBatch{}
	c.commits.conn, c.commits.largeSlots = c, make(chan struct{}, maxRequests)
	if len(cfg.Nodes) > 1 {
		c.work.Go(c.nodes.watch)
	}
	return c
}

// Through returns a second connection to the same nodes, with each node wrapped by wrap.
// Tests use it to inject faults. The caller closes it.
func (c *Conn) Through(wrap func(wire.Backend) wire.Backend) *Conn {
	cfg := c.cfg
	cfg.Nodes, cfg.OnClose = nil, nil
	for _, b := range c.cfg.Nodes {
		cfg.Nodes = append(cfg.Nodes, wrap(b))
	}
	second := New(cfg)
	second.upcasters = c.upcasters
	return second
}

// Close cancels the calls in flight and refuses new ones. It may be called more than once.
func (c *Conn) Close() {
	c.commits.mu.Lock() // Nothing is added to c.work once this is released.
	c.end()
	c.commits.mu.Unlock()
	c.work.Wait()
	if c.cfg.OnClose != nil {
		c.cfg.OnClose()
	}
}

// spawn runs work in a goroutine that Close waits for, unless the connection is closed.
func (c *Conn) spawn(work func()) bool {
	c.commits.mu.Lock()
	defer c.commits.mu.Unlock()
	if c.Err() != nil {
		return false
	}
	c.work.Go(work)
	return true
}

// Err returns an error once the connection is closed.
func (c *Conn) Err() error {
	if c.lifetime.Err() == nil {
		return nil
	}
	return api.ErrUnavailable.Errorf("the client is closed")
}

// Bind returns a context that also ends when the connection is closed.
func (c *Conn) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	return cancelledBy(ctx, c.lifetime)
}

// Logger returns where diagnostics go.
func (c *Conn) Logger() *slog.Logger { return c.cfg.Logger }

// Tracer returns nil unless the client traces.
func (c *Conn) Tracer() trace.Tracer { return c.tracer }

// Defined returns the map in which package client keeps the consumers that this process
// has defined, by their keys.
func (c *Conn) Defined() *sync.Map { return &c.defined }

// Upcasters holds the conversions that package client has registered.
func (c *Conn) Upcasters() *atomic.Value { return c.upcasters }

// cancelledBy returns a child of ctx that is also cancelled when other is.
func cancelledBy(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}
