package browser

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit/plain"
)

// node is a real node, and the ways in which programs use it.
type node struct {
	*plain.API
	t *testing.T
}

// start serves an embedded node, through a host's handler if there is one. The test
// runs beside others from here on.
func start(t *testing.T, cfg logd.Config, host func(http.Handler) http.Handler) node {
	t.Helper()
	needChromium(t)
	t.Parallel()
	cfg.Dir = t.TempDir()
	return serve(t, cfg, host)
}

// serve is start for a directory of the caller's.
func serve(t *testing.T, cfg logd.Config, host func(http.Handler) http.Handler) node {
	t.Helper()
	cfg.Name, cfg.Logger = "n1", slog.New(slog.DiscardHandler)
	n, err := logd.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	handler := n.Handler()
	if host != nil {
		handler = host(handler)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
		server.CloseClientConnections()
		server.Close()
	})
	return node{plain.New(t, server.URL), t}
}

// restore returns a directory that was made from a backup.
func restore(t *testing.T, backup *plain.Reply) string {
	t.Helper()
	cfg := replica.Config{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	if _, err := engine.Restore(t.Context(), bytes.NewReader(backup.OK().Body), cfg); err != nil {
		t.Fatal(err)
	}
	return cfg.Dir
}

// withTopic starts a node whose topic "orders" has so many partitions and records.
// Record i is at position i, and has the key "k" and i's last digit.
func withTopic(t *testing.T, partitions, records int) node {
	t.Helper()
	n := start(t, logd.Config{}, nil)
	n.CreateTopic("orders", fmt.Sprintf(`{"partitions": %d}`, partitions))
	n.orders(1, records)
	return n
}

func (n node) orders(first, last int) {
	n.t.Helper()
	var b strings.Builder
	for i := first; i <= last; i++ {
		fmt.Fprintf(&b, `{"key": "k%d", "type": "t%d", "value": {"n": %d}}`+"\n", i%10, i%2, i)
	}
	n.Append("orders", b.String())
}

// consumer is one consumer of a node, as in "projection/totals".
type consumer struct {
	node
	path string
}

func (n node) declare(key, settings string) consumer {
	n.t.Helper()
	c := consumer{n, "/v1/consumers/" + key}
	n.Insist("PUT "+c.path, settings).OK()
	return c
}

func (c consumer) post(command, body string) *plain.Reply {
	c.t.Helper()
	return c.Insist("POST "+c.path+"/"+command, body).OK()
}

type lease struct {
	Lease     string `json:"lease"`
	Partition int    `json:"partition"`
	From      uint64 `json:"from"`
	To        uint64 `json:"to"`
}

type page struct {
	Leases  []lease
	Records []plain.Record
}

func (c consumer) poll(instance string, limit int) page {
	c.t.Helper()
	return plain.As[page](c.post("poll", fillIn(`{"instance": §, "host": §, "limit": §}`, instance, instance+".internal", limit)))
}

// work applies up to so many records as an instance.
func (c consumer) work(instance string, limit int) {
	c.t.Helper()
	if leases := c.poll(instance, limit).Leases; len(leases) > 0 {
		body, _ := json.Marshal(map[string]any{"checkpoints": leases})
		c.Insist("POST /v1/commit", string(body)).OK()
	}
}

// join lets instances poll until each has its share.
func (c consumer) join(instances ...string) {
	c.t.Helper()
	for range 3 {
		for _, instance := range instances {
			c.poll(instance, 1)
		}
	}
}

// fail reports that an instance's next record failed.
func (c consumer) fail(instance, cause string) {
	c.t.Helper()
	next := c.poll(instance, 1)
	for _, l := range next.Leases {
		if l.Partition == next.Records[0].Partition {
			c.post("fail", fillIn(`{"lease": §, "position": §, "attempt": 1, "error": §}`, l.Lease, next.Records[0].Position, cause))
		}
	}
}

// take receives so many of a queue's jobs, and returns their receipts.
func (c consumer) take(jobs int) (receipts []string) {
	c.t.Helper()
	type received struct{ Deliveries []struct{ Receipt string } }
	for _, d := range plain.As[received](c.post("receive", fillIn(`{"instance": "worker", "limit": §}`, jobs))).Deliveries {
		receipts = append(receipts, d.Receipt)
	}
	return receipts
}

// reject takes so many jobs, and returns them as failed.
func (c consumer) reject(jobs int, cause string) {
	c.t.Helper()
	c.post("nack", fillIn(`{"receipts": §, "error": §}`, c.take(jobs), cause))
}

// wantState checks the consumer's state and its pending records, as the API reports them.
func (c consumer) wantState(state string, pending int) {
	c.t.Helper()
	report := plain.As[struct {
		State  string
		Topics []struct{ Pending int }
	}](c.Insist("GET "+c.path, ""))
	if report.State != state || report.Topics[0].Pending != pending {
		c.t.Fatalf("%s is %+v, and not %s with %d pending", c.path, report, state, pending)
	}
}
