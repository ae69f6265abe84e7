package main

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit/proctest"
)

// kafkaShare is how much of the Go client's rate franz-go must reach.
const kafkaShare = 0.7

func startWithKafka(h *harness) (*cluster, error) {
	return startProcesses(h, proctest.Config{Kafka: true}, api.TopicSettings{})
}

func (c *cluster) connectKafka(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(c.KafkaAddrs()...), kgo.DisableClientMetrics())...)
}

func kafkaBesideOwn(h *harness, kafka, own trial) (result, error) {
	rates, err := alternate(h, "records/s", []contender{{name: "franz-go", trial: kafka}, {name: "the Go client", trial: own}})
	if err != nil {
		return result{}, err
	}
	ratio := ratioOf("franz-go over the Go client", rates[0], rates[1]).atLeast(kafkaShare)
	return report(rates[0], rates[1], ratio).withPeer(rates[1], ratio), nil
}

func kafkaProduce(h *harness) (result, error) {
	return kafkaBesideOwn(h, func(h *harness) (float64, error) {
		c, err := startWithKafka(h)
		if err != nil {
			return 0, err
		}
		producer, err := c.connectKafka(kgo.DefaultProduceTopic(topic))
		if err != nil {
			return 0, err
		}
		defer producer.Close()
		write := func(ctx context.Context, drafts []api.Draft) error {
			records := make([]*kgo.Record, len(drafts))
			for i, d := range drafts {
				records[i] = &kgo.Record{Key: []byte(d.Key), Value: d.Value}
			}
			return producer.ProduceSync(ctx, records...).FirstErr()
		}
		return appendRate(h, &c.source, slices.Repeat([]writer{write}, batchWriters), batchRecords, c.verify)
	}, appends(startWithKafka, batchWriters, batchRecords))
}

func kafkaFetch(h *harness) (result, error) {
	count := scaled[int64](h.options, 1_000_000, 10_000)
	c, err := startWithKafka(h)
	if err != nil {
		return result{}, err
	}
	if err := c.fill(h.ctx, c.write, count); err != nil {
		return result{}, err
	}
	want := digestOf(count)
	return kafkaBesideOwn(h, want.replayRate(c.replayByKafka), want.replayRate(c.replay))
}

func (c *cluster) replayByKafka(h *harness, count int64, into *digest) (time.Time, error) {
	start := time.Now()
	consumer, err := c.connectKafka(kgo.ConsumeTopics(topic))
	if err != nil {
		return start, err
	}
	defer consumer.Close()
	for into.count < count {
		fetches := consumer.PollFetches(h.ctx)
		if err := fetches.Err(); err != nil {
			return start, err
		}
		fetches.EachRecord(func(r *kgo.Record) { into.add(string(r.Key), r.Value) })
	}
	return start, nil
}
