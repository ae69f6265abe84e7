package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

// settings are all that a client is told. Beyond them it keeps its defaults, except that
// a new group starts at the earliest offset, and that the producer reports acknowledgements.
type settings struct {
	Brokers []string `json:"brokers"`
	Topic   string   `json:"topic"`
	Group   string   `json:"group"`
	// Codec is empty for the client's default.
	Codec string `json:"codec"`
	// Idempotent turns idempotence on, with whatever the client demands beside it.
	Idempotent bool `json:"idempotent"`
	// Token, if set, is the password of SASL/PLAIN, over TLS with the authority in CAFile.
	Token  string `json:"token"`
	CAFile string `json:"ca_file"`
}

func (s settings) tls() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(testkit.Must(os.ReadFile(s.CAFile)))
	return &tls.Config{RootCAs: roots}
}

// message is a record as a client sees it. Type is its header "type".
type message struct {
	Partition        int
	Offset           int64
	Key, Type, Value string
}

const (
	// orderType is the type of every record that a client produces.
	orderType = "placed"
	// unknownOffset is in the acknowledgements of a client that does not tell the offset.
	unknownOffset = -1
	userName      = "anyone"
)

// A driver uses one Kafka client. Its callbacks may be called concurrently.
type driver interface {
	// produce sends each message's key and value, and returns once all have an outcome.
	produce(ctx context.Context, s settings, messages <-chan message, acked func(message)) error
	// consume is one member of a group. It leaves when ctx ends, and then returns nil.
	consume(ctx context.Context, s settings, got func(message)) error
}

type kafkaClient struct {
	name        string
	codecs      []string
	idempotence idempotence
	// find skips the test if the client is not installed.
	find func(*testing.T) driver
}

// idempotence is when a client promises neither to double nor to reorder records.
type idempotence int

const (
	never idempotence = iota
	onRequest
	byDefault
)

var allCodecs = []string{"gzip", "snappy", "lz4", "zstd"}

var clients = []kafkaClient{
	{"franz-go", allCodecs, byDefault, func(*testing.T) driver { return franzGo{} }},
	{"sarama", allCodecs, onRequest, func(*testing.T) driver { return saramaClient{} }},
	{"kafka-go", allCodecs, never, func(*testing.T) driver { return kafkaGo{} }},
	{"kcat", allCodecs, onRequest, findKcat},
	{"confluent-kafka", allCodecs, onRequest, findPython("confluent_kafka", "with_confluent_kafka.py")},
	{"kafka-python", allCodecs, never, findPython("kafka, snappy, lz4, zstandard", "with_kafka_python.py")}, // Debian's is too old for idempotence.
	{"kafkajs", []string{"gzip"}, onRequest, findKafkaJS},
}

func forEachClient(t *testing.T, clients []kafkaClient, test func(*testing.T, kafkaClient, driver)) {
	t.Parallel()
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c, c.find(t))
		})
	}
}

// patient returns a context that ends before a test that hangs is killed.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

// messageList collects what a client reports.
type messageList struct {
	mu   sync.Mutex
	list []message
}

func (l *messageList) add(m message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.list = append(l.list, m)
}

func (l *messageList) all() []message {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.list[:len(l.list):len(l.list)]
}

// join starts a member of a group, which leaves when the test ends.
func join(t *testing.T, d driver, s settings, got func(message)) {
	var member sync.WaitGroup
	member.Go(func() {
		if err := d.consume(t.Context(), s, got); err != nil {
			t.Errorf("the consumer failed: %v", err)
		}
	})
	t.Cleanup(member.Wait)
}

// await is [testkit.Eventually], but gives up once a client has failed the test.
func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if testkit.Eventually(t, what, func() bool { return t.Failed() || holds() }); t.Failed() {
		t.FailNow()
	}
}

const keyCount = 16

// order returns message number n. Its value is JSON, padded with text.
func order(n int, padding string) message {
	return message{Key: fmt.Sprintf("customer-%d", n%keyCount), Type: orderType, Value: fmt.Sprintf(`{"n":%d,"note":"%s"}`, n, padding)}
}

func (m message) number() (n int) {
	testkit.Must(fmt.Sscanf(m.Value, `{"n":%d`, &n))
	return n
}
