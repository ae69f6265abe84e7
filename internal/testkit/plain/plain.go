// Package plain lets a test use the HTTP API as any program would, with net/http
// and encoding/json and none of logd's own codecs.
package plain

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
)

// API is one node, as one test sees it. The methods that fail the test belong on
// its own goroutine; Try and Send may be used anywhere.
type API struct {
	t      testing.TB
	URL    string
	client *http.Client
}

// patience bounds every request and stream, so that a hang fails one test.
const patience = 3 * time.Minute

// New returns the API at a URL such as "http://127.0.0.1:7400".
func New(t testing.TB, baseURL string) *API {
	client := &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       patience,
	}
	t.Cleanup(client.CloseIdleConnections)
	return &API{t: t, URL: baseURL, client: client}
}

// Reply is a whole response.
type Reply struct {
	t       testing.TB
	request string
	Status  int
	Header  http.Header
	Body    []byte
}

// Send makes a request, written as "GET /path", with headers written as
// "Name: value". The caller closes the response's body.
func (a *API) Send(ctx context.Context, request string, body io.Reader, headers ...string) (*http.Response, error) {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(ctx, method, a.URL+path, body)
	if err != nil {
		return nil, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	return a.client.Do(req)
}

// Try is [API.Send], and reads the response.
func (a *API) Try(request string, body io.Reader, headers ...string) (*Reply, error) {
	resp, err := a.Send(a.t.Context(), request, body, headers...)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return &Reply{t: a.t, request: request, Status: resp.StatusCode, Header: resp.Header, Body: data}, err
}

// Do is [API.Try], and fails the test if no response comes.
func (a *API) Do(request, body string, headers ...string) *Reply {
	a.t.Helper()
	reply, err := a.Try(request, strings.NewReader(body), headers...)
	if err != nil {
		a.t.Fatalf("%.200s: %v", request, err)
	}
	return reply
}

// Insist repeats a request while its answer says to try again, and otherwise is
// [API.Do]. It is for requests that are harmless to repeat, on a cluster that may
// be electing.
func (a *API) Insist(request, body string, headers ...string) (reply *Reply) {
	a.t.Helper()
	testkit.Poll(func() bool {
		reply = a.Do(request, body, headers...)
		return !reply.IsRetryable()
	})
	return reply
}

// IsRetryable reports whether the reply says that the cluster cannot answer just now.
func (r *Reply) IsRetryable() bool {
	return r.Status == http.StatusServiceUnavailable || r.Status == http.StatusGatewayTimeout
}

func (r *Reply) String() string {
	return fmt.Sprintf("%.200s: %d %.600s", r.request, r.Status, r.Body)
}

// OK fails the test unless the request succeeded.
func (r *Reply) OK() *Reply {
	r.t.Helper()
	if r.Status/100 != 2 {
		r.t.Fatal(r)
	}
	return r
}

// As returns the body of a successful reply.
func As[T any](r *Reply) (v T) {
	r.t.Helper()
	if err := json.Unmarshal(r.OK().Body, &v); err != nil {
		r.t.Fatal(r, err)
	}
	return v
}

// Problem is the body of a refusal.
type Problem struct {
	Title, Code, Detail, Field string
	Status                     int
	Limit                      int64
	Position, Oldest           uint64
	Head                       *uint64
	Leases                     []string
}

// Refused marks the test as failed unless the reply has this status and code.
func (r *Reply) Refused(status int, code string) (p Problem) {
	r.t.Helper()
	err := json.Unmarshal(r.Body, &p)
	if err != nil || r.Status != status || p.Status != status || p.Code != code || p.Detail == "" ||
		r.Header.Get("Content-Type") != "application/problem+json" {
		r.t.Errorf("want %d %s, got %v", status, code, r)
	}
	return p
}

// Record is a record, with its value as it was spelled.
type Record struct {
	Position  uint64
	Topic     string
	Partition int
	Time      time.Time
	Key, Type string
	Tags      []string
	Headers   map[string]string
	EventTime time.Time `json:"event_time"`
	Value     json.RawMessage
	Bytes     *[]byte `json:"value_base64"`
	Tombstone bool
}

// Page is the reply to a read.
type Page struct {
	Records    []Record
	Next, Head uint64
	Cursor     string
	CaughtUp   bool `json:"caught_up"`
}

// Committed is the reply to a write.
type Committed struct {
	First, Last uint64
	Replayed    bool
}

// CreateTopic makes sure of a topic with these settings.
func (a *API) CreateTopic(name, settings string) {
	a.t.Helper()
	a.Insist("PUT /v1/topics/"+name, settings).OK()
}

// Append appends the records in body.
func (a *API) Append(topic, body string, headers ...string) Committed {
	a.t.Helper()
	return As[Committed](a.Insist("POST /v1/topics/"+topic+"/records", body, append(headers, "Idempotency-Key: "+NewKey())...))
}

// Page reads one page.
func (a *API) Page(topic, query string) Page {
	a.t.Helper()
	return As[Page](a.Insist("GET /v1/topics/"+topic+"/records?"+query, ""))
}

// All reads a whole topic.
func (a *API) All(topic string) (records []Record) {
	a.t.Helper()
	for page := (Page{}); !page.CaughtUp; {
		page = a.Page(topic, "limit=10000&cursor="+url.QueryEscape(page.Cursor))
		records = append(records, page.Records...)
	}
	return records
}

// Head returns the last position given out.
func (a *API) Head() uint64 {
	a.t.Helper()
	return As[Page](a.Insist("GET /v1/records?start=latest", "")).Head
}

// Positions returns the position of each record.
func Positions(records []Record) []uint64 {
	positions := make([]uint64, len(records))
	for i, r := range records {
		positions[i] = r.Position
	}
	return positions
}

// NewKey returns an idempotency key that has not been used.
func NewKey() string { return rand.Text() }
