package interop

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

type franzGo struct{}

func (franzGo) connect(s settings, opts ...kgo.Opt) (*kgo.Client, error) {
	opts = append(opts, kgo.SeedBrokers(s.Brokers...), kgo.DisableClientMetrics())
	if s.Codec != "" {
		codecs := map[string]kgo.CompressionCodec{"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression()}
		opts = append(opts, kgo.ProducerBatchCompression(codecs[s.Codec]))
	}
	if s.Token != "" {
		opts = append(opts, kgo.DialTLSConfig(s.tls()), kgo.SASL(plain.Auth{User: userName, Pass: s.Token}.AsMechanism()))
	}
	return kgo.NewClient(opts...)
}

func messageOfFranzGo(r *kgo.Record) message {
	m := message{Partition: int(r.Partition), Offset: r.Offset, Key: string(r.Key), Value: string(r.Value)}
	for _, h := range r.Headers {
		if h.Key == "type" {
			m.Type = string(h.Value)
		}
	}
	return m
}

func (d franzGo) produce(ctx context.Context, s settings, messages <-chan message, acked func(message)) error {
	c, err := d.connect(s)
	if err != nil {
		return err
	}
	defer c.Close()
	for m := range messages {
		record := &kgo.Record{Topic: s.Topic, Key: []byte(m.Key), Value: []byte(m.Value), Headers: []kgo.RecordHeader{{Key: "type", Value: []byte(orderType)}}}
		c.Produce(ctx, record, func(r *kgo.Record, err error) {
			if err == nil {
				acked(messageOfFranzGo(r))
			}
		})
	}
	return c.Flush(ctx)
}

func (d franzGo) consume(ctx context.Context, s settings, got func(message)) error {
	c, err := d.connect(s, kgo.ConsumerGroup(s.Group), kgo.ConsumeTopics(s.Topic))
	if err != nil {
		return err
	}
	defer c.Close()
	for ctx.Err() == nil { // It recovers from the errors that a poll reports.
		c.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got(messageOfFranzGo(r)) })
	}
	return nil
}
