package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

const (
	oldSecret = "whsec_b2xkIG9sZCBvbGQgb2xkIG9sZCBvbGQg"
	newSecret = "whsec_bmV3IG5ldyBuZXcgbmV3IG5ldyBuZXcg"
)

func serve(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

type delivery struct {
	*http.Request
	body []byte
}

// route appends records, and returns the requests that a route makes for them. The
// receiver answers with the statuses, and then with 200.
func route(t *testing.T, cfg Config, records []api.Draft, statuses ...int) []delivery {
	var mu sync.Mutex
	var got []delivery
	cfg.URL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if got = append(got, delivery{r.Clone(context.Background()), body}); len(got) <= len(statuses) {
			w.WriteHeader(statuses[len(got)-1])
		}
	})
	handler, err := New(cfg)
	testkit.Check(t, err)
	c := logdtest.New(t, "orders")
	_, err = c.Append(t.Context(), "orders", records...)
	testkit.Check(t, err)
	logdtest.Drain(t, c, client.Route(c, "hook", client.ConsumerConfig{
		Topics: []string{"orders"}, Start: api.Earliest(), Distribution: api.SingleOwner,
		MaxAttempts: 1, OnPoison: api.PolicySkip, Backoff: api.Backoff{Initial: time.Millisecond, Max: time.Millisecond},
	}, handler))
	mu.Lock()
	defer mu.Unlock()
	return got
}

func TestARecordArrivesAsASignedCloudEvent(t *testing.T) {
	when, value := time.Date(2026, 1, 5, 9, 59, 58, 0, time.UTC), []byte(`{"cents": 9007199254740993}`)
	got := route(t, Config{Secrets: []string{oldSecret, newSecret}, Raw: true, Header: http.Header{"authorization": {"Bearer t"}}}, []api.Draft{
		{Key: "account-7", Type: "paid", EventTime: when, Value: value, JSON: true, Headers: map[string]string{"ce-traceparent": "00-ab"}},
		{Value: []byte{0, 0xff}},
		{Key: "account-7", Tombstone: true},
		{Value: []byte("<a/>"), Headers: map[string]string{"content-type": "text/xml"}},
	})
	if len(got) != 4 {
		t.Fatalf("got %d requests", len(got))
	}
	for i, want := range []string{
		fmt.Sprintf("paid account-7 application/json %q <nil> 00-ab", value),
		`logd.record  application/octet-stream "\x00\xff" <nil> <nil>`,
		`logd.record account-7  "" true <nil>`,
		`logd.record  text/xml "<a/>" <nil> <nil>`,
	} {
		d := got[i]
		for secret, valid := range map[string]bool{oldSecret: true, newSecret: true, "whsec_b3RoZXI=": false} {
			verifier, err := standardwebhooks.NewWebhook(secret)
			testkit.Check(t, err)
			if err := verifier.Verify(d.body, d.Header); (err == nil) != valid {
				t.Errorf("record %d under %s: %v", i, secret, err)
			}
		}
		d.Body = io.NopCloser(bytes.NewReader(d.body))
		e, err := cehttp.NewEventFromHTTPRequest(d.Request)
		testkit.Check(t, err)
		testkit.Check(t, e.Validate())
		more := e.Extensions()
		if text := fmt.Sprintf("%s %s %s %q %v %v", e.Type(), e.Subject(), e.DataContentType(), e.Data(), more["logdtombstone"], more["traceparent"]); text != want {
			t.Errorf("got %s, want %s", text, want)
		}
		if e.ID() != d.Header.Get("Webhook-Id") || !strings.HasSuffix(e.ID(), fmt.Sprint("-", i+1)) || e.Source() != "/topics/orders" ||
			more["sequence"] != fmt.Sprintf("%020d", i+1) || e.Time().Equal(when) != (i == 0) || d.Header.Get("Authorization") != "Bearer t" {
			t.Errorf("record %d came with %v", i, d.Header)
		}
	}
}

func TestARecordsTextStaysTextInHeaders(t *testing.T) {
	const text = " Zürich \"100%41\"\r\nX-Extra: 1\x00+ "
	headers := map[string]string{
		"authorization": "x", "ce-id": "other", "ce-logdtombstone": "true", "ce-a b": text, text: text,
		"content-type": "application/cloudevents+json",
	}
	all := maps.Clone(headers)
	all["ce-note"] = text
	h := route(t, Config{}, []api.Draft{{Key: text, Type: text, Tags: []string{text, "a,b"}, Headers: all}})[0].Header
	decoded := func(name string) string {
		text, err := url.PathUnescape(h.Get(name))
		testkit.Check(t, err)
		return text
	}
	for _, name := range []string{"ce-subject", "ce-partitionkey", "ce-type", "ce-note"} {
		if got := decoded(name); got != text {
			t.Errorf("%s is %q", name, got)
		}
	}
	var tags []string
	var others map[string]string
	testkit.Check(t, json.Unmarshal([]byte(decoded("ce-logdtags")), &tags))
	testkit.Check(t, json.Unmarshal([]byte(decoded("ce-logdheaders")), &others))
	if !slices.Equal(tags, []string{text, "a,b"}) || !maps.Equal(others, headers) || h.Get("Ce-Id") != h.Get("Webhook-Id") ||
		h.Get("X-Extra")+h.Get("Authorization")+h.Get("Ce-Logdtombstone")+h.Get("Webhook-Signature") != "" || h.Get("Content-Type") != "application/octet-stream" {
		t.Errorf("got %v", h)
	}
}

func TestTransientRepliesAreRetriedInOrderUnderOneIDAndOthersAreAttempts(t *testing.T) {
	var values []string
	ids := map[string]bool{}
	for _, d := range route(t, Config{}, []api.Draft{{Value: []byte("a")}, {Value: []byte("b")}, {Value: []byte("c")}}, 408, 429, 500, 503, 204, 400) {
		values, ids[d.Header.Get("Webhook-Id")] = append(values, string(d.body)), true
	}
	if got := strings.Join(values, ""); got != "aaaaabc" || len(ids) != 3 {
		t.Errorf("got %s under %d IDs", got, len(ids))
	}
}

// post returns what the cluster would be told of one request, or nil if it succeeded.
func post(t *testing.T, cfg Config) *runner.Classification {
	t.Helper()
	d, err := newDestination(cfg)
	testkit.Check(t, err)
	defer d.transport.CloseIdleConnections()
	if err := d.send(t.Context(), client.Message{}); err != nil {
		return new(runner.Classify(err))
	}
	return nil
}

func TestARedirectIsAFailedAttemptAndIsNotFollowed(t *testing.T) {
	var followed atomic.Bool
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { followed.Store(true) })
	for _, status := range []int{301, 302, 303, 307, 308} {
		v := post(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere, status) })})
		if v == nil || v.Transient || !strings.Contains(v.Text, "redirects") || followed.Load() {
			t.Errorf("%d: got %+v", status, v)
		}
	}
}

func TestRetryAfterIsObeyedUpToAnHour(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "99999999999999999999": time.Hour, "": 0, "-5": 0, "soon": 0,
		"Mon, 05 Jan 2026 10:00:30 GMT": 30 * time.Second, "Mon, 05 Jan 2026 09:00:00 GMT": 0, "Fri, 31 Dec 9999 23:59:59 GMT": time.Hour,
	} {
		v := post(t, Config{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", "Mon, 05 Jan 2026 10:00:00 GMT")
			w.Header().Set("Retry-After", text)
			w.WriteHeader(http.StatusTooManyRequests)
		})})
		if v == nil || !v.Transient || *v.Delay != want {
			t.Errorf("%q: got %+v, want %v", text, v, want)
		}
	}
}

func TestFailuresAreToldApartAndGiveNoSecretAway(t *testing.T) {
	const private = "hunter2"
	raw := func(reply func(*http.Request) string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, reply(r))
				conn.Close()
			}
		}
	}
	for says, test := range map[string]struct {
		handle    http.HandlerFunc
		timeout   time.Duration
		transient bool
	}{
		"404 Not Found": {handle: raw(func(r *http.Request) string {
			return fmt.Sprintf("HTTP/1.1 404 no %s\r\n\r\n%v", r.URL, r.Header)
		})},
		"malformed": {transient: true, handle: raw(func(r *http.Request) string { return r.URL.String() + "\r\n\r\n" })},
		"EOF":       {transient: true, handle: raw(func(*http.Request) string { return "" })},
		"no reply within 50ms": {transient: true, timeout: 50 * time.Millisecond, handle: func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice a hang-up.
			<-r.Context().Done()
		}},
		"exceeded": {transient: true, handle: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X", strings.Repeat("x", 2*maxReplyBytes))
		}},
	} {
		host := strings.TrimPrefix(serve(t, test.handle), "http://")
		v := post(t, Config{
			URL:     fmt.Sprintf("http://user:%[1]s@%s/%[1]s?token=%[1]s", private, host),
			Secrets: []string{oldSecret}, Header: http.Header{"X-Key": {private}}, Timeout: test.timeout,
		})
		if v == nil || v.Transient != test.transient || !strings.Contains(v.Text, says) || !strings.Contains(v.Text, host) || strings.Contains(v.Text, private) {
			t.Errorf("%s: got %+v", says, v)
		}
	}
}

func TestAReplyWithoutAnEndIsNotWaitedFor(t *testing.T) {
	for _, chunk := range [][]byte{nil, make([]byte, 2*maxReplyBytes)} {
		if v := post(t, Config{Timeout: time.Hour, URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(chunk)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})}); v != nil {
			t.Errorf("got %+v", v)
		}
	}
}

func TestHTTPSChecksTheCertificateAndSendsTheURLsPassword(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ada" || password != "p@ss" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	cfg := Config{URL: strings.Replace(server.URL, "//", "//ada:p%40ss@", 1)}
	if v := post(t, cfg); v == nil || !v.Transient || !strings.Contains(v.Text, "certificate") {
		t.Errorf("got %+v", v)
	}
	cfg.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	cfg.TLS.RootCAs.AddCert(server.Certificate())
	if v := post(t, cfg); v != nil {
		t.Errorf("got %+v", v)
	}
}

func TestABadConfigIsRefusedByFieldAndNotRepeated(t *testing.T) {
	const good = "http://127.0.0.1/"
	for field, configs := range map[string][]Config{
		"url":     {{}, {URL: "example.com/hunter2"}, {URL: "ftp://x/hunter2"}, {URL: "http://x/%hunter2"}, {URL: "http://x:99999/"}, {URL: "http://x/?hunter2 b"}},
		"secret":  {{URL: good, Secrets: []string{""}}, {URL: good, Secrets: []string{"hunter2"}}, {URL: good, Secrets: []string{"whsec_hunter22"}}},
		"header":  {{URL: good, Header: http.Header{"A": {"hunter2\n"}}}, {URL: good, Header: http.Header{"Bearer hunter2": nil}}, {URL: good, Header: http.Header{"Ce-Id": {"1"}}}},
		"timeout": {{URL: good, Timeout: -1}},
	} {
		for _, cfg := range configs {
			if _, err := New(cfg); api.CodeOf(err) != api.ErrInvalid || !strings.Contains(err.Error(), field+":") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%+v: got %v", cfg, err)
			}
		}
	}
}

func TestABinaryKeyAndAHeaderListArriveWhole(t *testing.T) {
	h := route(t, Config{}, []api.Draft{{Key: "\xff", HeaderList: []api.Header{{Name: "n"}}}})[0].Header
	list := testkit.Must(url.PathUnescape(h.Get("ce-logdheaderlist")))
	if h.Get("ce-logdkey") != "base64:/w==" || h.Get("ce-subject") != "" || list != `[{"name":"n","value":null}]` {
		t.Errorf("got %v", h)
	}
}
