// Package kafkaapi serves Kafka's protocol over a logd backend. It is not for use outside logd:
// programs turn it on with logd.Config.KafkaListen. DESIGN.md says how it works.
package kafkaapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wait"
)

// Config adjusts a server. The zero value is ready for use.
type Config struct {
	// Logger receives the reasons for which connections are closed. The default discards them.
	Logger *slog.Logger
	// Authenticate checks a token's secret, and returns the context for that caller's requests.
	// The default needs no token.
	Authenticate func(ctx context.Context, secret string) (context.Context, error)
	// Open, if set, reports whether a request is served as if Authenticate were nil.
	Open func() bool
}

// Server answers Kafka clients.
type Server struct {
	backend  wire.Backend
	cfg      Config
	listener net.Listener

	// running ends at Close, which then waits for work.
	running context.Context
	stop    context.CancelFunc
	work    sync.WaitGroup

	connections atomic.Int64
	// The budgets of limits.go. Produce has its own, so that it cannot crowd out heartbeats.
	produceFrames, otherFrames, conversions, converted, replies, otherReplies *semaphore.Weighted
}

// Serve answers the connections of listener in the background, until [Server.Close].
func Serve(listener net.Listener, backend wire.Backend, cfg Config) *Server {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	s := &Server{
		backend: backend, cfg: cfg, listener: listener,
		produceFrames: semaphore.NewWeighted(maxFramesBytes),
		otherFrames:   semaphore.NewWeighted(maxFramesBytes),
		conversions:   semaphore.NewWeighted(maxConversions),
		converted:     semaphore.NewWeighted(maxConvertedBytes),
		replies:       semaphore.NewWeighted(maxRepliesBytes),
		otherReplies:  semaphore.NewWeighted(maxOtherRepliesBytes),
	}
	s.running, s.stop = context.WithCancel(context.Background())
	s.work.Go(s.accept)
	return s
}

// Close closes the listener and every connection, and waits for their requests to end. It may be
// called more than once.
func (s *Server) Close() {
	s.stop()
	_ = s.listener.Close()
	s.work.Wait()
}

// Connections returns how many clients' connections are open.
func (s *Server) Connections() int { return int(s.connections.Load()) }

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		if err == nil {
			resetOnClose(socket, true)
		}
		switch {
		case err == nil && s.Connections() < maxConnections:
			s.connections.Add(1)
			s.work.Go(func() {
				defer s.connections.Add(-1)
				s.serve(socket)
			})
		case err == nil:
			_ = socket.Close()
		case errors.Is(err, net.ErrClosed) || wait.For(s.running, acceptPause) != nil:
			return
		default:
			s.cfg.Logger.Warn("cannot accept a Kafka connection", "error", err)
		}
	}
}

// needsToken reports whether a connection must authenticate before it is served.
func (s *Server) needsToken() bool {
	return s.cfg.Authenticate != nil && (s.cfg.Open == nil || !s.cfg.Open())
}
