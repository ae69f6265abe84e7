package interop

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

// A client's records, in each codec, go through a projection, whose output the client consumes with
// what was appended over HTTP. All of that is over TLS, with a token that has only the rights it needs.
func TestKafkaClientsHTTPAndProjectionsShareOneLog(t *testing.T) {
	forEachClient(t, clients, func(t *testing.T, kind kafkaClient, d driver) {
		c, s, received := startSecureNode(t)
		declare(t, c, "orders", "receipts")
		s.Token = testkit.Must(c.CreateToken(t.Context(), "shop", api.Rights{Append: []string{"orders"}, Consume: []string{"receipts"}}))

		var want []message
		for _, codec := range kind.codecs {
			messages, size := make(chan message, keyCount), 0
			for range keyCount {
				m := order(len(want), strings.Repeat(codec, 5000))
				messages <- m
				want, size = append(want, m), size+len(m.Value)
			}
			close(messages)
			var acked messageList
			before := received.Load()
			s.Topic, s.Codec = "orders", codec
			testkit.Check(t, d.produce(patient(t), s, messages, acked.add))
			if len(acked.all()) != keyCount {
				t.Fatalf("with %s, %d of %d records were acknowledged", codec, len(acked.all()), keyCount)
			}
			// Clients stop compressing, and do not say so, if a broker's versions look too old.
			if sent := received.Load() - before; sent > int64(size/2) {
				t.Fatalf("with %s, it sent %d bytes for %d of values", codec, sent, size)
			}
		}
		orders := readPartitions(t, c, "orders")
		wantMessages(t, slices.Concat(orders[:]...), want)

		project(t, c, func(_ context.Context, tx *client.Tx, m client.Message) error {
			if !m.JSON {
				t.Errorf("the value at %d did not arrive as JSON", m.Position)
			}
			return tx.Append("receipts", api.Draft{Key: m.Key, Type: m.Type, Value: m.Value, JSON: m.JSON})
		})
		own := order(len(want), "over-HTTP")
		own.Type = "refunded"
		testkit.Must(c.Append(t.Context(), "receipts", api.Draft{Key: own.Key, Type: own.Type, Value: []byte(own.Value), JSON: true}))
		want = append(want, own)

		var consumed messageList
		s.Topic, s.Group, s.Codec = "receipts", "mail", ""
		join(t, d, s, consumed.add)
		await(t, "the client has consumed every receipt", func() bool { return len(consumed.all()) >= len(want) })
		wantMessages(t, consumed.all(), want)
		checkConsumed(t, readPartitions(t, c, "receipts"), consumed.all())
	})
}

// wantMessages compares keys, types and values. Want is in the order of its numbers.
func wantMessages(t *testing.T, got, want []message) {
	t.Helper()
	got = slices.SortedFunc(slices.Values(got), func(a, b message) int { return a.number() - b.number() })
	if !slices.EqualFunc(got, want, func(a, b message) bool { return a.Key == b.Key && a.Type == b.Type && a.Value == b.Value }) {
		t.Fatalf("got %d records, which are not the %d that were sent: %.40v", len(got), len(want), got)
	}
}

// project runs a projection of the orders until the test ends.
func project(t *testing.T, c *client.Client, handle func(context.Context, *client.Tx, client.Message) error) {
	projection := client.Project(c, "receipts", client.Tables(client.NewTable[int](c, "unused")), client.ConsumerConfig{Topics: []string{"orders"}}, client.OnRecord(handle))
	var running sync.WaitGroup
	running.Go(func() {
		if err := client.Run(t.Context(), projection); err != nil {
			t.Errorf("the projection failed: %v", err)
		}
	})
	t.Cleanup(running.Wait)
}

// startSecureNode starts a node with TLS and tokens. It returns a client with the root token, settings
// that lack only a token, and the count of the bytes that Kafka clients have sent.
func startSecureNode(t *testing.T) (_ *client.Client, _ settings, received *atomic.Int64) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, args := range [][]string{{"token", "root", "--dir", dir}, {"cert", "create", "--dir", dir, "n1=127.0.0.1"}} {
		if out, err := testkit.Must(proctest.Command(args...)).CombinedOutput(); err != nil {
			t.Fatalf("logd %v: %v\n%s", args, err, out)
		}
	}
	var children child.Group
	t.Cleanup(func() {
		if children.Close(); t.Failed() {
			t.Logf("the node printed:\n%s", testkit.Must(os.ReadFile(in("n1.log"))))
		}
	})
	ports := testkit.Must(children.Ports(2))
	proxy, received := countingProxy(t, ports[1])
	serve := testkit.Must(proctest.Command("serve", "--data", in("data"), "--listen", ports[0], "--kafka-listen", ports[1], "--kafka-advertise", proxy,
		"--auth-file", in("root.sha256"), "--tls-cert", in("n1.crt"), "--tls-key", in("n1.key")))
	testkit.Must(children.Start(serve, in("n1.log")))

	s := settings{Brokers: []string{proxy}, CAFile: in("ca.crt")}
	root := strings.TrimSpace(string(testkit.Must(os.ReadFile(in("root.token")))))
	return connect(t, client.Config{Addrs: ports[:1], Token: root, TLS: s.tls(), RetryTimeout: testkit.Patience}), s, received
}

func countingProxy(t *testing.T, target string) (addr string, received *atomic.Int64) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	counter := new(byteCounter)
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer near.Close()
				far, err := net.Dial("tcp", target)
				if err != nil {
					return
				}
				go func() {
					defer far.Close()
					_, _ = io.Copy(far, io.TeeReader(near, counter))
				}()
				_, _ = io.Copy(near, far)
			}()
		}
	}()
	return listener.Addr().String(), &counter.Int64
}

type byteCounter struct{ atomic.Int64 }

func (c *byteCounter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
