package kafkaapi

import (
	"errors"
	"hash/crc32"
	"math"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() { register(0, 8, (*request).metadata) }

// brokerOf returns a member as Kafka clients know it. Its ID comes from its name, so every node
// gives the same one, and it outlasts restarts and replacements.
func brokerOf(member wire.Broker) kmsg.MetadataResponseBroker {
	host, port, _ := net.SplitHostPort(member.Address) // The member checked its address at its start.
	number, _ := strconv.ParseUint(port, 10, 16)
	return kmsg.MetadataResponseBroker{NodeID: int32(crc32.ChecksumIEEE([]byte(member.Name)) % math.MaxInt32), Host: host, Port: int32(number)}
}

// brokers returns the members that clients can use, and which of them leads.
func (r *request) brokers() (*wire.Brokers, error) {
	return wire.KafkaBrokers.Call(r.ctx, r.backend, &wire.Empty{})
}

// metadata names the cluster's leader as the leader of every partition. A node that has no leader
// closes the connection, which sends the client to another.
func (r *request) metadata(req *kmsg.MetadataRequest) (kmsg.Response, error) {
	var names []string
	if req.Topics != nil && (req.Version > 0 || len(req.Topics) > 0) {
		names = []string{}
		for _, t := range req.Topics {
			names = append(names, *t.Topic)
		}
		slices.Sort(names)
		names = slices.Compact(names) // Repeats of a large topic would make a huge reply.
	}
	list, err := wire.KafkaTopics.Call(r.ctx, r.backend, &wire.KafkaTopicsRequest{Topics: names})
	if err == nil && (req.AllowAutoTopicCreation || req.Version < 4) && r.createMissing(list.Topics) {
		list, err = wire.KafkaTopics.Call(r.ctx, r.backend, &wire.KafkaTopicsRequest{Topics: names})
	}
	if err != nil {
		return nil, err
	}
	brokers, err := r.brokers()
	if err != nil {
		return nil, err
	}

	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID, resp.ControllerID = &brokers.ClusterID, brokerOf(brokers.Leader).NodeID
	resp.AuthorizedOperations = authorizedOperations(req.IncludeClusterAuthorizedOperations, clusterOperations)
	replicas := []int32{resp.ControllerID}
	for _, member := range brokers.Members {
		broker := brokerOf(member)
		if resp.Brokers = append(resp.Brokers, broker); member != brokers.Leader {
			replicas = append(replicas, broker.NodeID)
		}
	}
	// Every topic's partitions are a prefix of one list.
	var partitions []kmsg.MetadataResponseTopicPartition
	for _, t := range list.Topics {
		for p := len(partitions); p < t.Partitions; p++ {
			partitions = append(partitions, kmsg.MetadataResponseTopicPartition{Partition: int32(p), Leader: resp.ControllerID, LeaderEpoch: -1, Replicas: replicas, ISR: replicas})
		}
		topic := kmsg.MetadataResponseTopic{AuthorizedOperations: authorizedOperations(req.IncludeTopicAuthorizedOperations, topicOperations)}
		topic.Topic, topic.ErrorCode, topic.Partitions = &t.Name, errorCode(t.Err), partitions[:t.Partitions]
		if errors.Is(t.Err, api.ErrInvalid) {
			topic.ErrorCode = kerr.InvalidTopicException.Code
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp, nil
}
