package kafkaapi_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func TestMetadataDescribesTopics(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(cfg *logd.Config) { cfg.KafkaAdvertise = "localhost:19092" })
	n.declare("t", api.TopicSettings{Partitions: 3})
	c := dial(t, n.KafkaAddr())
	for version := range int16(9) {
		req := &kmsg.MetadataRequest{Version: version}
		for _, name := range []string{"a b", "t", "t"} {
			req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
		var got []string
		for _, topic := range ask[*kmsg.MetadataResponse](c, req).Topics {
			got = append(got, fmt.Sprint(topic.ErrorCode, len(topic.Partitions)))
		}
		if want := []string{fmt.Sprint(kerr.InvalidTopicException.Code, 0), "0 3"}; !slices.Equal(got, want) {
			t.Errorf("version %d: got %q, want %q", version, got, want)
		}
		all := ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: version})
		if len(all.Topics) != 1 || len(all.Brokers) != 1 || all.Brokers[0].Host != "localhost" || all.Brokers[0].Port != 19092 {
			t.Errorf("version %d: got %+v", version, all)
		}
	}
}

func TestEveryNodeNamesTheSameLivingLeader(t *testing.T) {
	t.Parallel()
	cluster := logdtest.NewCluster(t, "t")
	ids := map[string]int32{}
	agree := func(nodes ...int) {
		for _, i := range nodes {
			c := newKafka(t, cluster.KafkaAddrs()[i:i+1])
			testkit.Eventually(t, "the node names the living members and their leader", func() bool {
				resp, err := kmsg.NewPtrMetadataRequest().RequestWith(patient(t), c.SeedBrokers()[0])
				if err != nil {
					return false
				}
				for _, b := range resp.Brokers {
					addr := fmt.Sprint(b.Host, ":", b.Port)
					if id, ok := ids[addr]; ok && id != b.NodeID {
						t.Fatalf("%s has the IDs %d and %d", addr, id, b.NodeID)
					}
					ids[addr] = b.NodeID
				}
				return len(resp.Brokers) == len(nodes) && resp.Topics[0].Partitions[0].Leader == ids[cluster.KafkaAddrs()[cluster.Leader()]]
			})
		}
	}
	agree(0, 1, 2)
	old := cluster.Leader()
	cluster.Stop(old)
	agree((old+1)%3, (old+2)%3)
}
