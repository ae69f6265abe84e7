package kafkaapi

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

const plainMechanism = "PLAIN"

func init() {
	register(0, 1, (*request).saslHandshake)
	register(0, 1, (*request).saslAuthenticate)
}

// saslHandshake agrees on PLAIN. A connection has one attempt, and one identity for its life.
func (r *request) saslHandshake(req *kmsg.SASLHandshakeRequest) (kmsg.Response, error) {
	resp := &kmsg.SASLHandshakeResponse{SupportedMechanisms: []string{plainMechanism}}
	switch {
	case r.sasl != saslUnused:
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return resp, fmt.Errorf("%w: a second SASL handshake", errProtocol)
	case req.Mechanism != plainMechanism:
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return resp, fmt.Errorf("%w: the only SASL mechanism is PLAIN, with a token as the password", errProtocol)
	}
	if r.sasl = saslAgreed; req.Version == 0 {
		r.bareFrame = func(message []byte) ([]byte, error) { return nil, r.authenticatePlain(message) }
	}
	return resp, nil
}

// saslAuthenticate closes the connection without an answer if the node cannot tell whether the
// token is valid, because clients take any error here as final.
func (r *request) saslAuthenticate(req *kmsg.SASLAuthenticateRequest) (kmsg.Response, error) {
	err := r.authenticatePlain(req.SASLAuthBytes)
	if refused, ok := errors.AsType[*kafkaError](err); ok {
		return &kmsg.SASLAuthenticateResponse{ErrorCode: errorCode(refused), ErrorMessage: errorMessage(refused)}, err
	} else if err != nil {
		return nil, err
	}
	return &kmsg.SASLAuthenticateResponse{}, nil
}

// saslStep is how far a connection has come with SASL.
type saslStep int

const (
	saslUnused saslStep = iota
	saslAgreed
	saslEnded
)

// authenticatePlain takes a message of RFC 4616: a user to act as, a user and a password. The users
// are ignored. No error repeats any of the three, since a token may have been put in the wrong one.
func (c *conn) authenticatePlain(message []byte) error {
	refuse := func(code *kerr.Error, reason any) error {
		return fmt.Errorf("%w: %w", errProtocol, refusal(code, "%v", reason))
	}
	if c.sasl != saslAgreed {
		return refuse(kerr.IllegalSaslState, "SaslAuthenticate must follow SaslHandshake, once")
	}
	c.sasl = saslEnded
	parts := strings.SplitN(string(message), "\x00", 4)
	if len(parts) != 3 || parts[2] == "" {
		return refuse(kerr.SaslAuthenticationFailed, "the message of SASL/PLAIN needs any user name, and a token as its password")
	}
	err := c.signIn(parts[2])
	if errors.Is(err, api.ErrUnauthenticated) {
		return refuse(kerr.SaslAuthenticationFailed, err)
	}
	return err
}

// signedInBackend is the backend of a connection that has a token. Once that has been revoked or has
// expired, it closes the connection without an answer. Clients take an error in an answer as final,
// whereas they now authenticate again, and either have a newer token or are told what is wrong.
type signedInBackend struct {
	wire.Backend
	conn *conn
}

func (b signedInBackend) Call(ctx context.Context, req wire.Request) (any, error) {
	out, err := b.Backend.Call(ctx, req)
	if errors.Is(err, api.ErrUnauthenticated) {
		b.conn.lapsed = fmt.Errorf("%w: %w", errProtocol, err)
		_ = b.conn.socket.Close()
	}
	return out, err
}
