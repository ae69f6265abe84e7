// Package webhook is a route's destination that posts each record to a URL, as a
// CloudEvent in binary mode, signed as Standard Webhooks describes.
//
// Make a handler with [New], and give it to client.Route. Records arrive in order within
// a partition, and at least once, so the receiver should deduplicate on the header
// webhook-id. The body is the record's value, and its other fields are in ce- headers.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/validate"
)

// Config describes a destination. Only URL is required. Errors name the host and the
// status, but nothing else from the Config or a reply, since those may hold secrets.
type Config struct {
	// URL is http or https. A user name and password in it are sent as basic
	// authentication.
	URL string
	// Secrets each add a signature, so that a secret can be rotated without an outage.
	// Each is 24 to 64 random bytes in base64, with or without "whsec_" in front. A
	// signature covers the ID, the timestamp and the body, but not the ce- headers. The
	// default is not to sign.
	Secrets []string
	// Header is sent with every request. It may hold Authorization, for example, but not
	// the headers that the route sets.
	Header http.Header
	// Timeout bounds one request. It defaults to 15s.
	Timeout time.Duration
	// TLS configures https. It defaults to trusting the system's roots.
	TLS *tls.Config
	// Raw sends every value byte for byte, and a tombstone with no body, as unsigned
	// requests always do. Otherwise a signed body is always JSON, because most Standard
	// Webhooks libraries fail on anything else: a tombstone is null, and a value that they
	// cannot parse is {"value_base64":"..."}.
	Raw bool
}

const (
	defaultTimeout = 15 * time.Second
	// maxRetryAfter keeps one mistaken reply from stopping a partition for good.
	maxRetryAfter = time.Hour
	// A reply's body is read only so that its connection can be reused, and only within
	// these limits. maxReplyBytes also bounds its headers.
	maxReplyBytes = 64 << 10
	maxDrain      = 250 * time.Millisecond
	// maxIdleConnections is above the number of partitions that an instance works on
	// at once by default.
	maxIdleConnections = 64
	idleTimeout        = 30 * time.Second
)

type destination struct {
	url       *url.URL
	keys      [][]byte
	raw       bool
	header    http.Header
	timeout   time.Duration
	transport *http.Transport
}

// New returns a handler that posts each record, and succeeds on a 2xx reply.
//
// A network error, a timeout, 408, 429 and 5xx are transient: the record is sent
// again for as long as it takes, and no sooner than Retry-After says, up to an
// hour. 410 Gone halts the route, whatever its OnPoison. Any other reply is a failed
// attempt. Redirects are not followed.
func New(cfg Config) (client.Handler[*client.Tx], error) {
	d, err := newDestination(cfg)
	if err != nil {
		return client.Handler[*client.Tx]{}, err
	}
	return client.OnRecord(func(ctx context.Context, _ *client.Tx, m client.Message) error { return d.send(ctx, m) }), nil
}

func newDestination(cfg Config) (*destination, error) {
	d := &destination{timeout: cmp.Or(cfg.Timeout, defaultTimeout), transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: cfg.TLS.Clone(), ForceAttemptHTTP2: true, DisableCompression: true,
		MaxResponseHeaderBytes: maxReplyBytes, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: idleTimeout,
	}}
	var problems [4]error
	d.url, problems[0] = parseURL(cfg.URL)
	d.keys, problems[1] = parseSecrets(cfg.Secrets)
	d.header, problems[2] = checkHeader(cfg.Header)
	if cfg.Timeout < 0 {
		problems[3] = validate.Invalid("timeout", "it is negative; leave it 0 for the default")
	}
	// Nothing else bounds a handshake that outlives its request.
	d.transport.TLSHandshakeTimeout = d.timeout
	// In HTTP/2 a timeout ends only the stream. Pings close a connection that has gone
	// silent before a request on it times out, so the retry dials again.
	d.transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: d.timeout / 3, PingTimeout: d.timeout / 2}
	d.raw = cfg.Raw || len(d.keys) == 0
	return d, errors.Join(problems[:]...)
}

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && !strings.Contains(u.RawQuery, " ") {
		if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err == nil && port > 0 {
			return u, nil
		}
	}
	return nil, validate.Invalid("url", "it is not an http or https URL, like https://example.com/hooks/orders")
}

func checkHeader(given http.Header) (http.Header, error) {
	header := http.Header{}
	for name, values := range given {
		switch lower := strings.ToLower(name); {
		case lower == "" || strings.Trim(lower, lettersAndDigits+"-_.") != "":
			return nil, validate.Invalid("header", "a name must consist of letters, digits, hyphens, underscores and dots")
		case strings.HasPrefix(lower, attributePrefix), strings.HasPrefix(lower, "webhook-"),
			lower == "content-type", lower == "content-length", lower == "transfer-encoding", lower == "host":
			return nil, validate.Invalid("header", "%s is one that the route sets", name)
		}
		for _, value := range values {
			if !printable(value) {
				return nil, validate.Invalid("header", "the value of %s holds a line break, or another character that is not printable ASCII", name)
			}
			header.Add(name, value)
		}
	}
	return header, nil
}

func (d *destination) request(ctx context.Context, m client.Message) (*http.Request, error) {
	event, body := http.Header{}, m.Value
	if setEventHeaders(event, m); !d.raw {
		body = verifiableBody(event, m)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL cannot be requested")
	}
	req.Header.Set("User-Agent", "logd")
	// A nil value sends no header, but lets net/http retry on a connection that has gone
	// stale.
	req.Header["Idempotency-Key"] = nil
	if user := d.url.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	setTraceHeaders(ctx, req.Header, m)
	maps.Copy(req.Header, d.header)
	maps.Copy(req.Header, event)
	sign(req.Header, d.keys, m.ID(), time.Now(), body)
	return req, nil
}

func (d *destination) send(ctx context.Context, m client.Message) error {
	ctx, cancel := context.WithTimeoutCause(ctx, d.timeout, fmt.Errorf("no reply within %v", d.timeout))
	defer cancel()
	req, err := d.request(ctx, m)
	if err != nil {
		return err
	}
	// A transport, unlike a client, follows no redirect and puts no URL in its errors.
	resp, err := d.transport.RoundTrip(req)
	if err != nil {
		// Drop the quoted part of net/http's error, which comes from the server.
		reason, _, _ := strings.Cut(cmp.Or(context.Cause(ctx), err).Error(), ` "`)
		return client.Transient(fmt.Errorf("post to %s: %s", d.url.Host, reason))
	}
	defer resp.Body.Close()
	status := resp.StatusCode
	if status != http.StatusSwitchingProtocols { // Reading such a body would ignore the context.
		defer time.AfterFunc(maxDrain, cancel).Stop()
		_, _ = io.CopyN(io.Discard, resp.Body, maxReplyBytes)
	}
	if status/100 == 2 {
		return nil
	}
	err = fmt.Errorf("%s answered %s", d.url.Host, strings.TrimSpace(fmt.Sprint(status, " ", http.StatusText(status))))
	switch {
	case status/100 == 3:
		return fmt.Errorf("%w; redirects are not followed, so give the route the final URL", err)
	case status == http.StatusGone:
		return &runner.Halting{Err: fmt.Errorf("%w, and so wants no more records; resume the route once it does, or delete it", err)}
	case status/100 == 5, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return client.Transient(client.RetryAfter(retryAfter(resp.Header, time.Now()), err))
	}
	return err
}

// retryAfter returns 0 if the reply names no time, or none that can be read.
func retryAfter(h http.Header, now time.Time) time.Duration {
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	at, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if serverNow, err := http.ParseTime(h.Get("Date")); err == nil {
		now = serverNow // The two clocks may differ.
	}
	return min(max(at.Sub(now), 0), maxRetryAfter)
}
