package kafkaapi_test

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func frameOf(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1) }

// withLength returns a frame whose length matches data.
func withLength(data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}

func TestAMalformedFrameClosesItsConnectionAtOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	metadata := frameOf(&kmsg.MetadataRequest{Version: 1})[4:]
	for name, data := range map[string][]byte{
		"HTTP":            []byte("POST /v1/commit HTTP/1.1\r\n\r\n"),
		"negative length": {0xff, 0xff, 0xff, 0xff, 0, 0},
		"huge Produce":    {0x10, 0, 0, 0, 0, 0},
		"huge Metadata":   {0x01, 0, 0, 0, 0, 3},
		"empty":           withLength(nil),
		"unknown API":     withLength([]byte{0x7f, 0, 0, 0, 0, 0, 0, 1, 0, 0}),
		"cut short":       withLength(metadata[:len(metadata)-1]),
		"huge count":      withLength(slices.Concat(metadata[:len(metadata)-4], []byte{0x7f, 0xff, 0xff, 0xff})),
		"empty topics":    frameOf(&kmsg.ProduceRequest{Version: 8, Acks: 1, Topics: make([]kmsg.ProduceRequestTopic, 1000)}),
		"unknown version": frameOf(&kmsg.ProduceRequest{Version: 99, Acks: 1}),
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, n.KafkaAddr())
			testkit.Must(c.Write(data))
			c.wantClosed()
		})
	}
}

func TestClosingANodeEndsItsLongPolls(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	c, req := dial(t, n.KafkaAddr()), fetchFrom("t", 0)
	ask[*kmsg.FetchResponse](c, req)
	req.MaxWaitMillis = 1e9
	c.send(req)
	testkit.Check(t, n.Close())
	_, err := io.ReadAll(c)
	if os.IsTimeout(err) {
		t.Error(err)
	}
}

func TestThePortCanUseTLS(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil) // It has a certificate for 127.0.0.1.
	defer certified.Close()
	n := startNode(t, func(cfg *logd.Config) { cfg.KafkaTLS = &tls.Config{Certificates: certified.TLS.Certificates} })
	n.declare("t", api.TopicSettings{})
	c := n.kafka(kgo.DialTLSConfig(certified.Client().Transport.(*http.Transport).TLSClientConfig))
	testkit.Check(t, c.ProduceSync(patient(t), &kgo.Record{Topic: "t"}).FirstErr())
}

func TestANodeRefusesAKafkaAddressThatIsUnsafeOrUseless(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]logd.Config{
		"set Config.AuthFile": {KafkaListen: ":0"},
		"--kafka-advertise":   {KafkaListen: "127.0.0.1:0", KafkaAdvertise: "0.0.0.0:9092"},
		"none to listen on":   {KafkaAdvertise: "localhost:9092"},
		"host and a port":     {KafkaListen: "9092"},
	} {
		cfg.Dir = t.TempDir()
		_, err := logd.Open(t.Context(), cfg)
		testkit.WantText(t, err, want)
	}
}

func TestRecordsNeedTheRightsThatHTTPNeeds(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "roots")
	testkit.Check(t, os.WriteFile(file, []byte(wire.HashSecret(wire.NewSecret())+"\n"), 0o600))
	n := startNode(t, func(cfg *logd.Config) { cfg.AuthFile = file })
	topics := []string{"neither", "read", "written"}
	for _, topic := range topics {
		n.declare(topic, api.TopicSettings{})
	}
	c := dial(t, n.KafkaAddr())
	c.send(fetchFrom("read", 0))
	c.wantClosed()

	secret := testkit.Must(n.Client().CreateToken(t.Context(), "app", api.Rights{Read: []string{"read"}, Append: []string{"written"}}))
	c = dial(t, n.KafkaAddr())
	ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	ask[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00app\x00" + secret)})
	if all := ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{}); len(all.Topics) != 2 {
		t.Errorf("got %+v", all.Topics)
	}
	no := kerr.TopicAuthorizationFailed.Code
	for topic, want := range map[string][4]int16{"missing": {no, no, no, no}, "neither": {no, no, no, no}, "read": {0, no, 0, 0}, "written": {0, 0, no, no}} {
		got := [4]int16{
			ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).Topics[0].ErrorCode,
			ask[*kmsg.ProduceResponse](c, produceTo(topic, 0, recordBatch(nil, "a"))).Topics[0].Partitions[0].ErrorCode,
			ask[*kmsg.FetchResponse](c, fetchFrom(topic, 0)).Topics[0].Partitions[0].ErrorCode,
			c.offsetAt(topic, 0, -1).ErrorCode,
		}
		if got != want {
			t.Errorf("%s: Metadata, Produce, Fetch and ListOffsets give %v, want %v", topic, got, want)
		}
	}
}
