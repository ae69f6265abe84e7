package kafkaapi_test

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// node is a real node with a Kafka port. For three of them, use logdtest.NewCluster and its KafkaAddrs.
type node struct {
	*logd.Node
	t testing.TB
}

func startNode(t testing.TB, adjust ...func(*logd.Config)) node {
	t.Helper()
	cfg := logd.Config{Dir: t.TempDir(), KafkaListen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}
	for _, f := range adjust {
		f(&cfg)
	}
	n, err := logd.Open(t.Context(), cfg)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, n.Close()) })
	return node{n, t}
}

func (n node) declare(topic string, settings api.TopicSettings) {
	n.t.Helper()
	_, err := n.Client().DeclareTopic(n.t.Context(), topic, settings)
	testkit.Check(n.t, err)
}

// kafka returns a franz-go client of the node.
func (n node) kafka(opts ...kgo.Opt) *kgo.Client {
	return newKafka(n.t, []string{n.KafkaAddr()}, opts...)
}

// newKafka returns a franz-go client with its defaults, except that it retries sooner.
func newKafka(t testing.TB, addrs []string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	quick := []kgo.Opt{kgo.SeedBrokers(addrs...), kgo.MetadataMinAge(20 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond })}
	c, err := kgo.NewClient(append(quick, opts...)...)
	testkit.Check(t, err)
	t.Cleanup(c.Close)
	return c
}

// patient returns a context that ends before a test that hangs is killed.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

// rawConn sends requests exactly as they are given, in the version that each has.
type rawConn struct {
	net.Conn
	t              testing.TB
	sent, received int32
}

func dial(t testing.TB, addr string) *rawConn {
	t.Helper()
	c, err := net.Dial("tcp", addr)
	testkit.Check(t, err)
	testkit.Check(t, c.SetDeadline(time.Now().Add(testkit.Patience)))
	t.Cleanup(func() { _ = c.Close() })
	return &rawConn{Conn: c, t: t}
}

func (c *rawConn) send(req kmsg.Request) {
	c.t.Helper()
	c.sent++
	_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, c.sent))
	testkit.Check(c.t, err)
}

// receive reads the next reply, which must be to a later request than the last one was.
func (c *rawConn) receive(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	var size, id int32
	testkit.Check(c.t, binary.Read(c, binary.BigEndian, &size))
	testkit.Check(c.t, binary.Read(c, binary.BigEndian, &id))
	if id <= c.received || id > c.sent {
		c.t.Fatalf("got the reply to request %d after that to %d", id, c.received)
	}
	c.received = id
	body := make([]byte, size-4)
	_, err := io.ReadFull(c, body)
	testkit.Check(c.t, err)
	resp := req.ResponseKind()
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	testkit.Check(c.t, resp.ReadFrom(body))
	return resp
}

// wantClosed ends the test unless the server closes the connection without another byte.
func (c *rawConn) wantClosed() {
	c.t.Helper()
	if n, err := c.Read(make([]byte, 1)); n > 0 || os.IsTimeout(err) {
		c.t.Fatalf("the connection is still open: read %d bytes, %v", n, err)
	}
}

// ask sends a request, and returns its reply.
func ask[Response kmsg.Response](c *rawConn, req kmsg.Request) Response {
	c.t.Helper()
	c.send(req)
	return c.receive(req).(Response)
}
