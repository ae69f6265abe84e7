package httpapi_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestWithoutTokensAPageOfAnotherOriginCanNeitherReadNorWrite(t *testing.T) {
	n, err := logd.Open(t.Context(), logd.Config{Dir: t.TempDir(), AllowedHosts: []string{"Logd.Internal:7400"}})
	testkit.Check(t, err)
	defer n.Close()
	status := func(method, path, host string, headers ...string) int {
		r, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
		r.Host = host
		for i := 0; i < len(headers); i += 2 {
			r.Header.Set(headers[i], headers[i+1])
		}
		n.Handler().ServeHTTP(w, r)
		return w.Code
	}
	const local = "127.0.0.1:7400"
	for _, c := range []struct {
		want    int
		host    string
		headers []string
	}{
		{200, local, nil},
		{200, "[::1]:7400", nil},
		{200, "localhost", nil},
		{200, "logd.internal.:80", nil},
		{200, local, []string{"Origin", "http://" + local}},
		{200, local, []string{"Sec-Fetch-Site", "same-origin", "Origin", "https://behind-a-proxy.example"}},
		{403, "rebound.example:7400", []string{"Sec-Fetch-Site", "same-origin"}},
		{403, "localhost.rebound.example", nil},
		{403, local, []string{"Origin", "https://other.example"}},
		{403, local, []string{"Origin", "http://127.0.0.1:3000"}},
		{403, local, []string{"Origin", "null"}},
		{403, local, []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "script"}},
		{403, local, []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "iframe"}},
	} {
		for method, path := range map[string]string{"GET": "/v1/records", "POST": "/v1/cluster/init"} {
			if got := status(method, path, c.host, c.headers...); got != c.want {
				t.Errorf("%s to %s with %q: got %d, want %d", method, c.host, c.headers, got, c.want)
			}
		}
	}
	link := []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}
	if got := fmt.Sprint(status("GET", "/v1/topics", local, link...), status("POST", "/v1/cluster/init", local, link...), status("GET", "/readyz", "balancer.example")); got != "200 403 200" {
		t.Errorf("a link, a form and a probe got %s", got)
	}
}

func TestARequestWithoutATokenIsRefusedBeforeItsBody(t *testing.T) {
	server := httptest.NewServer(httpapi.New(nil, httpapi.Config{
		Authenticate: func(context.Context, string) (context.Context, error) { return nil, api.ErrUnauthenticated },
	}))
	defer server.Close()
	for _, request := range []string{"POST /v1/commit", "GET /healthz"} {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		testkit.Check(t, err)
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\n{", request)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		testkit.Check(t, err)
		if resp.StatusCode != http.StatusUnauthorized || !resp.Close {
			t.Errorf("%s: got %+v", request, resp)
		}
		_, _ = conn.Close(), resp.Body.Close()
	}
}

func TestStalledReadersFillTheReplyBudgetAndNotTheMemory(t *testing.T) {
	n := startNode(t)
	for range 3 {
		n.Append("t", lines(5, `{"key":"%d","value":"`+strings.Repeat("x", 1_000_000)+`"}`))
	}
	requests, replies := httpapi.Admissions(n.handler)
	testkit.Eventually(t, "nothing is in progress", func() bool { return requests.Load() == 16_384 })
	whole := replies.Load()
	stalled, err := n.Send(t.Context(), "GET /v1/topics/t/records", nil)
	testkit.Check(t, err)
	if held := whole - replies.Load(); held < stalled.ContentLength {
		t.Errorf("a reply of %d bytes holds %d of the budget", stalled.ContentLength, held)
	}
	_ = stalled.Body.Close()
	idle := func() bool { return requests.Load() == 16_384 }
	if testkit.Eventually(t, "the reader is gone", idle); replies.Load() != whole {
		t.Errorf("%d of %d came back", replies.Load(), whole)
	}

	replies.Store(50 << 20)
	if page := n.Page("t", ""); len(page.Records) != 2 || page.CaughtUp {
		t.Errorf("with little room, a page has %d records", len(page.Records))
	}
	testkit.Eventually(t, "that page is sent", idle)
	replies.Store(0)
	n.Do("GET /v1/topics/t/records", "").Refused(429, "overloaded")
	n.Append("t", `{"value":1}`)
	wantPositions(t, "a small page meanwhile", n.Page("t", "after=15").Records, 16)
	testkit.Eventually(t, "that page is sent", idle)

	requests.Store(1)
	stream := n.Open("/v1/topics/t/subscribe")
	stream.Want("caught-up")
	n.Do("GET /v1/topics", "").Refused(429, "overloaded")
	stream.Close()
	testkit.Eventually(t, "there is room again", func() bool { return requests.Load() == 1 })
	n.Do("GET /v1/topics", "").OK()
}

// failingDownload is a node that fails in the middle of a download of unknown size.
type failingDownload struct{ wire.Backend }

func (failingDownload) Download(_ context.Context, _ wire.Request, w io.Writer) error {
	_, err := w.Write(make([]byte, 1<<20))
	return errors.Join(err, errors.New("the disk failed"))
}

func TestADownloadThatFailsDoesNotEndAsIfComplete(t *testing.T) {
	server := httptest.NewServer(httpapi.New(failingDownload{}, httpapi.Config{}))
	defer server.Close()
	if _, err := plain.New(t, server.URL).Try("GET /v1/backup", nil); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
