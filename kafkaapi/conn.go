package kafkaapi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/internal/protocol/wire"
)

// errProtocol marks the reasons for closing a connection that its client's owner should hear of.
var errProtocol = errors.New("refused")

// conn is one client's connection. One goroutine reads its frames, and another answers them in
// order. Handlers run on the second, so they may use the fields without a lock.
type conn struct {
	*Server
	socket net.Conn
	// orderly is set once the connection is no longer to end with a reset. See reset.go.
	orderly atomic.Bool
	// open ends when the client has gone, or the server closes.
	open     context.Context
	frames   chan frame
	produces produceQueue

	// caller is the context for the backend's calls. It is open, with the identity from signIn.
	caller   context.Context
	signedIn atomic.Bool
	// backend becomes a signedInBackend at signIn, and lapsed is why that closed the connection.
	backend wire.Backend
	lapsed  error
	sasl    saslStep
	// bareFrame, if set, is given the next frame, which has no header, and returns the reply's
	// bytes. Version 0 of SaslHandshake is followed by such a frame.
	bareFrame func(data []byte) ([]byte, error)
}

// request is the header of one request, and its connection.
type request struct {
	*conn
	// ctx carries the caller's identity, and ends when the client has gone.
	ctx           context.Context
	correlationID int32
	clientID      string
}

func (s *Server) serve(socket net.Conn) {
	open, hangUp := context.WithCancel(s.running)
	c := &conn{Server: s, socket: socket, open: open, caller: open, backend: s.backend, frames: make(chan frame, maxQueuedFrames)}
	defer context.AfterFunc(s.running, c.close)()
	var readErr error
	go func() {
		defer close(c.frames)
		defer hangUp()
		if readErr = c.readFrames(); errors.Is(readErr, errProtocol) {
			c.endInOrder()
		}
	}()
	err := c.answerAll()
	if hangUp(); errors.Is(err, errProtocol) {
		c.endInOrder()
	}
	c.close()
	for f := range c.frames {
		f.release()
	}
	if err = errors.Join(err, readErr, c.lapsed); errors.Is(err, errProtocol) {
		s.cfg.Logger.Info("closed a Kafka connection", "client", socket.RemoteAddr().String(), "reason", err)
	}
}

// answerAll lets a panic end only its connection, as net/http does. A client would otherwise take
// the same request to each node in turn.
func (c *conn) answerAll() error {
	defer func() {
		if p := recover(); p != nil {
			c.cfg.Logger.Error("a Kafka request panicked", "client", c.socket.RemoteAddr().String(), "panic", p, "stack", string(debug.Stack()))
			c.releaseQueued()
		}
	}()
	err := c.answerFrames()
	_ = c.answerProduces()
	return err
}

func (c *conn) readFrames() error {
	in := bufio.NewReader(c.socket)
	for {
		f, err := c.readFrame(in)
		if err != nil {
			return err
		}
		c.frames <- f // This ends, because serve drains the channel.
	}
}

// answerFrames answers every frame that was read, even after the client has gone: a producer that
// wants no acknowledgement may close its connection at once.
func (c *conn) answerFrames() error {
	began := time.Now()
	idle := time.NewTimer(idleTimeout)
	defer idle.Stop()
	for {
		if idle.Reset(idleTimeout); !c.admitted() {
			idle.Reset(signInTimeout - time.Since(began))
		}
		select {
		case <-idle.C:
			return nil
		case f, ok := <-c.frames:
			if !ok {
				return nil
			}
			err := c.answer(f)
			if err == nil && (len(c.frames) == 0 || c.produces.full()) {
				err = c.answerProduces()
			}
			if err != nil && (c.open.Err() == nil || errors.Is(err, errProtocol)) {
				return err
			}
		}
	}
}

func (c *conn) answer(f frame) error {
	defer f.release()
	if f.key() != kmsg.Produce {
		if err := c.answerProduces(); err != nil {
			return err
		}
	}
	if handle := c.bareFrame; handle != nil {
		c.bareFrame = nil
		reply, err := handle(f.data)
		if err != nil {
			return err
		}
		return c.writeFrame(append(make([]byte, 4), reply...))
	}
	r, req, body, err := c.readHeader(f)
	if err != nil {
		return err
	}
	handler, ok := handlerOf(req)
	if !ok {
		return r.refuseUnsupported(req, body)
	}
	if err := decode(req, body); err != nil {
		return errMalformed(req, err)
	}
	resp, err := handler.answer(r, req)
	if resp != nil {
		resp.SetVersion(req.GetVersion())
		err = errors.Join(err, r.reply(resp))
	}
	return err
}

// readHeader returns a frame's header, an empty request of its API and version, and its body.
func (c *conn) readHeader(f frame) (r *request, req kmsg.Request, body []byte, err error) {
	in := kbin.Reader{Src: f.data}
	key, version := kmsg.Key(in.Int16()), in.Int16()
	r = &request{conn: c, ctx: c.caller, correlationID: in.Int32()}
	if id := in.NullableString(); id != nil {
		r.clientID = *id
	}
	if req = key.Request(); req == nil || !in.Ok() {
		return nil, nil, nil, fmt.Errorf("%w: a frame is no Kafka request", errProtocol)
	}
	if key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate && !c.admitted() {
		return nil, nil, nil, fmt.Errorf("%w: this node needs a token; give it as the password of SASL/PLAIN", errProtocol)
	}
	if req.SetVersion(version); req.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	return r, req, in.Src, nil
}

func decode(req kmsg.Request, body []byte) error {
	if produce, ok := req.(*kmsg.ProduceRequest); ok { // Only its frames are too large to trust their counts.
		if err := checkProduceCounts(produce, body); err != nil {
			return err
		}
	}
	return req.ReadFrom(body)
}

func errMalformed(req kmsg.Request, err error) error {
	return fmt.Errorf("%w: a %s request is malformed: %w", errProtocol, kmsg.NameForKey(req.Key()), err)
}

// reply sends any response but fetched records. It does not wait for room, because it would hold
// the memory meanwhile.
func (r *request) reply(resp kmsg.Response) error {
	data := r.appendReply(nil, resp)
	if cost := int64(min(len(data), maxOtherRepliesBytes)); cost > freeReplyBytes {
		if !r.otherReplies.TryAcquire(cost) {
			return fmt.Errorf("%w: there is no room for a reply of %d bytes until other clients have read theirs", errProtocol, len(data))
		}
		defer r.otherReplies.Release(cost)
	}
	return r.writeFrame(data)
}

// appendReply appends a frame for writeFrame to an empty buffer.
func (r *request) appendReply(buf []byte, resp kmsg.Response) []byte {
	if resp.Key() != kmsg.ApiVersions.Int16() {
		r.endInOrder()
	}
	buf = kbin.AppendInt32(append(buf, 0, 0, 0, 0), r.correlationID)
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		buf = append(buf, 0) // The header has no tagged fields.
	}
	return resp.AppendTo(buf)
}

// signIn makes a token the connection's identity. A node that asks for no tokens accepts any.
func (c *conn) signIn(secret string) error {
	if !c.needsToken() {
		return nil
	}
	caller, err := c.cfg.Authenticate(c.open, secret)
	if err == nil {
		c.caller, c.backend = caller, signedInBackend{c.backend, c}
		c.signedIn.Store(true)
	}
	return err
}

// admitted reports whether the connection has a token, or needs none.
func (c *conn) admitted() bool { return c.signedIn.Load() || !c.needsToken() }
