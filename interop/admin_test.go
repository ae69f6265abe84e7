package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

// An administrator creates the topic "new", with 3 partitions and an hour's retention. It checks that
// it sees that, the settings' topic and their group, and then deletes their topic.
type administrator interface {
	administer(context.Context, settings) error
}

func TestAdminClientsCreateListAndDelete(t *testing.T) {
	// kcat administers nothing, and kafkaapi's own tests do it with franz-go.
	admins := slices.DeleteFunc(slices.Clone(clients), func(c kafkaClient) bool { return c.name == "kcat" || c.name == "franz-go" })
	forEachClient(t, admins, func(t *testing.T, _ kafkaClient, d driver) {
		node := proctest.Start(t, proctest.Config{Nodes: 1, Kafka: true})
		c := connect(t, client.Config{Addrs: node.Addrs()})
		s := settings{Brokers: node.KafkaAddrs(), Topic: "old", Group: "billing"}
		declare(t, c, s.Topic)
		committer := testkit.Must(franzGo{}.connect(s))
		defer committer.Close()
		testkit.Must(committer.Request(t.Context(), &kmsg.OffsetCommitRequest{Group: s.Group, Generation: -1,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: s.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{}}}}}))

		testkit.Check(t, d.(administrator).administer(patient(t), s))
		topics := testkit.Must(c.Topics(t.Context()))
		if len(topics) != 1 || topics[0].Name != "new" || topics[0].Partitions != 3 || *topics[0].Retention.MaxAge != time.Hour {
			t.Fatalf("the topics are %+v", topics)
		}
	})
}

func (d saramaClient) administer(_ context.Context, s settings) error {
	admin, err := sarama.NewClusterAdmin(s.Brokers, d.config(s))
	if err != nil {
		return err
	}
	defer admin.Close()
	createErr := admin.CreateTopic("new", &sarama.TopicDetail{NumPartitions: 3, ReplicationFactor: 1, ConfigEntries: map[string]*string{"retention.ms": new("3600000")}}, false)
	topics, topicsErr := admin.ListTopics()
	groups, groupsErr := admin.ListConsumerGroups()
	if err := errors.Join(createErr, topicsErr, groupsErr); err != nil {
		return err
	}
	if _, listed := groups[s.Group]; !listed || len(topics) != 2 {
		return fmt.Errorf("it lists %v and %v", topics, groups)
	}
	return admin.DeleteTopic(s.Topic)
}

func (kafkaGo) administer(ctx context.Context, s settings) error {
	transport := new(kafka.Transport)
	defer transport.CloseIdleConnections()
	admin := &kafka.Client{Addr: kafka.TCP(s.Brokers...), Transport: transport}
	_, createErr := admin.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{
		{Topic: "new", NumPartitions: 3, ReplicationFactor: 1, ConfigEntries: []kafka.ConfigEntry{{ConfigName: "retention.ms", ConfigValue: "3600000"}}}}})
	cluster, topicsErr := admin.Metadata(ctx, &kafka.MetadataRequest{})
	list, groupsErr := admin.ListGroups(ctx, &kafka.ListGroupsRequest{})
	if err := errors.Join(createErr, topicsErr, groupsErr); err != nil {
		return err
	}
	if len(cluster.Topics) != 2 || len(list.Groups) != 1 || list.Groups[0].GroupID != s.Group {
		return fmt.Errorf("it lists %v and %v", cluster.Topics, list.Groups)
	}
	_, err := admin.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{s.Topic}})
	return err
}
