//go:build !race

package contract

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// This is the part of the script that only Kafka clients can ask for.

// call is [recorder.do] for an operation that has no HTTP route.
func call[In, Out any](r *recorder, op wire.Typed[In, Out], in In) *Out {
	r.requests.Add(1)
	return testkit.Must(op.Call(r.t.Context(), r.backend, &in))
}

func (r *recorder) accepted(code kafkagroups.Code) {
	r.t.Helper()
	if code != 0 {
		r.t.Fatalf("a Kafka group refused with %d", code)
	}
}

// kafka leaves an idempotent producer's batch, a key outside its own partition, a group whose static
// member has an assignment and an offset, and one that has only an offset.
func (r *recorder) kafka(round string) {
	topic := round + "-kafka"
	call(r, wire.KafkaPutTopic, wire.KafkaPutTopicRequest{PutTopicRequest: wire.PutTopicRequest{Topic: topic, TopicSettings: api.TopicSettings{Partitions: 2}}})
	call(r, wire.KafkaPutTopic, wire.KafkaPutTopicRequest{PutTopicRequest: wire.PutTopicRequest{Topic: topic + "-automatic"}, Automatic: true})
	// Key a picks partition 0, so the read model must remember where it is.
	r.do("PUT /v1/topics/"+topic+"-compacted", `{"kind":"read-model","partitions":2}`)
	r.do("POST /v1/topics/"+topic+"-compacted/records", `[{"key":"a","partition":1,"value":1},{"key":"a","tombstone":true}]`)
	var batch encoded.Batch
	batch.Add(&api.Commit{Records: []api.Draft{{Topic: topic, Partition: new(1), Value: []byte("a")}, {Topic: topic, Partition: new(1), Value: []byte("b")}}})
	produced := []encoded.Produced{{Commits: 1, Producer: call(r, wire.KafkaNewProducer, wire.Empty{}).ID}}
	out := testkit.Must(r.backend.Call(r.t.Context(), wire.Request{Op: wire.Commit.Op, In: &batch, Produced: produced}))
	if refusal := out.(*encoded.Outcomes).Outcomes[0].Error; refusal != nil {
		r.t.Fatal(refusal)
	}

	commit := func(caller kafkagroups.Caller) {
		offset := kafkagroups.PartitionOffset{Topic: topic, Partition: 1, Offset: kafkagroups.Offset{Offset: 1, LeaderEpoch: -1, Metadata: []byte{0xff}}}
		r.accepted(call(r, wire.CommitKafkaOffsets, kafkagroups.Commit{Caller: caller, Offsets: []kafkagroups.PartitionOffset{offset}}).Of(0))
	}
	member := kafkagroups.Caller{Group: kafkagroups.Named(round), Identity: kafkagroups.Identity{InstanceID: "static"}}
	joined := call(r, wire.JoinKafkaGroup, kafkagroups.Join{
		Group: member.Group, Identity: member.Identity, Host: "h", ProtocolType: kafkagroups.ConsumerProtocol, SessionTimeout: time.Hour,
		Subscription: kafkagroups.Subscription{ClientID: "c", Topics: []string{topic}, RebalanceTimeout: time.Hour, Protocols: []kafkagroups.Protocol{{Name: "range", Metadata: []byte{0xfe}}}},
	})
	r.accepted(joined.Code)
	member.MemberID, member.Generation = joined.MemberID, joined.Generation
	share := kafkagroups.Assignment{Data: []byte{0xfd}, Partitions: map[string][]int32{topic: {0, 1}}}
	r.accepted(call(r, wire.SyncKafkaGroup, kafkagroups.Sync{Caller: member, Assignments: map[string]kafkagroups.Assignment{member.MemberID: share}}).Code)
	commit(member)
	call(r, wire.LeaveKafkaGroup, kafkagroups.Leave{Group: member.Group, Members: []kafkagroups.Identity{{MemberID: "unknown"}}})

	for _, id := range []string{round + " without members", "deleted"} {
		commit(kafkagroups.Caller{Group: kafkagroups.Named(id), Generation: -1})
	}
	r.accepted(call(r, wire.DeleteKafkaGroup, kafkagroups.Named("deleted")).Code)
}
