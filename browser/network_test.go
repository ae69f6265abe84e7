package browser

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/server/certs"
	"github.com/logd/logd/internal/testkit/plain"
)

// serveTLS serves h as "logd serve --tls-cert" does, with a certificate of "logd cert create".
func serveTLS(t *testing.T, h http.Handler) string {
	t.Helper()
	dir := t.TempDir()
	if _, err := certs.Create(dir, time.Hour, certs.Node{Name: "n1", Hosts: []string{"127.0.0.1"}}); err != nil {
		t.Fatal(err)
	}
	identity, err := certs.Load(slog.New(slog.DiscardHandler), filepath.Join(dir, "n1.crt"), filepath.Join(dir, "n1.key"), "")
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(h)
	server.TLS, server.EnableHTTP2 = identity.Server(), true
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// trustAnyCertificate stands in for installing the test's authority in the browser.
func (p *tab) trustAnyCertificate() {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	p.check(err)
}

// proxy passes what is under /ops/logd to the node that upstream names, or answers 502.
func proxy(t *testing.T, upstream func() string) http.Handler {
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return http.StripPrefix("/ops/logd", &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			target, _ := url.Parse(upstream())
			r.SetURL(target)
			r.Out.Host = r.In.Host
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
		},
	})
}

func TestTheConsoleWorksOverTLSWithAToken(t *testing.T) {
	var secure string
	n := start(t, logd.Config{AuthFile: rootHashes(t)}, func(h http.Handler) http.Handler {
		secure = serveTLS(t, h)
		return h
	})
	n.asRoot("PUT /v1/topics/orders", "")
	n.asRoot("PUT /v1/consumers/group/g", `{"topics": ["orders"]}`)
	p := newTab(t, secure, "status of 401")
	p.trustAnyCertificate()
	p.do(chromedp.Navigate(secure))
	p.fill("Token", rootSecret+kb.Enter)
	p.sees("main", "All is well", "logd topic create orders --addr "+secure)
	p.until("performance.getEntriesByType('navigation')[0].nextHopProtocol", "h2")

	p.visit("#/topics/orders?view=live")
	p.sees("main", "Waiting for records")
	n.asRoot("POST /v1/topics/orders/records", strings.Repeat(`{"value": "enough to be sent compressed"}`, 150))
	p.lists(150, 1, -1)
	p.until("performance.getEntriesByType('resource').some(r => r.name.includes('/records') && r.encodedBodySize < r.decodedBodySize)", "true")
	p.visit("#/consumers/group/g")
	p.press("Pause")
	p.sees("header.page", "Paused")
}

// A name other than localhost, without TLS, is where a browser withholds the most.
func TestTheConsoleWorksBehindAPlainProxyWithAName(t *testing.T) {
	n := start(t, logd.Config{AllowedHosts: []string{proxyName}}, nil)
	front := httptest.NewServer(proxy(t, func() string { return n.URL }))
	t.Cleanup(front.Close)
	n.CreateTopic("orders", "")
	n.orders(1, 3)
	c := n.declare("group/g", `{"topics": ["orders"]}`)
	base := strings.Replace(front.URL, "127.0.0.1", proxyName, 1) + "/ops/logd"
	p := open(t, base, "#/topics/orders?at=2")
	p.until("isSecureContext", "false")
	p.reads(".detail pre", `{ "n": 2 }`)
	p.visit("#/consumers/group/g")
	p.press("Pause")
	p.sees("header.page", "Paused")
	c.wantState("PAUSED", 3)
}

func TestTheConsoleOutlivesANodeBehindAProxyThatEndsTLS(t *testing.T) {
	cluster, n := startCluster(t)
	n.CreateTopic("orders", "")
	n.orders(1, 3)
	n.declare("group/g", `{"topics": ["orders"]}`)
	var chosen atomic.Int64
	addrs := cluster.Addrs()
	base := serveTLS(t, proxy(t, func() string { return addrs[chosen.Load()] })) + "/ops/logd"
	p := newTab(t, base, "status of 502", "status of 503")
	p.trustAnyCertificate()
	p.do(chromedp.Navigate(base + "/#/topics/orders?view=live"))
	p.lists(3, 1, -1)

	cluster.Stop(0)
	p.sees(".banner", "n0, which serves this page, is not answering")
	chosen.Store(1)
	p.sees(".pulse", "Live from n1")
	n.API = plain.New(t, addrs[1])
	n.orders(4, 5)
	p.lists(5, 1, -1)
	p.visit("#/consumers/group/g")
	p.press("Pause")
	p.sees("header.page", "Paused")
}

func TestAnEventSourceOutlivesAnElection(t *testing.T) {
	cluster, n := startCluster(t)
	leader := cluster.Leader()
	mine, other := (leader+1)%3, (leader+2)%3
	n.API = plain.New(t, cluster.Addrs()[mine])
	n.CreateTopic("orders", "")
	n.orders(1, 2)
	p := open(t, n.URL, "#/a/page/without/requests", "status of 503")
	p.eval(`(window.seen = [], window.refusals = 0, window.source = new EventSource('/v1/topics/orders/follow?wait=200ms'),
		source.addEventListener('record', e => seen.push(JSON.parse(e.data).position)),
		source.addEventListener('error', e => refusals += 'data' in e))`)
	p.until("seen", "1,2")

	// The first refusal ends the open stream. The second answers a new request.
	cluster.Stop(other)
	cluster.Stop(leader)
	p.until("source.readyState === EventSource.CLOSED ? 'given up' : refusals >= 2", "true")
	cluster.Start(other)
	n.orders(3, 4)
	p.until("seen", "1,2,3,4")
}

func TestTheConsumerPagesWorkThroughALeaderChange(t *testing.T) {
	cluster, n := startCluster(t)
	leader := cluster.Leader()
	n.API = plain.New(t, cluster.Addrs()[(leader+1)%3])
	n.CreateTopic("orders", `{"partitions": 1}`)
	n.orders(1, 10)
	totals := n.declare("projection/totals", `{"topics": ["orders"], "max_attempts": 1, "lease_ttl": "5m"}`)
	totals.work("a", 3)
	totals.fail("a", "no price")
	mail := n.declare("queue/mail", `{"topics": ["orders"], "start": "earliest", "max_attempts": 1}`)
	mail.reject(10, "mailbox is full")

	// One page is on each of the nodes that stay, with a decision half made.
	p := open(t, n.URL, "#/consumers/projection/totals", "status of 503")
	p.sees(".lanes", "a a.internal")
	p.press("Skip record…")
	queue := open(t, cluster.Addrs()[(leader+2)%3], "#/queues/mail", "status of 503")
	queue.tick("Select 2")
	queue.tick("Select 3")

	cluster.Stop(leader)
	next := cluster.Leader()
	totals.wantState("HALTED", 7)
	p.press("Skip record")
	p.sees("[aria-label='Skipped records']", "4 orders", "no price")
	totals.wantState("RUNNING", 6)
	queue.press("Redrive…")
	queue.press("Redrive")
	queue.sees(".toast", "Redrove 2 dead letters.")
	mail.wantState("RUNNING", 2)

	totals.work("a", 2)
	p.sees(".stats", "Pending 4")
	p.sees(".lanes", "a a.internal")
	p.press("Reset…")
	p.fill("Move to", kb.ArrowDown)
	p.press("Preview")
	p.sees("dialog", "4 records would be passed over")
	cluster.Start(leader)
	n.Insist("POST /v1/cluster/transfer", fmt.Sprintf(`{"to": "n%d"}`, 3-leader-next)).OK()
	totals.wantState("RUNNING", 4)
	p.press("Reset")
	p.sees(".stats", "Pending 0")
	p.visit("#/")
	p.sees(".stats", fmt.Sprintf("Leader n%d", 3-leader-next), "3 of 3")
}
