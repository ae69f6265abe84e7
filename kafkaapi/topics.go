package kafkaapi

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() {
	register(0, 4, (*request).createTopics)
	register(0, 5, (*request).deleteTopics)
}

// maxAutoCreations bounds the topics that one Metadata request creates.
const maxAutoCreations = 32

// adminBatch handles the topics of one admin request in turn.
type adminBatch struct {
	*request
	// members is the size of the cluster, and so the number of copies of every record.
	members int
	// stopped is set once the cluster has been unavailable, so that the rest need not wait for it too.
	stopped error
}

func (r *request) newAdminBatch(items int) (*adminBatch, error) {
	if items > api.MaxTopics {
		return nil, fmt.Errorf("%w: a request names %d topics, and the limit is %d", errProtocol, items, api.MaxTopics)
	}
	cluster, err := wire.GetCluster.Call(r.ctx, r.backend, &wire.Empty{})
	if err != nil {
		return nil, err
	}
	return &adminBatch{request: r, members: max(len(cluster.Members), 1)}, nil
}

// onTopic runs do, and returns its error as an admin client expects it.
func (b *adminBatch) onTopic(name string, do func() error) error {
	if err := validate.Name("topic", name); err != nil {
		return refusal(kerr.InvalidTopicException, "%s", err.Detail)
	}
	if b.stopped != nil {
		return b.stopped
	}
	err := do()
	switch api.CodeOf(err) {
	case api.ErrUnavailable, api.ErrOverloaded: // Clients retry this one, after they have asked who leads.
		b.stopped = refusal(kerr.NotController, "%v", err)
		return b.stopped
	case api.ErrConflict:
		return refusal(kerr.TopicAlreadyExists, "%v", err)
	case api.ErrTooLarge:
		return refusal(kerr.PolicyViolation, "%v", err)
	}
	return err
}

func (r *request) createTopics(req *kmsg.CreateTopicsRequest) (kmsg.Response, error) {
	b, err := r.newAdminBatch(len(req.Topics))
	if err != nil {
		return nil, err
	}
	named := map[string]int{}
	for _, t := range req.Topics {
		named[t.Topic]++
	}
	resp := kmsg.NewPtrCreateTopicsResponse()
	for _, t := range req.Topics {
		err := refusal(kerr.InvalidRequest, "the request names this topic more than once")
		if named[t.Topic] == 1 {
			err = b.onTopic(t.Topic, func() error { return b.createTopic(t, req.ValidateOnly) })
		}
		resp.Topics = append(resp.Topics, kmsg.CreateTopicsResponseTopic{Topic: t.Topic, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	return resp, nil
}

func (b *adminBatch) createTopic(t kmsg.CreateTopicsRequestTopic, dryRun bool) error {
	partitions, err := b.partitionsOf(t)
	if err != nil {
		return err
	}
	configs := map[string]*string{}
	for _, c := range t.Configs {
		configs[c.Name] = c.Value
	}
	put := &wire.KafkaPutTopicRequest{DryRun: dryRun}
	put.Topic = t.Topic
	if put.TopicSettings, err = b.settingsFor(api.TopicSettings{Partitions: partitions}, configs); err == nil {
		_, err = wire.KafkaPutTopic.Call(b.ctx, b.backend, put)
	}
	if errors.Is(err, api.ErrForbidden) && b.sees(t.Topic) { // As over HTTP, start-up code needs no admin right.
		return refusal(kerr.TopicAlreadyExists, "topic %q already exists", t.Topic)
	}
	return err
}

// sees reports whether a topic exists, and the caller may know that.
func (r *request) sees(topic string) bool {
	list, err := wire.KafkaTopics.Call(r.ctx, r.backend, &wire.KafkaTopicsRequest{Topics: []string{topic}})
	return err == nil && list.Topics[0].Err == nil
}

// partitionsOf returns how many partitions a new topic is to have. Every member holds each of
// them, which meets any replication factor up to their number, and any assignment.
func (b *adminBatch) partitionsOf(t kmsg.CreateTopicsRequestTopic) (int, error) {
	partitions, copies := int(t.NumPartitions), int(t.ReplicationFactor)
	if len(t.ReplicaAssignment) > 0 {
		if partitions != -1 || copies != -1 {
			return 0, refusal(kerr.InvalidRequest, "with an assignment of replicas, the partitions and the replication factor must be -1")
		}
		partitions = len(t.ReplicaAssignment)
		for _, p := range t.ReplicaAssignment {
			copies = max(copies, len(p.Replicas))
		}
	}
	switch {
	case copies < -1 || copies == 0 || copies > b.members:
		return 0, refusal(kerr.InvalidReplicationFactor, "the replication factor is %d, and must be -1, or from 1 to the number of members, which is %d", copies, b.members)
	case partitions == -1:
		return api.DefaultPartitions, nil
	case partitions < 1 || partitions > api.MaxPartitions:
		return 0, refusal(kerr.InvalidPartitions, "a topic has from 1 to %d partitions, and not %d", api.MaxPartitions, partitions)
	}
	return partitions, nil
}

// createMissing creates the missing topics among those that a client has asked about, as Kafka does
// by default, and reports whether any may now exist. Those that it leaves stay unknown, and so do
// those on which the caller is no admin. Clients then ask again.
func (r *request) createMissing(topics []wire.KafkaTopic) (created bool) {
	left := maxAutoCreations
	for _, t := range topics {
		if left == 0 || !errors.Is(t.Err, api.ErrTopicNotFound) {
			continue
		}
		switch _, err := wire.KafkaPutTopic.Call(r.ctx, r.backend, &wire.KafkaPutTopicRequest{PutTopicRequest: wire.PutTopicRequest{Topic: t.Name}, Automatic: true}); {
		case err == nil, errors.Is(err, api.ErrConflict):
			created, left = true, left-1
		case !errors.Is(err, api.ErrForbidden):
			return created
		}
	}
	return created
}

func (r *request) deleteTopics(req *kmsg.DeleteTopicsRequest) (kmsg.Response, error) {
	b, err := r.newAdminBatch(len(req.TopicNames))
	if err != nil {
		return nil, err
	}
	resp := kmsg.NewPtrDeleteTopicsResponse()
	for _, name := range req.TopicNames {
		err := b.onTopic(name, func() error {
			_, err := wire.DeleteTopic.Call(r.ctx, r.backend, &wire.DeleteTopicRequest{Topic: name})
			return err
		})
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	return resp, nil
}
