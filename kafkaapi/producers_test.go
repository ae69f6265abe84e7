package kafkaapi_test

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func (c *rawConn) initProducer() *kmsg.InitProducerIDResponse {
	return ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1})
}

// produceAs sends two records to partition 0 of topic t.
func (c *rawConn) produceAs(producer int64, epoch int16, sequence int32) kmsg.ProduceResponseTopicPartition {
	batch := recordBatch(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = producer, epoch, sequence }, "a", "b")
	return ask[*kmsg.ProduceResponse](c, produceTo("t", 0, batch)).Topics[0].Partitions[0]
}

func TestTheNextLeaderKnowsAProducersBatches(t *testing.T) {
	t.Parallel()
	cluster := logdtest.NewCluster(t, "t")
	c := dial(t, cluster.KafkaAddrs()[cluster.Leader()])
	var id int64
	testkit.Eventually(t, "a producer gets an ID", func() bool {
		id = c.initProducer().ProducerID
		return id >= 0
	})
	want := func(epoch int16, sequence int32, offset int64, err error) {
		t.Helper()
		var got kmsg.ProduceResponseTopicPartition
		testkit.Eventually(t, "the batch gets a definite answer", func() bool {
			got = c.produceAs(id, epoch, sequence)
			return got.ErrorCode != kerr.NotLeaderForPartition.Code && got.ErrorCode != kerr.RequestTimedOut.Code
		})
		if wantGroupCode(t, got.ErrorCode, err); got.BaseOffset != offset {
			t.Fatalf("got offset %d, want %d", got.BaseOffset, offset)
		}
	}
	want(0, 2, -1, kerr.OutOfOrderSequenceNumber) // As if the first batch had been lost.
	want(0, 0, 0, nil)
	want(0, 2, 2, nil)

	cluster.Stop(cluster.Leader())
	c = dial(t, cluster.KafkaAddrs()[cluster.Leader()])
	want(0, 0, 0, nil)
	want(0, 2, 2, nil)
	want(0, 6, -1, kerr.OutOfOrderSequenceNumber)
	want(0, 4, 4, nil)
	want(1, 0, 6, nil)
	want(0, 6, -1, kerr.InvalidProducerEpoch)
	if c.initProducer().ProducerID == id {
		t.Errorf("ID %d was given out twice", id)
	}
}

func TestAFailoverNeitherDoublesNorReordersAProducersRecords(t *testing.T) {
	t.Parallel()
	const total, partitions = 6000, 3
	cluster := logdtest.NewCluster(t, "t")
	c := newKafka(t, cluster.KafkaAddrs(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(1024), kgo.ProducerLinger(0))
	ctx, results := patient(t), make(chan error, total)
	for i := range total {
		c.Produce(ctx, &kgo.Record{Topic: "t", Partition: int32(i % partitions), Value: []byte(strconv.Itoa(i))}, func(r *kgo.Record, err error) {
			if err == nil && r.Offset != int64(i/partitions) {
				t.Errorf("record %d was given offset %d", i, r.Offset)
			}
			results <- err
		})
	}
	for i := range total {
		if testkit.Check(t, testkit.Receive(t, results)); i == total/10 {
			cluster.Stop(cluster.Leader())
		}
	}
	var counts [partitions]int
	for r, err := range cluster.Client().Read(ctx, client.Query{Topic: "t"}) {
		if testkit.Check(t, err); string(r.Value) != strconv.Itoa(counts[r.Partition]*partitions+r.Partition) {
			t.Fatalf("got %+v after %v", r, counts)
		}
		counts[r.Partition]++
	}
	if counts[0]+counts[1]+counts[2] != total {
		t.Errorf("got %v records", counts)
	}
}

func TestAProducerGoesOnWhenItsTopicIsCreatedAgain(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, admin := n.kafka(), dial(t, n.KafkaAddr())
	for range 2 {
		n.declare("t", api.TopicSettings{Partitions: 1})
		r := &kgo.Record{Topic: "t", Value: []byte("1")}
		if testkit.Check(t, c.ProduceSync(patient(t), r).FirstErr()); r.Offset != 0 || n.count("t") != 1 {
			t.Fatalf("got offset %d, and %d records", r.Offset, n.count("t"))
		}
		wantGroupCode(t, admin.deleteTopic("t").ErrorCode, nil)
	}
	n.declare("t", api.TopicSettings{})
	if got := admin.produceAs(admin.initProducer().ProducerID, 0, 2); got.ErrorCode != kerr.UnknownProducerID.Code || got.LogStartOffset != 0 {
		t.Errorf("got %+v", got)
	}
}
