package interop

import (
	"context"
	"time"

	"github.com/IBM/sarama"

	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
)

type saramaClient struct{}

func (saramaClient) config(s settings) *sarama.Config {
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes, cfg.Producer.Return.Errors = true, false
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	if s.Idempotent {
		cfg.Producer.Idempotent, cfg.Producer.RequiredAcks, cfg.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	}
	if s.Codec != "" {
		testkit.MustSucceed(cfg.Producer.Compression.UnmarshalText([]byte(s.Codec)))
	}
	if s.Token != "" {
		cfg.Net.TLS.Enable, cfg.Net.TLS.Config = true, s.tls()
		cfg.Net.SASL.Enable, cfg.Net.SASL.User, cfg.Net.SASL.Password = true, userName, s.Token
	}
	return cfg
}

func (d saramaClient) produce(_ context.Context, s settings, messages <-chan message, acked func(message)) error {
	producer, err := sarama.NewAsyncProducer(s.Brokers, d.config(s))
	if err != nil {
		return err
	}
	go func() {
		defer producer.AsyncClose()
		for m := range messages {
			producer.Input() <- &sarama.ProducerMessage{
				Topic: s.Topic, Key: sarama.StringEncoder(m.Key), Value: sarama.StringEncoder(m.Value), Metadata: m,
				Headers: []sarama.RecordHeader{{Key: []byte("type"), Value: []byte(orderType)}},
			}
		}
	}()
	for sent := range producer.Successes() {
		m := sent.Metadata.(message)
		m.Partition, m.Offset = int(sent.Partition), sent.Offset
		acked(m)
	}
	return nil
}

func (d saramaClient) consume(ctx context.Context, s settings, got func(message)) error {
	group, err := sarama.NewConsumerGroup(s.Brokers, s.Group, d.config(s))
	if err != nil {
		return err
	}
	// A call lasts for one generation, and the caller is to repeat it.
	for rpc.Sleep(ctx, 100*time.Millisecond) {
		_ = group.Consume(ctx, []string{s.Topic}, saramaHandler(got))
	}
	return group.Close()
}

type saramaHandler func(message)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (got saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for r := range claim.Messages() {
		m := message{Partition: int(r.Partition), Offset: r.Offset, Key: string(r.Key), Value: string(r.Value)}
		for _, h := range r.Headers {
			if string(h.Key) == "type" {
				m.Type = string(h.Value)
			}
		}
		got(m)
		session.MarkMessage(r, "")
	}
	return nil
}
