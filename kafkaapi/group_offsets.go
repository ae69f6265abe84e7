package kafkaapi

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() {
	register(2, 7, (*request).offsetCommit)
	register(1, 5, (*request).offsetFetch)
}

// offsetCommit ignores the retention time of versions 2 to 4.
func (r *request) offsetCommit(req *kmsg.OffsetCommitRequest) (kmsg.Response, error) {
	resp := &kmsg.OffsetCommitResponse{Topics: make([]kmsg.OffsetCommitResponseTopic, len(req.Topics))}
	var offsets []kafkagroups.PartitionOffset
	var codes []*int16 // one for each of offsets
	for i, t := range req.Topics {
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		resp.Topics[i].Topic, resp.Topics[i].Partitions = t.Topic, answers
		named := validate.Name("", t.Topic) == nil
		for j, p := range t.Partitions {
			if answers[j].Partition, answers[j].ErrorCode = p.Partition, kerr.UnknownTopicOrPartition.Code; named {
				offset := kafkagroups.Offset{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: []byte(*cmp.Or(p.Metadata, new(string)))}
				offsets = append(offsets, kafkagroups.PartitionOffset{Topic: t.Topic, Partition: p.Partition, Offset: offset})
				codes = append(codes, &answers[j].ErrorCode)
			}
		}
	}

	caller := callerOf(req.Group, req.MemberID, req.InstanceID, req.Generation)
	for some := range slices.Chunk(offsets, kafkagroups.MaxCommitOffsets) {
		result, err := wire.CommitKafkaOffsets.Call(r.ctx, r.backend, &kafkagroups.Commit{Caller: caller, Offsets: some})
		result = resultOf(result, err)
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Topic != "" && errors.Is(err, api.ErrForbidden) {
			result.Code = kafkagroups.Code(kerr.TopicAuthorizationFailed.Code)
		}
		for i := range some {
			*codes[i] = int16(result.Of(i))
		}
		codes = codes[len(some):]
	}
	return resp, nil
}

func (r *request) describeGroup(id string) (_ *kafkagroups.Description, code int16) {
	group, err := wire.DescribeKafkaGroup.Call(r.ctx, r.backend, new(kafkagroups.Named(id)))
	if err != nil {
		return new(kafkagroups.Description), groupErrorCode(err)
	}
	return group, 0
}

func (r *request) offsetFetch(req *kmsg.OffsetFetchRequest) (kmsg.Response, error) {
	group, code := r.describeGroup(req.Group)
	resp := &kmsg.OffsetFetchResponse{ErrorCode: code}
	add := func(o kafkagroups.PartitionOffset) {
		if len(resp.Topics) == 0 || resp.Topics[len(resp.Topics)-1].Topic != o.Topic {
			resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseTopic{Topic: o.Topic})
		}
		t := &resp.Topics[len(resp.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.OffsetFetchResponseTopicPartition{
			Partition: o.Partition, Offset: o.Offset.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: new(string(o.Metadata)), ErrorCode: code,
		})
	}
	if req.Topics == nil && req.Version >= 2 {
		for _, o := range group.Offsets {
			add(o)
		}
	}
	sent := make([]bool, len(group.Offsets)) // Repeats of long metadata would make a huge reply.
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			wanted := kafkagroups.PartitionOffset{Topic: t.Topic, Partition: p, Offset: kafkagroups.Offset{Offset: -1, LeaderEpoch: -1}}
			if i, found := slices.BinarySearchFunc(group.Offsets, wanted, byPartition); !found {
				add(wanted)
			} else if !sent[i] {
				sent[i] = true
				add(group.Offsets[i])
			}
		}
	}
	return resp, nil
}

func byPartition(a, b kafkagroups.PartitionOffset) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}
