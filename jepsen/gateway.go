package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit/proctest"
)

// A requestFault is a way in which a gateway mishandles a write.
type requestFault int32

const (
	noRequestFault requestFault = iota
	// dropReply hangs up after the node has answered with success.
	dropReply
	// deliverLate hangs up at once, and delivers the request later.
	deliverLate
	// deliverTwice delivers a request that succeeded again, later.
	deliverTwice
)

const (
	// requestFaultOneIn leaves most writes alone, so that retries get through.
	requestFaultOneIn = 3
	// maxLateness is above the workloads' lease and acknowledgement timeouts.
	maxLateness = 3 * time.Second
)

// requestFaults is the fault that all the gateways are injecting, and how often they
// have.
type requestFaults struct {
	current  atomic.Int32
	injected atomic.Int64
	// late counts the requests that are still to be delivered.
	late sync.WaitGroup
}

// gateway is a proxy between the clients and one node.
type gateway struct {
	node *proctest.Node
	addr string
	// binary and json go through the gateway, and direct past it.
	binary, direct binaryClient
	json           jsonClient

	requestFaults *requestFaults
	server        *http.Server
	client        *http.Client
}

func newGateway(node *proctest.Node, m *requestFaults) (*gateway, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	g := &gateway{
		node: node, addr: listener.Addr().String(), requestFaults: m,
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}},
	}
	g.binary, g.direct = binaryClient{httpwire.NewRemote("http://"+g.addr, g.client, "")}, binaryClient{httpwire.NewRemote(node.URL, g.client, "")}
	g.json = jsonClient{g.binary, "http://" + g.addr, g.client}
	g.server = &http.Server{Handler: g}
	go func() { _ = g.server.Serve(listener) }()
	return g, nil
}

func (g *gateway) close() error {
	defer g.client.CloseIdleConnections()
	return g.server.Close()
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		hangUp()
	}
	t := noRequestFault
	if req.Method != http.MethodGet && rand.N(requestFaultOneIn) == 0 {
		t = requestFault(g.requestFaults.current.Load())
	}
	if t == deliverLate {
		g.later(req, body)
		hangUp()
	}

	resp, err := g.forward(req.Context(), req, body)
	if errors.Is(err, syscall.ECONNREFUSED) {
		// Without the gateway, the client would know that nothing was sent.
		w.Header().Set("Content-Type", httpwire.ProblemType)
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprintf(w, `{"status":503,"code":%q,"detail":"the node is down"}`, string(api.ErrUnavailable))
		return
	}
	if err != nil {
		hangUp()
	}
	defer resp.Body.Close()
	switch succeeded := resp.StatusCode == http.StatusOK; {
	case succeeded && t == dropReply:
		g.requestFaults.injected.Add(1)
		hangUp()
	case succeeded && t == deliverTwice && repeatable(req):
		g.later(req, body)
	}
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	if _, err := io.Copy(w, resp.Body); err != nil {
		hangUp()
	}
}

func hangUp() { panic(http.ErrAbortHandler) }

// repeatable reports whether a client might retry a request. Of those that the workloads
// send, only a commit without an ID is never retried.
func repeatable(req *http.Request) bool {
	commits := req.URL.Path == wire.Commit.Path || strings.HasSuffix(req.URL.Path, "/records")
	return !commits || req.Header.Get(httpwire.RequestIDHeader) != "" || req.Header.Get(idempotencyHeader) != ""
}

// singleRequest returns a request that net/http will not retry, as it otherwise does one
// with an idempotency key. A refusal of the retry would hide that the first attempt may
// have succeeded.
func singleRequest(ctx context.Context, method, url string, header http.Header, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if maps.Copy(req.Header, header); header.Get(idempotencyHeader) != "" {
		req.GetBody = nil
	}
	return req, nil
}

func (g *gateway) forward(ctx context.Context, req *http.Request, body []byte) (*http.Response, error) {
	out, err := singleRequest(ctx, req.Method, g.node.URL+req.RequestURI, req.Header, body)
	if err != nil {
		return nil, err
	}
	return g.client.Do(out)
}

func (g *gateway) later(req *http.Request, body []byte) {
	g.requestFaults.injected.Add(1)
	req = req.Clone(context.Background())
	g.requestFaults.late.Go(func() {
		time.Sleep(rand.N(maxLateness))
		ctx, cancel := context.WithTimeout(context.Background(), opTimeout)
		defer cancel()
		if resp, err := g.forward(ctx, req, body); err == nil {
			_ = resp.Body.Close()
		}
	})
}
