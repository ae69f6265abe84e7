package client

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Config says how to reach a cluster. The zero Config reaches the node that
// "logd serve" starts on this machine.
type Config struct {
	// Addrs are nodes of one cluster, each "host:port" or a URL. List them all: the client
	// prefers the leader, and leaves a node that has stopped answering after about 1.5s.
	// It defaults to 127.0.0.1:7400.
	Addrs []string
	// Token, if set, is sent as a bearer token.
	Token string
	// TLS configures https addresses. If it is set, "host:port" means https.
	TLS *tls.Config
	// RetryTimeout is how long a call keeps retrying while the cluster is unreachable. It
	// defaults to 30s. A write is retried for at most 90s, whatever this says.
	RetryTimeout time.Duration
	// Logger receives consumers' failures. It defaults to slog.Default().
	Logger *slog.Logger
	// TracerProvider turns tracing on: appends carry their context's span, handlers get spans,
	// and what they append records its cause. The default is off, which costs nothing.
	TracerProvider trace.TracerProvider
}

const defaultAddr = "127.0.0.1:7400"

// Connect returns a client of a cluster. It only validates cfg, and does not use the
// network: the first call finds a live node. HTTP_PROXY and HTTPS_PROXY are obeyed. Call
// [Client.Close] when done.
func Connect(cfg Config) (*Client, error) {
	transport := httpwire.NewTransport(cfg.TLS)
	if len(cfg.Addrs) == 0 {
		cfg.Addrs = []string{defaultAddr}
	}
	var problems []error
	if cfg.RetryTimeout < 0 {
		problems = append(problems, validate.Invalid("retry_timeout", "it is negative; leave it 0 for the default"))
	}
	token := strings.TrimSpace(cfg.Token)
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		problems = append(problems, validate.Invalid("token", "it holds a space or another character that no token has; give the token alone"))
	}
	var nodes []wire.Backend
	for _, addr := range cfg.Addrs {
		base, err := baseURL(strings.TrimSpace(addr), cfg.TLS != nil)
		problems = append(problems, err)
		nodes = append(nodes, httpwire.NewRemote(base, &http.Client{Transport: transport}, token))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return (*Client)(rpc.New(rpc.Config{
		Nodes: nodes, Remote: true, RetryTimeout: cfg.RetryTimeout, Logger: cfg.Logger, OnClose: transport.CloseIdleConnections,
		TracerProvider: cfg.TracerProvider,
	})), nil
}

func baseURL(addr string, secure bool) (string, error) {
	text := addr
	if !strings.Contains(text, "://") {
		if _, _, err := net.SplitHostPort(text); err != nil {
			return "", validate.Invalid("addrs", "%q is neither host:port nor a URL; give each node on its own, like %q", addr, defaultAddr)
		}
		if text = "http://" + addr; secure {
			text = "https://" + addr
		}
	}
	u, err := url.Parse(text)
	switch {
	case err == nil && u.User != nil:
		return "", validate.Invalid("addrs", "the address of %s holds a user name; set Token instead", u.Host)
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(text, "?#,"):
		return "", validate.Invalid("addrs", "%q is not a node's address, like %q or \"https://logd.example:7400\"", addr, defaultAddr)
	case secure && u.Scheme == "http":
		return "", validate.Invalid("addrs", "%q is plain HTTP, but TLS is set; use https", addr)
	}
	return text, nil
}
