package kafkaapi_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func pollRecords(t testing.TB, c *kgo.Client, n int) (records []*kgo.Record) {
	t.Helper()
	for ctx := patient(t); len(records) < n; {
		fetches := c.PollFetches(ctx)
		testkit.Check(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func (n node) records(topic string) (records []api.Record) {
	for r, err := range n.Client().Read(n.t.Context(), client.Query{Topic: topic, Offsets: true}) {
		testkit.Check(n.t, err)
		records = append(records, r)
	}
	return records
}

func (n node) append(topic string, drafts ...api.Draft) {
	n.t.Helper()
	_, err := n.Client().Append(n.t.Context(), topic, drafts...)
	testkit.Check(n.t, err)
}

// fetchFrom asks for partitions 0, 1 and so on, from these offsets.
func fetchFrom(topic string, offsets ...int64) *kmsg.FetchRequest {
	req := &kmsg.FetchRequest{Version: 11, MinBytes: 1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{{Topic: topic}}}
	for p, offset := range offsets {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.FetchRequestTopicPartition{Partition: int32(p), FetchOffset: offset, PartitionMaxBytes: 1 << 20})
	}
	return req
}

// decodeFetched returns a partition's records, and where franz-go would go on.
func decodeFetched(t testing.TB, p *kmsg.FetchResponseTopicPartition, from int64) ([]*kgo.Record, int64) {
	t.Helper()
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from}, p, kgo.DefaultDecompressor(), nil)
	testkit.Check(t, fetched.Err)
	return fetched.Records, next
}

func (c *rawConn) offsetAt(topic string, partition int32, time int64) kmsg.ListOffsetsResponseTopicPartition {
	req := &kmsg.ListOffsetsRequest{Version: 5, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, Timestamp: time}}}}}
	return ask[*kmsg.ListOffsetsResponse](c, req).Topics[0].Partitions[0]
}

func headers(pairs ...any) (list []kgo.RecordHeader) {
	for pair := range slices.Chunk(pairs, 2) {
		h := kgo.RecordHeader{Key: pair[0].(string)}
		if value, ok := pair[1].(string); ok {
			h.Value = []byte(value)
		}
		list = append(list, h)
	}
	return list
}

func TestRecordsComeBackByteForByte(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{Partitions: 4})
	sent := []*kgo.Record{
		{Key: []byte("k"), Value: []byte(" {\"a\": 1}\n"), Headers: headers("type", "Placed", "a", "")},
		{Key: []byte{}, Value: []byte{}, Headers: headers("z", "1", "type", "Paid", "a", "\xff", "z", nil, "", "")},
		{Key: []byte{0xff, 0}, Headers: headers("type", "A", "type", "A")},
		{Headers: headers("type", "\xff")},
		{Value: []byte("{not JSON}"), Headers: headers("type", "")},
		{Value: []byte("42"), Headers: headers("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "type", nil)},
		{Value: []byte(strings.Repeat("[", 2000) + strings.Repeat("]", 2000))},
	}
	for i, r := range sent {
		r.Topic, r.Partition, r.Timestamp = "t", 3, time.UnixMilli(int64(i%3)*1e12)
	}
	c := n.kafka(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ConsumeTopics("t"))
	testkit.Check(t, c.ProduceSync(patient(t), sent...).FirstErr())
	for i, got := range pollRecords(t, c, len(sent)) {
		fields := func(r *kgo.Record) []any {
			return []any{r.Partition, r.Offset, r.Key, r.Value, append([]kgo.RecordHeader{}, r.Headers...), r.Timestamp.UnixMilli()}
		}
		if !reflect.DeepEqual(fields(got), fields(sent[i])) {
			t.Errorf("got %#v, want %#v", fields(got), fields(sent[i]))
		}
	}
	var got []string
	for _, r := range n.records("t") {
		got = append(got, fmt.Sprint(r.Type, " ", r.JSON, r.Tombstone))
	}
	if want := []string{"Placed true false", "Paid false false", "A false true", " false true", " false false", " true false", " false false"}; !slices.Equal(got, want) {
		t.Errorf("logd's client reads %q, want %q", got, want)
	}
}

func TestKafkaClientsReadWhatOthersAppend(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	n.append("t", api.Draft{Key: "k", Type: "Placed", Headers: map[string]string{"a": "b"}, Value: []byte(`{}`), JSON: true})
	got, want := pollRecords(t, n.kafka(kgo.ConsumeTopics("t")), 1)[0], n.records("t")[0]
	if string(got.Key) != "k" || string(got.Value) != "{}" || int(got.Partition) != want.Partition || !got.Timestamp.Equal(want.Time) ||
		!reflect.DeepEqual(got.Headers, headers("type", "Placed", "a", "b")) {
		t.Errorf("got %+v for %+v", got, want)
	}
}

func TestAFetchWaitsForItsMinimum(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{Partitions: 1})
	c, req := dial(t, n.KafkaAddr()), fetchFrom("t", 0)
	req.MinBytes, req.MaxWaitMillis = 1000, 60_000
	c.send(req)
	for range 3 {
		n.append("t", api.Draft{Value: make([]byte, 400)})
	}
	if records, _ := decodeFetched(t, &c.receive(req).(*kmsg.FetchResponse).Topics[0].Partitions[0], 0); len(records) != 3 {
		t.Errorf("got %d records", len(records))
	}
	req.MinBytes, req.MaxWaitMillis = 1e6, 30
	began := time.Now()
	if records, _ := decodeFetched(t, &ask[*kmsg.FetchResponse](c, req).Topics[0].Partitions[0], 0); len(records) != 3 || time.Since(began) < 30*time.Millisecond {
		t.Errorf("got %d records after %v", len(records), time.Since(began))
	}
}

func TestEachPartitionOfAFetchHasItsOwnError(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{Partitions: 3})
	c := dial(t, n.KafkaAddr())
	for version := int16(4); version <= 11; version++ {
		req := fetchFrom("t", 0, 1, -1, 0)
		req.Version, req.MaxWaitMillis, req.Topics = version, 1e9, append(req.Topics, fetchFrom("missing", 0).Topics...)
		var got []error
		for _, topic := range ask[*kmsg.FetchResponse](c, req).Topics {
			for _, p := range topic.Partitions {
				got = append(got, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		if want := []error{nil, kerr.OffsetOutOfRange, kerr.OffsetOutOfRange, kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition}; !slices.Equal(got, want) {
			t.Errorf("version %d: got %v, want %v", version, got, want)
		}
	}
}

// Whatever has been removed, and whatever the limits, a reader gets what logd's own reads give, and
// reaches each partition's end.
func TestFetchesAgreeWithReadsOfCompactedErasedAndTrimmedHistory(t *testing.T) {
	t.Parallel()
	const partitions = 3
	n := startNode(t)
	for topic, settings := range map[string]api.TopicSettings{
		"erased":    {},
		"trimmed":   {Retention: api.Retention{MaxBytes: new(int64(100_000))}},
		"compacted": {Kind: api.ReadModel, TombstoneRetention: new(time.Duration(0))},
	} {
		rng := rand.New(rand.NewPCG(1, 2))
		settings.Partitions = partitions
		n.declare(topic, settings)
		for range 30 {
			drafts := make([]api.Draft, 100)
			for i := range drafts {
				drafts[i] = api.Draft{Key: fmt.Sprint(rng.IntN(60)), Value: make([]byte, rng.IntN(200)), EventTime: time.UnixMilli(rng.Int64N(1e6))}
			}
			n.append(topic, drafts...)
		}
		for key := range 10 {
			testkit.Must(n.Client().Erase(t.Context(), topic, fmt.Sprint(key), client.EraseOptions{}))
		}
		testkit.Must(n.Client().CompactTopic(t.Context(), topic))
		var want, got [partitions][]int64
		held := n.records(topic)
		for _, r := range held {
			want[r.Partition] = append(want[r.Partition], *r.Offset)
		}

		c := dial(t, n.KafkaAddr())
		var starts, ends [partitions]int64
		for p := range int32(partitions) {
			starts[p], ends[p] = c.offsetAt(topic, p, -2).Offset, c.offsetAt(topic, p, -1).Offset
			if (starts[p] > 0) != (topic == "trimmed") || topic == "compacted" && slices.Max(want[p]) == ends[p]-1 {
				t.Fatalf("%s: partition %d has offsets %d to %d, and holds %v", topic, p, starts[p], ends[p], want[p])
			}
			for _, at := range []int64{0, 900_000, 999_000, 4e12} {
				offset, found := int64(-1), c.offsetAt(topic, p, at)
				timeOf := func(r api.Record) int64 {
					if r.EventTime.IsZero() {
						return r.Time.UnixMilli()
					}
					return r.EventTime.UnixMilli()
				}
				i := slices.IndexFunc(held, func(r api.Record) bool { return r.Partition == int(p) && timeOf(r) >= at })
				if i >= 0 {
					offset = *held[i].Offset
				}
				if found.Offset != offset || i >= 0 && found.Timestamp != timeOf(held[i]) {
					t.Errorf("%s: time %d in partition %d: got %+v, want offset %d", topic, at, p, found, offset)
				}
			}
		}
		for next := starts; next != ends; {
			req, before, size, count := fetchFrom(topic, next[:]...), next, 0, 0
			req.MaxBytes = rng.Int32N(3000)
			for p := range partitions {
				req.Topics[0].Partitions[p].PartitionMaxBytes = rng.Int32N(2000)
			}
			for p, result := range ask[*kmsg.FetchResponse](c, req).Topics[0].Partitions {
				var records []*kgo.Record
				records, next[p] = decodeFetched(t, &result, next[p])
				for _, r := range records {
					got[p], count = append(got[p], r.Offset), count+1
				}
				if len(records) > 0 {
					size += len(result.RecordBatches)
				}
				if result.HighWatermark != ends[p] || result.LastStableOffset != ends[p] || result.LogStartOffset != starts[p] {
					t.Fatalf("%s: got %+v, want offsets %d to %d", topic, result, starts[p], ends[p])
				}
			}
			if next == before || count > 1 && size > int(req.MaxBytes) {
				t.Fatalf("%s: a fetch of up to %d bytes from %v gave %d, and went on to %v", topic, req.MaxBytes, before, size, next)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got offsets %v, want %v", topic, got, want)
		}
		if code := ask[*kmsg.FetchResponse](c, fetchFrom(topic, 0)).Topics[0].Partitions[0].ErrorCode; (code == kerr.OffsetOutOfRange.Code) != (topic == "trimmed") {
			t.Errorf("%s: offset 0 gives error %d", topic, code)
		}
	}
}

func TestOffsetsNeverGoBackwardsBetweenNodes(t *testing.T) {
	t.Parallel()
	cluster := logdtest.NewCluster(t, "t")
	var conns []*rawConn
	for _, addr := range cluster.KafkaAddrs() {
		conns = append(conns, dial(t, addr))
	}
	for i := range 30 {
		produced := ask[*kmsg.ProduceResponse](conns[i%3], produceTo("t", 0, recordBatch(nil, "a"))).Topics[0].Partitions[0]
		latest := conns[(i+1)%3].offsetAt("t", 0, -1)
		fetched := ask[*kmsg.FetchResponse](conns[(i+2)%3], fetchFrom("t", latest.Offset)).Topics[0].Partitions[0]
		// A slow machine may hold an election, which gives errors and no offsets.
		if end := produced.BaseOffset + 1; latest.ErrorCode == 0 && (latest.Offset < end || fetched.ErrorCode != kerr.NotLeaderForPartition.Code && fetched.HighWatermark < end) {
			t.Fatalf("after %+v, got %+v and %+v", produced, latest, fetched)
		}
	}
}

func TestClientsMoveOnWhenTheLeaderStops(t *testing.T) {
	t.Parallel()
	cluster := logdtest.NewCluster(t, "t")
	c := newKafka(t, cluster.KafkaAddrs(), kgo.ConsumeTopics("t"))
	for i := range 2 {
		sent := &kgo.Record{Topic: "t", Key: []byte("k"), Value: []byte{byte(i)}}
		testkit.Check(t, c.ProduceSync(patient(t), sent).FirstErr())
		if got := pollRecords(t, c, 1)[0]; got.Offset != int64(i) || got.Value[0] != byte(i) {
			t.Fatalf("got %+v for %+v", got, sent)
		}
		if i == 0 {
			cluster.Stop(cluster.Leader())
		}
	}
}
