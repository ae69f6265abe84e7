package interop

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The parts of the conversation that logd and kfake both have. Topic "t" has two partitions.

func (c *conversation) topics() {
	create := func(name, topic string, partitions int32, validateOnly bool) {
		c.ask(name, &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: 60_000, ValidateOnly: validateOnly,
			Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: partitions, ReplicationFactor: 1}}})
	}
	create("create a topic", "t", 2, false)
	create("create it again", "t", 2, false)
	create("create a topic with no partitions", "none", 0, false)
	create("create a topic with a bad name", "a b", 1, true)
	create("only validate a topic", "missing", 1, true)
	for _, version := range []int16{1, 8} {
		c.ask(fmt.Sprint("metadata of all topics in version ", version), &kmsg.MetadataRequest{Version: version})
	}
	c.ask("metadata of a missing topic", &kmsg.MetadataRequest{Version: 8, Topics: []kmsg.MetadataRequestTopic{{Topic: new("missing")}}})
	describe := func(name, topic string) {
		c.ask(name, &kmsg.DescribeConfigsRequest{Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{"cleanup.policy"}}}})
	}
	describe("describe a topic", "t")
	describe("describe a missing topic", "missing")
}

func (c *conversation) produce(name, topic string, partition int32, acks int16, records []byte) {
	c.ask(name, &kmsg.ProduceRequest{Version: 8, Acks: acks, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}}}})
}

func (c *conversation) fetch(name string, version int16, topic string, partition int32, offset int64) {
	c.ask(name, &kmsg.FetchRequest{Version: version, ReplicaID: -1, MaxWaitMillis: 10, MinBytes: 1, MaxBytes: 1 << 20, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{
		{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{Partition: partition, FetchOffset: offset, CurrentLeaderEpoch: -1, LogStartOffset: -1, PartitionMaxBytes: 1 << 20}}}}})
}

func (c *conversation) records() {
	odd := batch(-1, -1, -1,
		kmsg.Record{Key: []byte("k"), Value: []byte(`{"a": 1}`), Headers: []kmsg.Header{{Key: "type", Value: []byte("x")}}},
		kmsg.Record{Key: []byte{}, Value: []byte{}},
		kmsg.Record{},
		kmsg.Record{Key: []byte{0xff, 0}, Headers: []kmsg.Header{{Key: "z"}, {Key: "a", Value: []byte{0xfe}}, {Key: "type", Value: []byte("y")}, {Key: "z", Value: []byte{}}}},
	)
	c.produce("produce", "t", 0, -1, odd)
	c.produce("produce with acks=1", "t", 0, 1, odd)
	c.produce("produce with acks=2", "t", 0, 2, odd)
	c.produce("produce to a missing topic", "missing", 0, -1, odd)
	c.produce("produce to a missing partition", "t", 2, -1, odd)
	c.produce("produce half a batch", "t", 0, -1, odd[:len(odd)/2])
	odd[len(odd)-2]++
	c.produce("produce with a wrong checksum", "t", 0, -1, odd)

	c.fetch("fetch in version 4", 4, "t", 0, 0)
	c.fetch("fetch", 11, "t", 0, 0)
	c.fetch("fetch from within a batch", 11, "t", 0, 5)
	c.fetch("fetch at the end", 11, "t", 0, 8)
	c.fetch("fetch past the end", 11, "t", 0, 9)
	c.fetch("fetch before the start", 11, "t", 0, -5)
	c.fetch("fetch an empty partition", 11, "t", 1, 0)
	c.fetch("fetch a missing partition", 11, "t", 2, 0)
	c.fetch("fetch a missing topic", 11, "missing", 0, 0)

	list := func(name, topic string, partition int32, timestamp int64) {
		c.ask(name, &kmsg.ListOffsetsRequest{Version: 5, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}}}}})
	}
	list("the earliest offset", "t", 0, -2)
	list("the latest offset", "t", 0, -1)
	list("the latest offset of an empty partition", "t", 1, -1)
	list("the offset before all times", "t", 0, 0)
	list("the offset at a time", "t", 0, firstTimestamp+1500)
	list("the offset after all times", "t", 0, 3*firstTimestamp)
	list("an offset of a missing partition", "t", 2, -1)
	list("an offset of a missing topic", "missing", 0, -1)
}

func (c *conversation) idempotence() {
	id := c.ask("get a producer ID", &kmsg.InitProducerIDRequest{Version: 1}).(*kmsg.InitProducerIDResponse).ProducerID
	send := func(name string, epoch int16, sequence int32) {
		c.produce(name, "t", 1, -1, batch(id, epoch, sequence, kmsg.Record{Value: []byte("a")}, kmsg.Record{Value: []byte("b")}))
	}
	send("a first batch", 0, 0)
	send("a second batch", 0, 2)
	send("the first batch again", 0, 0)
	send("a batch after a gap", 0, 6)
	send("a batch that overlaps", 0, 3)
	send("a new epoch, not from 0", 1, 4)
	send("a new epoch", 1, 0)
	send("the old epoch", 0, 4)
	c.fetch("fetch what the producer sent", 11, "t", 1, 0)
}

func (c *conversation) groups() {
	commit := func(name, group, member string, generation int32, topic string, partition int32, offset int64) {
		c.ask(name, &kmsg.OffsetCommitRequest{Version: 7, Group: group, MemberID: member, Generation: generation, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset, LeaderEpoch: -1, Metadata: new("note")}}}}})
	}
	committed := func(name, group string) {
		c.ask(name, &kmsg.OffsetFetchRequest{Version: 5, Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0, 1}}}})
	}
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}).AppendTo(nil)
	join := func(name, group, member, protocol string, sessionMillis int32) *kmsg.JoinGroupResponse {
		return c.ask(name, &kmsg.JoinGroupRequest{Version: 5, Group: group, MemberID: member, SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: 60_000,
			ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: protocol, Metadata: subscription}}}).(*kmsg.JoinGroupResponse)
	}
	heartbeat := func(name, group, member string, generation int32) {
		c.ask(name, &kmsg.HeartbeatRequest{Version: 3, Group: group, MemberID: member, Generation: generation})
	}
	c.ask("find the coordinator", &kmsg.FindCoordinatorRequest{Version: 2, CoordinatorKey: "g"})
	committed("the offsets of a missing group", "g")
	heartbeat("a heartbeat in a missing group", "g", "nobody", 1)
	join("join without a group", "", "", "range", 60_000)
	join("join with too short a session", "g", "", "range", 1)
	member := join("ask for a member ID", "g", "", "range", 60_000).MemberID
	generation := join("join", "g", member, "range", 60_000).Generation
	sync := func(name, from string, generation int32) {
		assignment := &kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: []int32{0, 1}}}}
		c.ask(name, &kmsg.SyncGroupRequest{Version: 3, Group: "g", MemberID: from, Generation: generation,
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: member, MemberAssignment: assignment.AppendTo(nil)}}})
	}
	commit("commit before the assignment", "g", member, generation, "t", 0, 1)
	sync("sync as a stranger", "nobody", generation)
	sync("sync in another generation", member, generation+1)
	sync("sync", member, generation)
	join("join as a stranger", "g", "nobody", "range", 60_000)
	const strange = "join with another assignor"
	if id := join(strange, "g", "", "sticky", 60_000).MemberID; id != "" { // logd gives out an ID before it looks at the assignors.
		c.steps = c.steps[:len(c.steps)-1]
		join(strange, "g", id, "sticky", 60_000)
	}
	heartbeat("a heartbeat", "g", member, generation)
	heartbeat("a heartbeat of a stranger", "g", "nobody", generation)
	heartbeat("a heartbeat in another generation", "g", member, generation+1)

	commit("commit", "g", member, generation, "t", 0, 3)
	commit("commit in a past generation", "g", member, generation-1, "t", 0, 4)
	commit("commit as a stranger", "g", "nobody", generation, "t", 0, 4)
	commit("commit from outside a live group", "g", "", -1, "t", 0, 4)
	commit("commit a missing topic", "g", member, generation, "missing", 0, 4)
	commit("commit a missing partition", "g", member, generation, "t", 2, 4)
	committed("the offsets", "g")
	c.ask("all the offsets", &kmsg.OffsetFetchRequest{Version: 5, Group: "g"})
	c.ask("list the groups", &kmsg.ListGroupsRequest{Version: 2})
	c.ask("describe a group", &kmsg.DescribeGroupsRequest{Version: 4, Groups: []string{"g"}})
	c.ask("describe a missing group", &kmsg.DescribeGroupsRequest{Version: 4, Groups: []string{"missing"}})
	c.ask("delete a live group", &kmsg.DeleteGroupsRequest{Version: 1, Groups: []string{"g"}})

	c.ask("leave as a stranger", &kmsg.LeaveGroupRequest{Version: 1, Group: "g", MemberID: "nobody"})
	c.ask("leave", &kmsg.LeaveGroupRequest{Version: 3, Group: "g", Members: []kmsg.LeaveGroupRequestMember{{MemberID: member}}})
	heartbeat("a heartbeat after leaving", "g", member, generation)
	c.ask("describe an empty group", &kmsg.DescribeGroupsRequest{Version: 4, Groups: []string{"g"}})
	commit("reset an empty group", "g", "", -1, "t", 0, 1)
	commit("commit past the end", "g", "", -1, "t", 1, 1000)
	committed("the offsets after a reset", "g")
	commit("commit without ever joining", "solo", "", -1, "t", 1, 2)
	committed("the offsets of a group that nobody joined", "solo")
}

func (c *conversation) deletions() {
	for _, name := range []string{"delete a group", "delete the group again"} {
		c.ask(name, &kmsg.DeleteGroupsRequest{Version: 1, Groups: []string{"g"}})
	}
	for _, name := range []string{"delete a topic", "delete the topic again"} {
		c.ask(name, &kmsg.DeleteTopicsRequest{Version: 3, TimeoutMillis: 60_000, TopicNames: []string{"t"}})
	}
	c.fetch("fetch a deleted topic", 11, "t", 0, 0)
}
