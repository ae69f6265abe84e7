package webhook

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// verifiers each read a list of deliveries, and fail unless the library in the working
// directory passes them all. The JavaScript one needs packages that are not installed, so
// only its parsing is run.
var verifiers = map[string][]string{
	"python3": {"-B", "-c", `import base64, json, sys
sys.path.insert(0, "python")
from standardwebhooks import Webhook
for d in json.load(sys.stdin): Webhook(sys.argv[1]).verify(base64.b64decode(d["body"]), d["headers"])`},
	"ruby": {"-Iruby/lib", "-rstandardwebhooks", "-e",
		`JSON.parse(STDIN.read).each { |d| StandardWebhooks::Webhook.new(ARGV[0]).verify(Base64.decode64(d["body"]), d["headers"]) }`},
	"node": {"-e", `for (const d of JSON.parse(fs.readFileSync(0))) JSON.parse(Buffer.from(d.body, "base64").toString())`},
}

func verifyElsewhere(t *testing.T, deliveries []delivery) {
	var list []map[string]any
	for _, d := range deliveries {
		headers := map[string]string{}
		for name := range d.Header {
			headers[strings.ToLower(name)] = d.Header.Get(name)
		}
		list = append(list, map[string]any{"body": d.body, "headers": headers})
	}
	input, err := json.Marshal(list)
	testkit.Check(t, err)
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/standard-webhooks/standard-webhooks/libraries").Output()
	testkit.Check(t, err)
	for program, args := range verifiers {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				testkit.Missing(t, program)
			}
			cmd := exec.CommandContext(t.Context(), program, append(args, newSecret)...)
			cmd.Dir, cmd.Stdin = strings.TrimSpace(string(dir)), bytes.NewReader(input)
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %.2000s", err, output)
			}
		})
	}
}

func TestEverySignedDeliveryPassesTheVerifiersOfOtherLanguages(t *testing.T) {
	asJSON := func(text string) api.Draft { return api.Draft{Value: []byte(text), JSON: true} }
	labelled := func(text, contentType string) api.Draft {
		return api.Draft{Value: []byte(text), Headers: map[string]string{"content-type": contentType}}
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	unchanged := []api.Draft{
		asJSON(`{"a": [1, 2]}`), asJSON(`null`), asJSON(nested(100)), asJSON(`"` + strings.Repeat(`[\"`, 200) + `"`),
		asJSON(`"\ud83d\ude00 \\ud83d"`), asJSON(strings.Repeat("1", 4300)), asJSON(`"` + strings.Repeat("1", 5000) + `"`),
		labelled(`{}`, "application/json"), labelled(`{}`, "application/problem+json; charset=utf-8"),
	}
	wrapped := []api.Draft{
		{}, {Value: []byte{0, 0xff}}, {Value: []byte("12")}, labelled("<a/>", "text/xml"), labelled("{", "application/json"),
		labelled("\"\xff\"", "application/json"), asJSON(nested(101)), asJSON(strings.Repeat("1", 4301)),
		labelled(`"\ud83d"`, "application/json"), labelled(`"\ud83d\u0041"`, "application/json"),
	}
	tombstones := []api.Draft{{Key: "k", Tombstone: true}, {Key: "k", Tombstone: true, Headers: map[string]string{"content-type": "text/xml"}}}
	got := route(t, Config{Secrets: []string{oldSecret, newSecret}}, slices.Concat(unchanged, wrapped, tombstones))
	verifyElsewhere(t, got)

	want := func(body string, isWrapped bool) {
		d := got[0]
		if got = got[1:]; string(d.body) != body || !strings.Contains(d.Header.Get("Content-Type"), "json") || (d.Header.Get("Ce-Logdcontenttype") != "") != isWrapped {
			t.Errorf("got %.40q with %v, want %.40q", d.body, d.Header, body)
		}
	}
	for _, r := range unchanged {
		want(string(r.Value), false)
	}
	for _, r := range wrapped {
		want(`{"value_base64":"`+base64.StdEncoding.EncodeToString(r.Value)+`"}`, true)
	}
	for range tombstones {
		want("null", false)
	}
}

func TestAKeyHas24To64Bytes(t *testing.T) {
	for size, valid := range map[int]bool{23: false, 24: true, 64: true, 65: false} {
		_, err := New(Config{URL: "http://127.0.0.1/", Secrets: []string{base64.StdEncoding.EncodeToString(make([]byte, size))}})
		if (err == nil) != valid {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
}

func TestGoneHaltsTheRouteThoughItSkipsPoison(t *testing.T) {
	var back atomic.Bool
	var refused, delivered atomic.Int64
	handler, err := New(Config{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if back.Load() {
			delivered.Add(1)
			return
		}
		refused.Add(1)
		w.WriteHeader(http.StatusGone)
	})})
	testkit.Check(t, err)
	c := logdtest.New(t, "orders")
	last, err := c.Append(t.Context(), "orders", make([]api.Draft, 3)...)
	testkit.Check(t, err)
	hook := client.Route(c, "hook", client.ConsumerConfig{
		Topics: []string{"orders"}, Start: api.Earliest(), Distribution: api.SingleOwner,
		MaxAttempts: 2, OnPoison: api.PolicySkip, Backoff: api.Backoff{Initial: time.Millisecond},
	}, handler)
	ran := make(chan error, 1)
	go func() { ran <- client.Run(t.Context(), hook) }()
	t.Cleanup(func() { <-ran })

	err = hook.Wait(t.Context(), last)
	report, _ := hook.Report(t.Context())
	if api.CodeOf(err) != api.ErrWrongState || report.Halt == nil || !strings.Contains(report.Halt.Error, "410 Gone") || report.Undelivered.Poison != 0 || refused.Load() != 1 {
		t.Fatalf("got %v and %+v after %d requests", err, report, refused.Load())
	}
	back.Store(true)
	testkit.Check(t, hook.Resume(t.Context()))
	if testkit.Check(t, hook.Wait(t.Context(), last)); delivered.Load() != 3 {
		t.Errorf("%d records were delivered", delivered.Load())
	}
}

// silencingListener makes its existing connections stop sending, without closing, when its
// generation is raised.
type silencingListener struct {
	net.Listener
	generation atomic.Int64
}

type silencedConn struct {
	net.Conn
	listener   *silencingListener
	generation int64
}

func (l *silencingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return silencedConn{conn, l, l.generation.Load()}, err
}

func (c silencedConn) Write(p []byte) (int, error) {
	if c.generation != c.listener.generation.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestARetryDoesNotReuseADeadHTTP2Connection(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			w.WriteHeader(http.StatusUpgradeRequired)
		}
	}))
	listener := &silencingListener{Listener: server.Listener}
	server.Listener, server.EnableHTTP2 = listener, true
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	d, err := newDestination(Config{URL: server.URL, TLS: &tls.Config{RootCAs: roots}, Timeout: 3 * time.Second})
	testkit.Check(t, err)
	defer d.transport.CloseIdleConnections()

	testkit.Check(t, d.send(t.Context(), client.Message{}))
	listener.generation.Add(1)
	if d.send(t.Context(), client.Message{}) != nil {
		testkit.Check(t, d.send(t.Context(), client.Message{}))
	}
}
