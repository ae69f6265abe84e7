package httpapi_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/testkit"
)

const gzipped = "Content-Encoding: gzip"

func compress(text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func TestAGzippedBodyIsStoredWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const request = "POST /v1/topics/t/records"
	whole := compress(lines(9000, `{"value":%d}`))
	damaged := []byte(whole)
	damaged[len(damaged)-5]++ // In the checksum.
	for _, body := range []string{whole[:len(whole)-1], whole[:5], string(damaged), whole + "and more", `{"value":"not compressed"}`} {
		if p := n.Do(request, body, gzipped).Refused(400, "invalid"); !strings.Contains(p.Detail, "gzip") {
			t.Errorf("got %+v", p)
		}
	}
	for _, headers := range [][]string{{"Content-Encoding: br"}, {gzipped, gzipped}} {
		if p := n.Do(request, whole, headers...).Refused(400, "invalid"); p.Field != "Content-Encoding" {
			t.Errorf("%q: got %+v", headers, p)
		}
	}
	if head := n.Head(); head != 0 {
		t.Fatalf("%d records of refused bodies were stored", head)
	}
	n.Do(request, whole+compress(`{"value":"a second member"}`), "Content-Encoding: GZIP").OK()
	if head := n.Head(); head != 9001 {
		t.Errorf("%d records were stored", head)
	}
}

func TestTheLimitsCountInflatedBytes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const request, record = "POST /v1/topics/t/records", `{"value":1}`
	atLimit := compress(record + strings.Repeat(" ", api.MaxRequestBytes-len(record)))
	n.Do(request, atLimit, gzipped).OK()
	n.Do(request, atLimit+compress(" "), gzipped).Refused(413, "too_large")
	n.Do(request, strings.Repeat(atLimit, 8), gzipped).Refused(413, "too_large")
}

func TestLargeRepliesAreCompressedForThoseWhoAsk(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", lines(500, `{"value":%d}`))
	const page, accepts = "GET /v1/topics/t/records", "Accept-Encoding: br, gzip"
	for _, c := range []struct {
		request, encoding string
		headers           []string
	}{
		{page, "gzip", []string{accepts}},
		{"GET /openapi.json", "gzip", []string{accepts}},
		{"GET /metrics", "gzip", []string{accepts}},
		{page, "", nil},
		{page, "", []string{"Accept-Encoding: gzip;q=0"}},
		{page + "?limit=1", "", []string{accepts}},
		{page, "", []string{accepts, "Accept: " + httpwire.BinaryType}},
		{"GET /v1/backup", "", []string{accepts}},
	} {
		if got := n.Do(c.request, "", c.headers...).OK().Header.Get("Content-Encoding"); got != c.encoding {
			t.Errorf("%s with %q has the encoding %q", c.request, c.headers, got)
		}
	}
	r, err := gzip.NewReader(bytes.NewReader(n.Do(page, "", accepts).Body))
	testkit.Check(t, err)
	if inflated, err := io.ReadAll(r); err != nil || !bytes.Equal(inflated, n.Do(page, "").Body) {
		t.Errorf("the page inflates to %.200q: %v", inflated, err)
	}
}
