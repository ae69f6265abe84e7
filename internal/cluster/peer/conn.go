package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	// writeTimeout is the time allowed for a write, plus a second for each MiB.
	writeTimeout = 10 * time.Second
	// cancelGrace lets a cancelled caller finish writing its frame. Half a frame would end
	// the connection for every caller.
	cancelGrace     = 250 * time.Millisecond
	readBufferBytes = 32 << 10
)

// ErrNotSent marks the failure of a call that the peer certainly did not receive.
var ErrNotSent = errors.New("not sent")

func notSent(err error) error { return fmt.Errorf("%w: %w", ErrNotSent, err) }

// conn carries many calls at once, in one direction.
type conn struct {
	net.Conn
	writing chan struct{} // Holds a token while a frame is written.
	ctx     context.Context
	// cancel closes the connection, with a cause.
	cancel context.CancelCauseFunc

	mu       sync.Mutex
	lastCall uint64
	waiting  map[uint64]chan frame
}

// newConn closes raw when ctx ends, even if TLS is layered over it by then:
// closing a TLS connection itself could block.
func newConn(ctx context.Context, raw net.Conn) *conn {
	ctx, cancel := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	return &conn{Conn: raw, writing: make(chan struct{}, 1), ctx: ctx, cancel: cancel, waiting: map[uint64]chan frame{}}
}

func (c *conn) write(ctx context.Context, call uint64, kind Kind, parts [][]byte) error {
	size := bodyBytes(parts)
	if size > MaxBodyBytes {
		return notSent(fmt.Errorf("%d bytes is over the limit of %d", size, MaxBodyBytes))
	}
	select {
	case c.writing <- struct{}{}:
		defer func() { <-c.writing }()
	case <-ctx.Done():
		return notSent(context.Cause(ctx))
	case <-c.ctx.Done():
		return notSent(context.Cause(c.ctx))
	}
	_ = c.SetWriteDeadline(time.Now().Add(writeTimeout + time.Duration(size>>20)*time.Second))
	defer context.AfterFunc(ctx, func() { _ = c.SetWriteDeadline(time.Now().Add(cancelGrace)) })()
	whole, err := writeFrame(c.Conn, call, kind, parts...)
	if err == nil {
		return nil
	}
	c.cancel(err)
	if whole {
		return err
	}
	return notSent(err)
}

func (c *conn) call(ctx context.Context, kind Kind, parts [][]byte) ([]byte, error) {
	replied := make(chan frame, 1)
	c.mu.Lock()
	c.lastCall++
	call := c.lastCall
	c.waiting[call] = replied
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		delete(c.waiting, call)
		c.mu.Unlock()
	}()

	if err := c.write(ctx, call, kind, parts); err != nil {
		return nil, err
	}
	var reply frame
	select {
	case reply = <-replied:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.ctx.Done():
		if len(replied) == 0 {
			return nil, context.Cause(c.ctx)
		}
		reply = <-replied
	}
	if reply.kind != replyOK {
		return nil, errors.New(string(reply.body))
	}
	return reply.body, nil
}

// read passes each frame to handle until the connection ends.
func (c *conn) read(handle func(frame)) {
	r := bufio.NewReaderSize(c.Conn, readBufferBytes)
	for {
		f, err := readFrame(r, MaxBodyBytes)
		if err != nil {
			c.cancel(fmt.Errorf("connection lost: %w", err))
			return
		}
		handle(f)
	}
}

func (c *conn) deliverReply(f frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if replied, ok := c.waiting[f.call]; ok {
		delete(c.waiting, f.call)
		replied <- f
	}
}

// Stream is a dedicated connection for one long transfer.
type Stream struct {
	conn *conn
	// IdleTimeout is how long one read or write may take.
	IdleTimeout time.Duration
}

const defaultStreamIdle = 30 * time.Second

// Abort breaks the stream, from any goroutine.
func (s *Stream) Abort() { s.conn.cancel(net.ErrClosed) }

func (s *Stream) Read(p []byte) (int, error) {
	_ = s.conn.SetReadDeadline(time.Now().Add(s.IdleTimeout))
	return s.conn.Read(p)
}

func (s *Stream) Write(p []byte) (int, error) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(s.IdleTimeout))
	return s.conn.Write(p)
}
