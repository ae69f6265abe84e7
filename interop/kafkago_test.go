package interop

import (
	"context"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
)

type kafkaGo struct{}

func messageOfKafkaGo(r kafka.Message) message {
	m := message{Partition: r.Partition, Offset: r.Offset, Key: string(r.Key), Value: string(r.Value)}
	for _, h := range r.Headers {
		if h.Key == "type" {
			m.Type = string(h.Value)
		}
	}
	return m
}

func (kafkaGo) produce(ctx context.Context, s settings, messages <-chan message, acked func(message)) error {
	transport := new(kafka.Transport)
	defer transport.CloseIdleConnections()
	if s.Token != "" {
		transport.TLS, transport.SASL = s.tls(), plain.Mechanism{Username: userName, Password: s.Token}
	}
	// By default it asks for no acknowledgement.
	writer := &kafka.Writer{Addr: kafka.TCP(s.Brokers...), Topic: s.Topic, Transport: transport, RequiredAcks: kafka.RequireAll, Async: true}
	writer.Completion = func(sent []kafka.Message, err error) {
		for _, r := range sent {
			if err == nil {
				acked(messageOfKafkaGo(r))
			}
		}
	}
	if s.Codec != "" {
		if err := writer.Compression.UnmarshalText([]byte(s.Codec)); err != nil {
			return err
		}
	}
	for m := range messages {
		// A message that fails is not acknowledged.
		_ = writer.WriteMessages(ctx, kafka.Message{Key: []byte(m.Key), Value: []byte(m.Value), Headers: []kafka.Header{{Key: "type", Value: []byte(orderType)}}})
	}
	return writer.Close()
}

func (kafkaGo) consume(ctx context.Context, s settings, got func(message)) error {
	cfg := kafka.ReaderConfig{Brokers: s.Brokers, GroupID: s.Group, Topic: s.Topic}
	if s.Token != "" {
		cfg.Dialer = &kafka.Dialer{TLS: s.tls(), SASLMechanism: plain.Mechanism{Username: userName, Password: s.Token}}
	}
	reader := kafka.NewReader(cfg)
	for ctx.Err() == nil {
		// ReadMessage would drop a message whose commit fails.
		if r, err := reader.FetchMessage(ctx); err == nil {
			got(messageOfKafkaGo(r))
			_ = reader.CommitMessages(ctx, r) // A later commit covers it, or the message comes again.
		}
	}
	return reader.Close()
}
