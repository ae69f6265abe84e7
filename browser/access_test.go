package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit/plain"
)

const rootSecret = "root-secret"

// rootHashes returns a file for logd.Config.AuthFile.
func rootHashes(t *testing.T) string {
	t.Helper()
	hashes := filepath.Join(t.TempDir(), "root.sha256")
	if err := os.WriteFile(hashes, []byte(wire.HashSecret(rootSecret)), 0o600); err != nil {
		t.Fatal(err)
	}
	return hashes
}

func (n node) asRoot(request, body string) *plain.Reply {
	n.t.Helper()
	return n.Insist(request, body, "Authorization: Bearer "+rootSecret).OK()
}

func TestEachTokenGetsTheViewThatItsRightsAllow(t *testing.T) {
	n := start(t, logd.Config{AuthFile: rootHashes(t)}, nil)
	token := func(name, rights string) string {
		return plain.As[struct{ Secret string }](n.asRoot("PUT /v1/tokens/"+name, rights)).Secret
	}
	n.asRoot("PUT /v1/topics/orders", "")
	n.asRoot("PUT /v1/topics/payroll", "")
	n.asRoot("POST /v1/topics/orders/records", `{"key": "k", "value": 1}`)
	n.asRoot("PUT /v1/consumers/group/g", `{"topics": ["orders"]}`)
	n.asRoot("PUT /v1/consumers/queue/mail", `{"topics": ["orders"], "start": "earliest", "max_attempts": 1}`)
	job := plain.As[struct{ Deliveries []struct{ Receipt string } }](n.asRoot("POST /v1/consumers/queue/mail/receive", ""))
	n.asRoot("POST /v1/consumers/queue/mail/nack", fillIn(`{"receipts": [§], "error": "mailbox is full"}`, job.Deliveries[0].Receipt))
	reader, worker, monitor := token("reader", `{"read": ["orders"]}`), token("worker", `{"consume": ["orders"]}`), token("monitor", `{"monitor": true}`)

	p := open(t, n.URL, "#/topics", "status of 401", "status of 403")
	p.until("document.activeElement.type", "password")
	p.keys("not a token" + kb.Enter)
	p.sees("[role=alert]", "no spaces")
	p.fill("Token", "wrong"+kb.Enter)
	p.sees("[role=alert]", "The token is unknown")
	p.inspect("sign-in")
	p.fill("Token", rootSecret+kb.Enter)
	p.reads("a.name", "orders payroll")
	p.do(chromedp.Reload())
	p.reads("a.name", "orders payroll")

	signIn := func(secret string) {
		p.press("Sign out")
		p.until("sessionStorage.length", "0")
		p.fill("Token", secret+kb.Enter)
		p.sees("nav", "Overview")
	}
	signIn(reader)
	p.reads("a.name", "orders")
	p.visit("#/topics/orders?view=live")
	p.lists(1, 1, -1)
	p.visit("#/topics/payroll")
	p.sees("main", "Your token may not see this topic")
	p.visit("#/consumers")
	p.sees("main", "Your token may not see the consumers")
	p.visit("#/")
	p.sees("main", "The cluster has a leader", "of the members and the consumers is hidden", "n1 this node Leader", "monitor right")
	p.inspect("limited")

	signIn(monitor)
	p.sees("main", "1 of 1", "Up", "of the consumers is hidden")

	signIn(worker)
	p.visit("#/consumers/group/g")
	p.sees("main", "Your token may see and reset this group. More needs the admin right on orders.")
	p.reads("header.page button", "Reset…")
	p.visit("#/queues/mail")
	p.sees("main", "Your token may only see this queue.", "mailbox is full")
	p.until("document.querySelectorAll('header.page button, .card > header .actions > button, [type=checkbox]').length", "0")
	p.inspect("read-only")
	n.asRoot("DELETE /v1/tokens/worker", "")
	p.sees("main", "revoked")

	for _, secret := range []string{rootSecret, reader, worker, monitor} {
		if p.countRequests(secret) > 0 || p.countRequests("/v1/topics") == 0 {
			t.Error("a token was in a URL, or no request was seen")
		}
	}
	p.until("localStorage.length + sessionStorage.length + document.cookie", "0")
}

func TestWhatARestoreSuspendedIsNamed(t *testing.T) {
	hashes := rootHashes(t)
	n := start(t, logd.Config{AuthFile: hashes}, nil)
	n.asRoot("PUT /v1/topics/orders", "")
	n.asRoot("PUT /v1/consumers/group/g", `{"topics": ["orders"]}`)
	shop := plain.As[struct{ Secret string }](n.asRoot("PUT /v1/tokens/shop", `{"read": ["*"]}`)).Secret
	n = serve(t, logd.Config{AuthFile: hashes, Dir: restore(t, n.asRoot("GET /v1/backup", ""))}, nil)

	p := open(t, n.URL, "", "status of 401", "status of 403")
	p.fill("Token", shop+kb.Enter)
	p.sees("[role=alert]", "confirm")
	p.fill("Token", rootSecret+kb.Enter)
	p.sees(".verdict", "Token shop is refused since a restore", "logd token confirm shop", "group/g is paused by a restore")
	p.inspect("suspended")
}

func TestATokenThatIsAboutToExpireIsNamed(t *testing.T) {
	n := start(t, logd.Config{AuthFile: rootHashes(t)}, nil)
	for name, days := range map[string]int{"soon": 30, "later": 90} {
		n.asRoot("PUT /v1/tokens/"+name, fillIn(`{"read": ["*"], "expires": §}`, time.Now().AddDate(0, 0, days)))
	}
	p := open(t, n.URL, "", "status of 401")
	p.fill("Token", rootSecret+kb.Enter)
	p.sees(".verdict", "All is well")
	p.eval(`(now => Date.now = () => now() + 27.5 * 86400e3)(Date.now)`)
	p.sees(".verdict", "1 thing needs attention", "Token soon expires in 2d")
}

func TestTheConsoleWorksUnderAHostsPrefix(t *testing.T) {
	n := start(t, logd.Config{}, func(h http.Handler) http.Handler { return http.StripPrefix("/ops/logd", h) })
	n.API = plain.New(t, n.URL+"/ops/logd")
	p := newTab(t, n.URL)
	p.do(chromedp.Navigate(n.URL))
	p.sees("main", "All is well", "No instance is running", "First steps", "logd topic create orders --addr "+n.URL)
	p.inspect("empty")
	for address, text := range map[string]string{"#/topics": "No topics", "#/consumers": "No consumers", "#/queues": "No queues", "#/a/b/c/d": "No such page"} {
		p.visit(address)
		p.sees("main", text)
	}
	n.CreateTopic("orders", "")
	c := n.declare("group/g", `{"topics": ["orders"]}`)
	p.visit("#/consumers/group/g")
	p.press("Pause")
	p.sees("header.page", "Paused")
	c.wantState("PAUSED", 0)
}

func TestAPageOfAnotherOriginCanNeitherWriteNorFrameTheConsole(t *testing.T) {
	answered := make(chan string, 16)
	n := start(t, logd.Config{}, func(h http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.ServeHTTP(w, r)
			if r.Header.Get("Sec-Fetch-Site") != "" {
				answered <- w.Header().Get("Content-Type")
			}
		})
	})
	n.CreateTopic("orders", "")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><body>") }))
	defer other.Close()
	// This tab is not watched, since it is meant to be refused.
	ctx, closeTab := chromedp.NewContext(needChromium(t))
	defer closeTab()
	if err := chromedp.Do(ctx, chromedp.Navigate(other.URL)); err != nil {
		t.Fatal(err)
	}

	for _, attempt := range []string{
		`fetch(url, {method: 'POST', mode: 'no-cors', body: '{"value": 1}'})`,
		`fetch(url, {method: 'PUT', body: '{}'})`,
		`navigator.sendBeacon(url, '{"value": 1}')`,
		`document.body.innerHTML = '<iframe src="' + new URL('/ui/', url) + '">'`,
		`document.body.innerHTML = '<form method=post enctype=text/plain action="' + url + '"><input name=\'{"value":"\' value=\'"}\'>'; document.forms[0].submit()`,
	} {
		code := fillIn(`(url => { `+attempt+` })(§); true`, n.URL+"/v1/topics/orders/records")
		if _, err := chromedp.Run(ctx, chromedp.Evaluate[bool](code)); err != nil {
			t.Fatal(err)
		}
		select {
		case kind := <-answered:
			if kind != "application/problem+json" {
				t.Errorf("%s was answered with %s", attempt, kind)
			}
		case <-time.After(patience):
			t.Fatalf("%s never reached the node", attempt)
		}
	}
	if head := n.Head(); head != 0 {
		t.Errorf("%d records were written", head)
	}
}

// This also shows that a tab notices each kind of fault.
func TestThePolicyStopsMarkupAndOutsideRequests(t *testing.T) {
	n := start(t, logd.Config{}, nil)
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer other.Close()
	p := open(t, n.URL, "")
	p.sees("main", "Members")
	p.eval(fillIn(`new Promise(done => {
		console.error('trouble');
		setTimeout(() => { document.body.innerHTML = '<p>markup'; });
		setTimeout(() => fetch(§).catch(() => Object.assign(new Image(), {onerror: done, src: §})));
	})`, other.URL, other.URL))
	p.sees("main", "Members")

	p.mu.Lock()
	defer p.mu.Unlock()
	faults := strings.Join(p.faults, "\n")
	for _, want := range []string{"console.error", "uncaught", "TrustedHTML", "connect-src", "img-src", "an outside request"} {
		if !strings.Contains(faults, want) {
			t.Errorf("nothing was noticed about %s in:\n%s", want, faults)
		}
	}
	p.faults = nil
}
