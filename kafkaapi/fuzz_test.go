package kafkaapi_test

import (
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// crashOnLog ends the process at the first error that a node logs, such as a recovered panic.
type crashOnLog struct{}

func (crashOnLog) Write(line []byte) (int, error) {
	_, _ = os.Stderr.Write(line)
	panic("the node logged an error")
}

func startFuzzedNode(f *testing.F) node {
	n := startNode(f, func(cfg *logd.Config) {
		cfg.Logger = slog.New(slog.NewTextHandler(crashOnLog{}, &slog.HandlerOptions{Level: slog.LevelError}))
	})
	n.declare("t", api.TopicSettings{Partitions: 1})
	return n
}

// No request panics, or outlasts its client.
func FuzzRequest(f *testing.F) {
	n := startFuzzedNode(f)
	f.Add(frameOf(produceTo("t", 0, recordBatch(nil, "a")))[4:])
	f.Add(frameOf(fetchFrom("t", 0))[4:])
	f.Add(frameOf(newMember(nil, "g", "t").joinRequest())[4:])
	for _, api := range ask[*kmsg.ApiVersionsResponse](dial(f, n.KafkaAddr()), &kmsg.ApiVersionsRequest{}).ApiKeys {
		req := kmsg.RequestForKey(api.ApiKey)
		req.SetVersion(api.MaxVersion)
		f.Add(frameOf(req)[4:])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c := dial(t, n.KafkaAddr())
		testkit.Must(c.Write(withLength(data)))
		testkit.Check(t, c.Conn.(*net.TCPConn).CloseWrite())
		if _, err := io.ReadAll(c); os.IsTimeout(err) {
			t.Error(err)
		}
	})
}

// A batch with a valid checksum is either refused whole, or can be fetched again.
func FuzzBatch(f *testing.F) {
	n := startFuzzedNode(f)
	for _, codec := range codecs {
		var b kmsg.RecordBatch
		testkit.Check(f, b.ReadFrom(recordBatch(codec, `{"a":1}`, strings.Repeat("b", 100))))
		f.Add(b.Attributes, uint8(1), b.Records)
	}
	r := kmsg.Record{Key: []byte("k"), Headers: []kmsg.Header{{Key: "z"}, {Key: "type", Value: []byte("A")}}}
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	f.Add(int16(0), uint8(0), r.AppendTo(nil))
	f.Fuzz(func(t *testing.T, attributes int16, lastDelta uint8, records []byte) {
		c := dial(t, n.KafkaAddr())
		from, count := c.offsetAt("t", 0, -1).Offset, int(lastDelta)+1
		batch := recordBatch(func(b *kmsg.RecordBatch) { b.Attributes, b.Records = attributes, records }, make([]string, count)...)
		code := ask[*kmsg.ProduceResponse](c, produceTo("t", 0, batch)).Topics[0].Partitions[0].ErrorCode
		if code != 0 {
			count = 0
		}
		req := fetchFrom("t", from)
		req.MaxBytes, req.Topics[0].Partitions[0].PartitionMaxBytes = math.MaxInt32, math.MaxInt32
		if got, _ := decodeFetched(t, &ask[*kmsg.FetchResponse](c, req).Topics[0].Partitions[0], from); len(got) != count {
			t.Errorf("got %d records after %v, want %d", len(got), kerr.ErrorForCode(code), count)
		}
	})
}
