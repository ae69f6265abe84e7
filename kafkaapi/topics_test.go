package kafkaapi_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

// newTopic asks for a topic with configs, which alternate between names and values.
func newTopic(name string, partitions int32, copies int16, configs ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: copies}
	for i := 0; i < len(configs); i += 2 {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: configs[i], Value: &configs[i+1]})
	}
	return t
}

func (c *rawConn) createTopic(t kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	return ask[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{Version: 4, Topics: []kmsg.CreateTopicsRequestTopic{t}}).Topics[0]
}

func (c *rawConn) deleteTopic(name string) kmsg.DeleteTopicsResponseTopic {
	return ask[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{name}}).Topics[0]
}

// chosenConfigs returns a topic's configs that are not the defaults.
func (c *rawConn) chosenConfigs(topic string) (chosen map[string]string, code int16) {
	req := &kmsg.DescribeConfigsRequest{Version: 2, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}}
	out, chosen := ask[*kmsg.DescribeConfigsResponse](c, req).Resources[0], map[string]string{}
	for _, config := range out.Configs {
		if config.Source != kmsg.ConfigSourceDefaultConfig {
			chosen[config.Name] = *config.Value
		}
	}
	return chosen, out.ErrorCode
}

// setConfig deletes the config if value is nil.
func (c *rawConn) setConfig(topic, name string, value *string) int16 {
	change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: value}
	if value == nil {
		change.Op = kmsg.IncrementalAlterConfigOpDelete
	}
	return ask[*kmsg.IncrementalAlterConfigsResponse](c, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{change}},
	}}).Resources[0].ErrorCode
}

func (c *rawConn) metadataOf(version int16, create bool, topics ...string) []kmsg.MetadataResponseTopic {
	req := &kmsg.MetadataRequest{Version: version, AllowAutoTopicCreation: create}
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return ask[*kmsg.MetadataResponse](c, req).Topics
}

func TestKafkasConfigsAreATopicsSettings(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := dial(t, n.KafkaAddr())
	wantChosen := func(topic string, want map[string]string) {
		t.Helper()
		if got, code := c.chosenConfigs(topic); code != 0 || !maps.Equal(got, want) {
			t.Fatalf("%s: got %v and error %d, want %v", topic, got, code, want)
		}
	}
	wantGroupCode(t, c.createTopic(newTopic("t", 3, 1, "retention.ms", "60000", "retention.bytes", "1000", "segment.ms", "1", "min.insync.replicas", "1")).ErrorCode, nil)
	wantGroupCode(t, c.createTopic(newTopic("t", 3, 1, "retention.ms", "1")).ErrorCode, kerr.TopicAlreadyExists)
	if got := testkit.Must(n.Client().Topic(t.Context(), "t")); got.Partitions != 3 || *got.Retention.MaxAge != time.Minute || *got.Retention.MaxBytes != 3000 {
		t.Errorf("got %+v", got)
	}
	wantGroupCode(t, c.setConfig("t", "retention.ms", nil), nil)
	wantGroupCode(t, c.setConfig("t", "cleanup.policy", new("compact")), kerr.InvalidConfig)
	wantChosen("t", map[string]string{"retention.bytes": "1000"})

	// The older call resets what it leaves out, but not what Kafka has no name for.
	n.declare("t", api.TopicSettings{Retention: api.Retention{UntilConsumed: new(true)}})
	replace := &kmsg.AlterConfigsRequest{Version: 1, ValidateOnly: true, Resources: []kmsg.AlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t", Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("0")}}},
	}}
	wantGroupCode(t, ask[*kmsg.AlterConfigsResponse](c, replace).Resources[0].ErrorCode, nil)
	wantChosen("t", map[string]string{"retention.bytes": "1000", "logd.retention.until_consumed": "true"})
	replace.ValidateOnly = false
	wantGroupCode(t, ask[*kmsg.AlterConfigsResponse](c, replace).Resources[0].ErrorCode, nil)
	wantChosen("t", map[string]string{"retention.ms": "1", "logd.retention.until_consumed": "true"})
	wantGroupCode(t, c.setConfig("t", "retention.ms", new("9223372036854775807")), nil)
	wantChosen("t", map[string]string{"logd.retention.until_consumed": "true"})

	wantGroupCode(t, c.createTopic(newTopic("m", -1, -1, "cleanup.policy", "compact", "delete.retention.ms", "100", "retention.ms", "5")).ErrorCode, nil)
	wantChosen("m", map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "100"})
	if got := testkit.Must(n.Client().Topic(t.Context(), "m")); got.Partitions != api.DefaultPartitions || got.Kind != api.ReadModel {
		t.Errorf("got %+v", got)
	}

	wantGroupCode(t, c.deleteTopic("t").ErrorCode, nil)
	wantGroupCode(t, c.deleteTopic("t").ErrorCode, kerr.UnknownTopicOrPartition)
	wantGroupCode(t, c.setConfig("t", "retention.ms", nil), kerr.UnknownTopicOrPartition)
}

func TestATopicThatCannotBeAsAskedIsNotCreated(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := dial(t, n.KafkaAddr())
	for _, tc := range []struct {
		topic kmsg.CreateTopicsRequestTopic
		want  error
		says  string
	}{
		{newTopic("a b", 1, 1), kerr.InvalidTopicException, "topic"},
		{newTopic("t", 0, 1), kerr.InvalidPartitions, "1 to 1024"},
		{newTopic("t", 1025, 1), kerr.InvalidPartitions, "1 to 1024"},
		{newTopic("t", 1, 3), kerr.InvalidReplicationFactor, "which is 1"},
		{newTopic("t", 1, 1, "cleanup.policy", "compact,delete"), kerr.InvalidConfig, "either delete or compact"},
		{newTopic("t", 1, 1, "retention.ms", "a week"), kerr.InvalidConfig, "whole number"},
		{newTopic("t", 1, 1, "retention.bytes", "-2"), kerr.InvalidConfig, "at least -1"},
		{newTopic("t", 1, 1, "min.insync.replicas", "2"), kerr.InvalidConfig, "only 1 to 1"},
		{newTopic("t", 1, 1, "message.timestamp.type", "LogAppendTime"), kerr.InvalidConfig, "only CreateTime"},
		{newTopic("t", 1, 1, "retension.ms", "1"), kerr.InvalidConfig, "retension.ms"},
	} {
		got := c.createTopic(tc.topic)
		wantGroupCode(t, got.ErrorCode, tc.want)
		testkit.WantText(t, *got.ErrorMessage, tc.says)
	}
	dryRun := &kmsg.CreateTopicsRequest{Version: 4, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{newTopic("t", 1, 1)}}
	wantGroupCode(t, ask[*kmsg.CreateTopicsResponse](c, dryRun).Topics[0].ErrorCode, nil)
	if topics := c.metadataOf(8, true); len(topics) != 0 {
		t.Errorf("got %+v", topics)
	}
}

func TestMetadataCreatesATopicOnlyIfTheClientAllowsIt(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := dial(t, n.KafkaAddr())
	wantGroupCode(t, c.metadataOf(4, false, "t")[0].ErrorCode, kerr.UnknownTopicOrPartition)
	for _, version := range []int16{1, 4} { // Version 1 cannot say, and so allows it.
		if got := c.metadataOf(version, true, fmt.Sprint("t", version))[0]; got.ErrorCode != 0 || len(got.Partitions) != api.DefaultPartitions {
			t.Errorf("version %d: got %+v", version, got)
		}
	}
	var many []string
	for i := range 33 {
		many = append(many, fmt.Sprint("many", 10+i))
	}
	wantGroupCode(t, c.metadataOf(8, true, many...)[32].ErrorCode, kerr.UnknownTopicOrPartition)
	wantGroupCode(t, c.metadataOf(8, true, many...)[32].ErrorCode, nil)
}

func TestATablesKafkaReaderMayStartBeforeItsProjection(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("events", api.TopicSettings{})
	c := dial(t, n.KafkaAddr())
	c.metadataOf(8, true, "table", "written", "declared")
	ask[*kmsg.ProduceResponse](c, produceTo("written", 0, recordBatch(nil, "a")))
	n.declare("declared", api.TopicSettings{})
	project := func(ctx context.Context, name string) error {
		table := client.NewTable[int](n.Client(), name)
		return client.Run(ctx, client.Project(n.Client(), name, client.Tables(table), client.ConsumerConfig{Topics: []string{"events"}},
			client.On(func(ctx context.Context, tx *client.Tx, e client.Event[counted]) error {
				return table.In(tx).Update(ctx, e.Key, func(sum int) int { return sum + e.Data.N })
			})))
	}
	testkit.WantText(t, project(patient(t), "written"), "a Kafka client created")
	testkit.WantText(t, project(patient(t), "declared"), "must be a read model")

	reader := n.kafka(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("table"))
	testkit.Eventually(t, "the reader has joined", func() bool { return newMember(c, "g").describe().State == "Stable" })
	n.append("events", client.NewEvent("k", counted{7}))
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- project(ctx, "table") }()
	defer func() { stop(); testkit.Check(t, <-done) }()
	if r := pollRecords(t, reader, 1)[0]; string(r.Key) != "k" || string(r.Value) != "7" {
		t.Errorf("got %+v", r)
	}
	if configs, _ := c.chosenConfigs("table"); configs["cleanup.policy"] != "compact" {
		t.Errorf("got %v", configs)
	}
}

type counted struct{ N int }

func (counted) EventType() string { return "Counted" }

func TestACompactedTopicTakesAnyPartitioner(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for topic, partitioner := range map[string]kgo.PartitionerHasher{
		"crc32": func(key []byte, n int) int { return int(crc32.ChecksumIEEE(key) % uint32(n)) },
		"fnv": kgo.SaramaCompatHasher(func(key []byte) uint32 {
			h := fnv.New32a()
			_, _ = h.Write(key)
			return h.Sum32()
		}),
	} {
		const partitions, keys = 5, 20
		ctx, own := patient(t), n.Client()
		n.declare(topic, api.TopicSettings{Kind: api.ReadModel, Partitions: partitions})
		c := n.kafka(kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(partitioner)))
		var records []*kgo.Record
		for i := range 2 * keys {
			records = append(records, kgo.KeyStringRecord(fmt.Sprint("k", i%keys), fmt.Sprint(i/keys)))
		}
		testkit.Check(t, c.ProduceSync(ctx, records...).FirstErr())

		for i := range keys {
			key := fmt.Sprint("k", i)
			latest := testkit.Must(own.Latest(ctx, topic, key))
			if string(latest.Value) != "1" {
				t.Fatalf("got %+v", latest)
			}
			update := func(after api.Position) error {
				_, err := own.Commit(ctx, api.Commit{Records: []api.Draft{{Topic: topic, Key: key, Value: []byte("2")}}, Conditions: []api.Condition{{Topic: topic, Key: key, After: after}}})
				return err
			}
			testkit.WantCode(t, update(latest.Position-1), api.ErrConflict)
			if testkit.Check(t, update(latest.Position)); i%2 == 0 {
				testkit.Must(own.Erase(ctx, topic, key, client.EraseOptions{}))
			}
		}
		testkit.Must(own.CompactTopic(ctx, topic))
		held := 0
		for r, err := range own.Read(ctx, client.Query{Topic: topic}) {
			if held++; err != nil || r.Partition != partitioner([]byte(r.Key), partitions) || !r.IsErasure() && string(r.Value) != "2" {
				t.Fatalf("got %+v, %v", r, err)
			}
		}
		if held != keys {
			t.Errorf("%s holds %d records of %d keys", topic, held, keys)
		}

		elsewhere := &kgo.Record{Topic: topic, Key: []byte("k1"), Partition: int32(partitioner([]byte("k1"), partitions)+1) % partitions}
		if err := n.kafka(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(ctx, elsewhere).FirstErr(); !errors.Is(err, kerr.InvalidRecord) {
			t.Errorf("a key in a second partition: got %v", err)
		}
	}
}
