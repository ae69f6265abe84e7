package kafkaapi_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// plainRecords encodes a batch's records, one for each value.
func plainRecords(values ...string) (data []byte) {
	for i, value := range values {
		r := kmsg.Record{OffsetDelta: int32(i), Value: []byte(value)}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		data = r.AppendTo(data)
	}
	return data
}

// recordBatch encodes a batch of no producer. Adjust runs before its length and checksum are set.
func recordBatch(adjust func(*kmsg.RecordBatch), values ...string) []byte {
	n := int32(len(values))
	b := kmsg.RecordBatch{Magic: 2, LastOffsetDelta: n - 1, NumRecords: n, FirstTimestamp: 1000, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, Records: plainRecords(values...)}
	if adjust != nil {
		adjust(&b)
	}
	b.Length = int32(49 + len(b.Records))
	data := b.AppendTo(nil)
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

func produceTo(topic string, partition int32, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 8, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}},
	}}
}

func (n node) count(topic string) int64 {
	return testkit.Must(n.Client().Topic(n.t.Context(), topic)).Records
}

func compressedWith(codec kgo.CompressionCodec) func(*kmsg.RecordBatch) {
	return func(b *kmsg.RecordBatch) {
		data, number := testkit.Must(kgo.DefaultCompressor(codec)).Compress(new(bytes.Buffer), b.Records)
		b.Records, b.Attributes = data, int16(number)
	}
}

var codecs = map[string]func(*kmsg.RecordBatch){
	"none": nil, "gzip": compressedWith(kgo.GzipCompression()), "snappy": compressedWith(kgo.SnappyCompression()),
	"lz4": compressedWith(kgo.Lz4Compression()), "zstd": compressedWith(kgo.ZstdCompression()),
	"xerial": func(b *kmsg.RecordBatch) { b.Records, b.Attributes = xerial.Encode(nil, b.Records), 2 },
}

func TestEveryCodecIsAcceptedAndNoneExpandsWithoutBound(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	c, next := dial(t, n.KafkaAddr()), int64(0)
	for name, codec := range codecs {
		got := ask[*kmsg.ProduceResponse](c, produceTo("t", 0, recordBatch(codec, strings.Repeat("x", 17<<20)))).Topics[0].Partitions[0]
		if got.ErrorCode != kerr.MessageTooLarge.Code {
			t.Errorf("%s: got %+v for a bomb", name, got)
		}
		got = ask[*kmsg.ProduceResponse](c, produceTo("t", 0, recordBatch(codec, "a", strings.Repeat("b", 100_000)))).Topics[0].Partitions[0]
		if got.ErrorCode != 0 || got.BaseOffset != next {
			t.Errorf("%s: got %+v, want offset %d", name, got, next)
		}
		next += 2
	}
}

func TestABadBatchIsRefusedAloneAndWhole(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{Partitions: 2})
	n.declare("m", api.TopicSettings{Kind: api.ReadModel})
	good := recordBatch(nil, "a")
	with := func(adjust func(*kmsg.RecordBatch)) *kmsg.ProduceRequest {
		return produceTo("t", 0, recordBatch(adjust, "a", "b"))
	}
	c := dial(t, n.KafkaAddr())
	for name, test := range map[string]struct {
		req  *kmsg.ProduceRequest
		want *kerr.Error
	}{
		"topic":         {produceTo("missing", 0, good), kerr.UnknownTopicOrPartition},
		"name":          {produceTo("a b", 0, good), kerr.InvalidTopicException},
		"partition":     {produceTo("t", 2, good), kerr.UnknownTopicOrPartition},
		"negative":      {produceTo("t", -1, good), kerr.UnknownTopicOrPartition},
		"no key":        {produceTo("m", 0, good), kerr.InvalidRecord},
		"null":          {produceTo("t", 0, nil), kerr.InvalidRecord},
		"two batches":   {produceTo("t", 0, bytes.Repeat(good, 2)), kerr.InvalidRecord},
		"checksum":      {produceTo("t", 0, append(bytes.Clone(good[:len(good)-1]), 1)), kerr.CorruptMessage},
		"large value":   {produceTo("t", 0, recordBatch(nil, "a", strings.Repeat("x", api.MaxValueBytes+1))), kerr.MessageTooLarge},
		"old format":    {with(func(b *kmsg.RecordBatch) { b.Magic = 1 }), kerr.UnsupportedForMessageFormat},
		"transactional": {with(func(b *kmsg.RecordBatch) { b.Attributes = 0x10 }), kerr.TransactionalIDAuthorizationFailed},
		"codec":         {with(func(b *kmsg.RecordBatch) { b.Attributes = 7 }), kerr.UnsupportedCompressionType},
		"not gzip":      {with(func(b *kmsg.RecordBatch) { b.Attributes = 1 }), kerr.InvalidRecord},
		"too few":       {with(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 1<<30, 1<<30-1 }), kerr.InvalidRecord},
		"too many":      {with(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 1, 0 }), kerr.InvalidRecord},
		"nanoseconds":   {with(func(b *kmsg.RecordBatch) { b.FirstTimestamp = time.Now().UnixNano() }), kerr.InvalidTimestamp},
	} {
		before := n.count("t")
		test.req.Topics = append(test.req.Topics, produceTo("t", 1, good).Topics...)
		resp := ask[*kmsg.ProduceResponse](c, test.req)
		if got := resp.Topics[0].Partitions[0]; got.ErrorCode != test.want.Code || got.BaseOffset != -1 || got.ErrorMessage == nil {
			t.Errorf("%s: got %+v, want %s", name, got, test.want.Message)
		}
		if got := resp.Topics[1].Partitions[0]; got.ErrorCode != 0 || got.BaseOffset != before || n.count("t") != before+1 {
			t.Errorf("%s: got %+v for the good batch, and %d records after %d", name, got, n.count("t"), before)
		}
	}
}

func TestPipelinedProducesAreAppendedAndAnsweredInOrder(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	c := dial(t, n.KafkaAddr())
	var sent []kmsg.Request
	for i := range 200 {
		req := produceTo("t", 0, recordBatch(nil, fmt.Sprint(i)))
		req.Acks = int16(i%3 - 1)
		if sent = append(sent, req); i%50 == 0 {
			sent = append(sent, &kmsg.ApiVersionsRequest{})
		}
	}
	for _, req := range sent {
		c.send(req)
	}
	next := int64(0)
	for _, req := range sent {
		produce, ok := req.(*kmsg.ProduceRequest)
		if !ok {
			c.receive(req)
			continue
		}
		if produce.Acks != 0 {
			if got := c.receive(req).(*kmsg.ProduceResponse).Topics[0].Partitions[0]; got.BaseOffset != next {
				t.Fatalf("got %+v, want offset %d", got, next)
			}
		}
		next++
	}
}

func TestRecordsWithoutAcksOutliveTheirConnection(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	req := produceTo("t", 0, recordBatch(nil, "a"))
	req.Acks = 0
	c := dial(t, n.KafkaAddr())
	for range 100 {
		c.send(req)
	}
	testkit.Check(t, c.Close())
	testkit.Eventually(t, "all have been appended", func() bool { return n.count("t") == 100 })

	c, req.Topics[0].Topic = dial(t, n.KafkaAddr()), "missing"
	c.send(req)
	c.wantClosed()
}

func TestABatchMayBeLargerThanACommit(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	c, next := dial(t, n.KafkaAddr()), int64(0)
	for _, values := range [][]string{make([]string, 25_000), strings.Fields(strings.Repeat(strings.Repeat("x", api.MaxValueBytes)+" ", 9)), {"last"}} {
		if got := ask[*kmsg.ProduceResponse](c, produceTo("t", 3, recordBatch(nil, values...))).Topics[0].Partitions[0]; got.ErrorCode != 0 || got.BaseOffset != next {
			t.Fatalf("got %+v, want offset %d", got, next)
		}
		next += int64(len(values))
	}
}
