package httpwire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

const (
	// maxReplyBytes bounds a reply. Pages are far smaller; reports on every
	// consumer of a large cluster are the longest.
	maxReplyBytes = 1 << 30
	// maxPresizedBytes bounds the buffer that is allocated up front from a Content-Length.
	maxPresizedBytes = 2 * api.MaxPageBytes
	// maxProblemBytes has room for every lease of a consumer, listed as fenced.
	maxProblemBytes = 8 << 20
)

type remote struct {
	base   string
	client http.Client
	token  string
}

// NewRemote returns the node at baseURL, such as "http://127.0.0.1:7400". A nil
// client means [http.DefaultClient], and an empty token sends none.
//
// A call is one attempt. If it gets no answer from logd, it fails with
// api.ErrUnavailable when it cannot have changed anything, and otherwise with
// api.ErrOutcomeUnknown. Such an error also wraps its cause, like the context's.
func NewRemote(baseURL string, c *http.Client, token string) wire.Backend {
	if c == nil {
		c = http.DefaultClient
	}
	r := &remote{base: strings.TrimRight(baseURL, "/"), client: *c, token: token}
	// A redirect would turn a write into a GET, whose success would look like the write's.
	r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return r
}

func (r *remote) Call(ctx context.Context, req wire.Request) (any, error) {
	resp, err := r.send(ctx, req, BinaryType)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	out := reflect.New(req.Op.Out).Interface()
	frame, err := readBody(resp, maxReplyBytes)
	if err == nil {
		err = decodeFrame(frame, out)
	}
	if err != nil {
		return nil, r.noAnswer(req.Op, true, fmt.Errorf("read the reply: %w", err))
	}
	return out, nil
}

func (r *remote) Download(ctx context.Context, req wire.Request, w io.Writer) error {
	resp, err := r.send(ctx, req, wire.BytesType)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	wire.Announce(w, resp.Header.Get("Content-Type"), resp.ContentLength)
	if _, err := io.Copy(w, resp.Body); err != nil {
		return r.noAnswer(req.Op, true, err)
	}
	return nil
}

// send returns a successful response of the accepted media type.
//
// net/http never repeats a write. It resends a request only if none of it was written, if it
// is a GET, or if it has an Idempotency-Key header. No write is a GET, and a
// commit's key travels inside its batch.
func (r *remote) send(ctx context.Context, req wire.Request, accept string) (*http.Response, error) {
	target, body, mediaType, err := encodeRequest(req.Op, req.In)
	if err != nil {
		return nil, err
	}
	if len(body) > api.MaxRequestBytes {
		return nil, validate.TooLarge("body", len(body), api.MaxRequestBytes, "bytes in a request")
	}
	if err := ctx.Err(); err != nil {
		return nil, r.noAnswer(req.Op, false, err)
	}
	// The request is known to be unsent only if the transport asked for a connection and
	// got none. A transport that reports neither may have sent it.
	var dialing, connected atomic.Bool
	if req.Op.Retry != wire.RetryRead {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GetConn: func(string) { dialing.Store(true) },
			GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
		})
	}
	hr, err := http.NewRequestWithContext(ctx, req.Op.Method, r.base+target, bytes.NewReader(body))
	if err != nil {
		return nil, r.noAnswer(req.Op, false, err)
	}
	hr.Header.Set("Accept", accept)
	if mediaType != "" {
		hr.Header.Set("Content-Type", mediaType)
	}
	if r.token != "" {
		hr.Header.Set("Authorization", "Bearer "+r.token)
	}
	if req.Op.Retry == wire.RetryOnce && req.ID != (wire.RequestID{}) {
		hr.Header.Set(RequestIDHeader, formatRequestID(req.ID))
	}
	resp, err := r.client.Do(hr)
	if err != nil {
		return nil, r.noAnswer(req.Op, connected.Load() || !dialing.Load(), err)
	}
	got := resp.Header.Get("Content-Type")
	if resp.StatusCode/100 == 2 && got == accept {
		return resp, nil
	}
	defer resp.Body.Close()
	if got == ProblemType {
		doc, _ := readBody(resp, maxProblemBytes)
		if refusal := parseProblem(resp.Header, doc); refusal != nil {
			return nil, refusal
		}
	}
	return nil, r.noAnswer(req.Op, true, fmt.Errorf("the reply, with status %d and type %.80q, is not logd's", resp.StatusCode, got))
}

func readBody(resp *http.Response, limit int64) ([]byte, error) {
	if n := resp.ContentLength; n >= 0 && n <= min(limit, maxPresizedBytes) {
		body := make([]byte, n)
		_, err := io.ReadFull(resp.Body, body)
		return body, err
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	if int64(len(body)) > limit {
		return nil, fmt.Errorf("it is longer than %d bytes", limit)
	}
	return body, err
}

// noAnswerError is an *api.Error that also has a cause.
type noAnswerError struct {
	refusal *api.Error
	cause   error
}

func (e *noAnswerError) Error() string   { return e.refusal.Error() }
func (e *noAnswerError) Unwrap() []error { return []error{e.refusal, e.cause} }

// noAnswer returns the error for a call that logd did not answer. Sent says that the
// request may have reached it.
func (r *remote) noAnswer(op *wire.Op, sent bool, cause error) error {
	if wrapper, ok := errors.AsType[*url.Error](cause); ok {
		cause = wrapper.Err // The wrapper repeats the URL, keys included.
	}
	if sent && op.Retry != wire.RetryRead {
		return &noAnswerError{api.ErrOutcomeUnknown.Errorf("no answer from %s, so the %s may or may not have happened: %v", r.base, op.Name, cause), cause}
	}
	return &noAnswerError{api.ErrUnavailable.Errorf("no answer from %s: %v", r.base, cause), cause}
}
