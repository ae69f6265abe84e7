package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// The Kafka workload has idempotent producers, which do not wait for one record before they send the
// next, and a group of two. All are franz-go's.
var kafkaWorkload = workload{
	name: "kafka", start: startKafka, check: checkKafka,
	quota: map[string]int{"kafka.send": 40, "kafka.poll": 10},
}

const (
	kafkaTopic      = "kafka"
	kafkaPartitions = 3
)

// kafkaEntry is a record, where a Kafka client was told that it is.
type kafkaEntry struct {
	ID        string `json:"id"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
}

func startKafka(ctx context.Context, r *run) (func(context.Context) error, error) {
	if err := r.declare(ctx, api.TopicSettings{Partitions: kafkaPartitions}, kafkaTopic); err != nil {
		return nil, err
	}
	var producers []*kgo.Client
	for i := range 2 {
		producer, err := r.connectKafka(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.Dialer(r.dialLossily))
		if err != nil {
			return nil, err
		}
		producers = append(producers, producer)
		r.each(fmt.Sprint("kafka-producer-", i+1), 1, 100*time.Millisecond, func(_ context.Context, p *process) { p.sendToKafka(ctx, producer) })
	}

	// The members go on until the group has been given every record.
	var polled sync.Map
	for i := range 2 {
		member, err := r.connectKafka(kgo.ConsumerGroup("readers"), kgo.ConsumeTopics(kafkaTopic),
			kgo.SessionTimeout(6*time.Second), kgo.HeartbeatInterval(time.Second), kgo.AutoCommitInterval(time.Second))
		if err != nil {
			return nil, err
		}
		polling, stop := context.WithCancel(ctx)
		var done sync.WaitGroup
		r.onClose(func() error { stop(); done.Wait(); return nil })
		done.Go(func() {
			for polling.Err() == nil {
				o := op{Kind: "kafka.poll", Process: fmt.Sprint("kafka-member-", i+1), Call: r.recorder.now()}
				if list := kafkaEntriesOf(member.PollFetches(polling)); list != nil {
					r.recorder.add(o, list, nil)
					for _, e := range list {
						polled.Store(e.ID, true)
					}
				}
			}
		})
	}

	return func(ctx context.Context) error {
		for _, producer := range producers {
			if err := producer.Flush(ctx); err != nil {
				return err
			}
		}
		var final []kafkaEntry
		err := r.process("final").record("kafka.final", "", &final, func() (err error) {
			final, err = r.countOutKafkaTopic(ctx)
			return err
		})
		if err != nil {
			return err
		}
		for _, e := range final {
			if _, there := polled.Load(e.ID); !there {
				return fmt.Errorf("the group has not been given %+v", e)
			}
		}
		return nil
	}, nil
}

// connectKafka returns a client that retries sooner than by default, and for ever.
func (r *run) connectKafka(opts ...kgo.Opt) (*kgo.Client, error) {
	life, end := context.WithCancel(context.Background())
	c, err := kgo.NewClient(append(opts, kgo.WithContext(life), kgo.SeedBrokers(r.cluster.KafkaAddrs()...), kgo.DisableClientMetrics(), kgo.MetadataMinAge(250*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.RequestTimeoutOverhead(opTimeout), kgo.ProduceRequestTimeout(opTimeout))...)
	r.onClose(func() error {
		if end(); c != nil { // With its context ended, it does not wait to leave its group.
			c.Close()
		}
		return nil
	})
	return c, err
}

func (p *process) sendToKafka(ctx context.Context, producer *kgo.Client) {
	o, e := op{Kind: "kafka.send", Process: p.name, Call: p.recorder.now()}, kafkaEntry{ID: p.newID(), Partition: p.IntN(kafkaPartitions)}
	record := &kgo.Record{Topic: kafkaTopic, Partition: int32(e.Partition), Value: []byte(e.ID)}
	producer.Produce(ctx, record, func(sent *kgo.Record, err error) {
		if e.Offset = sent.Offset; err != nil {
			err = errors.Join(api.ErrOutcomeUnknown, err) // An earlier attempt may have succeeded.
		}
		p.recorder.add(o, e, err)
	})
}

// dialLossily returns a connection that loses replies when the gateways do.
func (r *run) dialLossily(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: opTimeout}).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return lossyConn{conn, &r.requestFaults}, nil
}

type lossyConn struct {
	net.Conn
	faults *requestFaults
}

func (c lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	// A reply takes two reads.
	if requestFault(c.faults.current.Load()) == dropReply && rand.N(2*requestFaultOneIn) == 0 {
		c.faults.injected.Add(1)
		return 0, io.EOF
	}
	return n, err
}

func kafkaEntriesOf(fetches kgo.Fetches) (list []kafkaEntry) {
	for r := range fetches.RecordsAll() {
		list = append(list, kafkaEntry{string(r.Value), int(r.Partition), r.Offset})
	}
	return list
}

// countOutKafkaTopic reads the topic over HTTP, and gives each record the offset that it must have.
func (r *run) countOutKafkaTopic(ctx context.Context) (list []kafkaEntry, _ error) {
	records, err := collect(r.direct.Read(ctx, client.Query{Topic: kafkaTopic}))
	var counts [kafkaPartitions]int64
	for _, rec := range records {
		list = append(list, kafkaEntry{string(rec.Value), rec.Partition, counts[rec.Partition]})
		counts[rec.Partition]++
	}
	return list, err
}

func checkKafka(c *checker) {
	final, found := finalOf[[]kafkaEntry](c, "kafka.final")
	if !found {
		return
	}
	var stored []entry
	places := map[string]kafkaEntry{}
	for _, e := range slices.Backward(final.v) {
		stored, places[e.ID] = append(stored, entry{ID: e.ID, Position: api.Position(e.Offset)}), e
	}
	type stream struct {
		producer  string
		partition int
	}
	var writes []typed[entry]
	latest := map[stream]kafkaEntry{}
	for _, send := range opsOf[kafkaEntry](c, "", "kafka.send") {
		writes = append(writes, typed[entry]{send.op, entry{ID: send.v.ID}})
		e, there := places[send.v.ID]
		if !there || send.Outcome != ok {
			continue
		}
		if e != send.v {
			c.report("offsets-disagree", send.op, "it was acknowledged as %+v, and is %+v", send.v, e)
		}
		s := stream{send.Process, e.Partition}
		if before, seen := latest[s]; seen && before.Offset > e.Offset {
			c.report("reordered", send.op, "%+v was sent after %+v", e, before)
		}
		latest[s] = e
	}
	checkWrites(c, writes, final.op, stored)

	// A member may go back, as it does to the group's last commit. That nothing is skipped
	// for good is a condition of settling.
	for _, poll := range opsOf[[]kafkaEntry](c, ok, "kafka.poll") {
		next := map[int]int64{}
		for _, e := range poll.v {
			if want, there := places[e.ID]; !there {
				c.report("lost", poll.op, "%+v was fetched, and is gone", e)
			} else if e != want {
				c.report("offsets-disagree", poll.op, "it was fetched as %+v, and is %+v", e, want)
			}
			if want, seen := next[e.Partition]; seen && e.Offset != want {
				c.report("wrong-page", poll.op, "%+v came when offset %d was next", e, want)
			}
			next[e.Partition] = e.Offset + 1
		}
	}
}
