package simnet

import (
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

// windowPoll is how often a waiting writer looks for room.
const windowPoll = 5 * time.Millisecond

// conn is one end of a connection. Only one goroutine may read at a time.
type conn struct {
	process *Process
	peer    *conn
	// link carries the segments in incoming, which hold unread bytes.
	link                      *link
	incoming                  []segment
	unread                    int
	retransmission, keepAlive time.Duration
	// wake rings when the reader has something to look at.
	wake                        *time.Timer
	readDeadline, writeDeadline time.Time
	// err ends reads and writes.
	err error
}

// segment is bytes or, with err, the end of the stream.
type segment struct {
	arrival time.Time
	data    []byte
	err     error
	// unasked marks a reset that only the next keep-alive probe will bring.
	unasked bool
}

func newConn(p *Process, from *link, keepAlive time.Duration) *conn {
	c := &conn{process: p, link: from, keepAlive: keepAlive, retransmission: firstRetransmission, wake: time.NewTimer(0)}
	p.network.conns[c] = true
	return c
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

// setAlarm sets wake to the next event.
func (c *conn) setAlarm() {
	next := c.readDeadline
	if len(c.incoming) > 0 && (next.IsZero() || c.incoming[0].arrival.Before(next)) {
		next = c.incoming[0].arrival
	}
	switch {
	case c.err != nil:
		c.wake.Reset(0)
	case !next.IsZero():
		c.wake.Reset(time.Until(next))
	}
}

// arrived returns the first segment if it is here. One that is due on a cut link is sent again later.
func (c *conn) arrived() *segment {
	if len(c.incoming) == 0 || !passed(c.incoming[0].arrival) {
		return nil
	}
	s := &c.incoming[0]
	if c.link.cuts > 0 || s.err != nil && c.process.network.off[c.peer.process.host] {
		if s.unasked {
			s.arrival = time.Now().Add(c.keepAlive)
		} else {
			s.arrival, c.retransmission = time.Now().Add(c.retransmission), 2*c.retransmission
		}
		return nil
	}
	if pause := c.retransmission / 2; pause >= minStall {
		c.process.network.lastStall = Stall{c.peer.process.host, c.process.host, pause, time.Now()}
	}
	c.retransmission = firstRetransmission
	return s
}

func (c *conn) Read(p []byte) (n int, err error) {
	for {
		c.process.network.locked(func() { n, err = c.tryRead(p) })
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		<-c.wake.C
	}
}

func (c *conn) tryRead(p []byte) (n int, err error) {
	switch {
	case c.err != nil:
		return 0, c.err
	case passed(c.readDeadline):
		return 0, os.ErrDeadlineExceeded
	}
	for s := c.arrived(); s != nil && n < len(p); s = c.arrived() {
		if s.err != nil && n == 0 {
			return 0, s.err
		} else if s.err != nil {
			break
		}
		copied := copy(p[n:], s.data)
		n, c.unread = n+copied, c.unread-copied
		if s.data = s.data[copied:]; len(s.data) == 0 {
			c.incoming = slices.Delete(c.incoming, 0, 1)
		}
	}
	if n == 0 {
		c.setAlarm()
	}
	return n, nil
}

func (c *conn) Write(p []byte) (n int, err error) {
	for {
		sent := false
		c.process.network.locked(func() { sent, err = c.tryWrite(p) })
		if err != nil {
			return 0, err
		} else if sent {
			return len(p), nil
		}
		time.Sleep(windowPoll)
	}
}

func (c *conn) tryWrite(p []byte) (sent bool, _ error) {
	if c.err != nil {
		return false, c.err
	} else if passed(c.writeDeadline) {
		return false, os.ErrDeadlineExceeded
	}
	travel := c.process.network.travelTime(c.peer.link)
	if last := len(c.incoming) - 1; last >= 0 && c.incoming[last].err != nil { // The peer is gone.
		if c.arrived() != nil && passed(c.incoming[last].arrival) {
			return false, syscall.EPIPE
		}
		if end := &c.incoming[last]; end.unasked {
			end.arrival, end.unasked = time.Now().Add(travel), false
			c.setAlarm()
		}
	}
	if c.peer.unread >= windowBytes {
		return false, nil
	}
	c.peer.receive(segment{arrival: time.Now().Add(travel), data: slices.Clone(p)})
	return true, nil
}

func (c *conn) receive(s segment) {
	if c.unread += len(s.data); c.err != nil {
		return
	}
	if c.incoming = append(c.incoming, s); len(c.incoming) == 1 {
		c.setAlarm()
	}
}

func (c *conn) Close() error {
	c.process.network.locked(func() { c.close(io.EOF, false) })
	return nil
}

// close ends this side, and has the peer's reads end with err.
func (c *conn) close(err error, powerLoss bool) {
	if c.err != nil {
		return
	}
	c.fail(net.ErrClosed)
	notice := c.process.network.travelTime(c.peer.link)
	if powerLoss {
		notice = c.peer.keepAlive
		if c.peer.retransmission > firstRetransmission { // Nobody is left to send these again.
			c.peer.incoming = nil
		}
	}
	c.peer.receive(segment{arrival: time.Now().Add(notice), err: err, unasked: powerLoss})
}

func (c *conn) fail(err error) {
	c.err, c.incoming = err, nil
	delete(c.process.network.conns, c)
	c.setAlarm()
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.process.network.locked(func() {
		c.readDeadline = t
		c.setAlarm()
	})
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.process.network.locked(func() { c.writeDeadline = t })
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *conn) LocalAddr() net.Addr  { return addr(c.process.host + ":0") }
func (c *conn) RemoteAddr() net.Addr { return c.peer.LocalAddr() }
