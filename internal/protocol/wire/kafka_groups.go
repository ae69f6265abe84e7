package wire

import "github.com/logd/logd/internal/protocol/kafkagroups"

// The operations of Kafka groups. Any node answers them. A group refuses with a code in the reply.
var (
	// JoinKafkaGroup and SyncKafkaGroup wait for their step of a rebalance, and renew the member
	// meanwhile.
	JoinKafkaGroup     = unrouted[kafkagroups.Join, kafkagroups.Joined]("kafka-join-group", RightConsume, RetryOnce)
	SyncKafkaGroup     = unrouted[kafkagroups.Sync, kafkagroups.Synced]("kafka-sync-group", RightConsume, RetryFreely)
	KafkaHeartbeat     = unrouted[kafkagroups.Caller, kafkagroups.Result]("kafka-heartbeat", RightConsume, RetryFreely)
	LeaveKafkaGroup    = unrouted[kafkagroups.Leave, kafkagroups.Result]("kafka-leave-group", RightConsume, RetryOnce)
	CommitKafkaOffsets = unrouted[kafkagroups.Commit, kafkagroups.Result]("kafka-commit-offsets", RightConsume, RetryOnce)

	DescribeKafkaGroup = unrouted[kafkagroups.Group, kafkagroups.Description]("kafka-describe-group", RightConsume, RetryRead)
	ListKafkaGroups    = unrouted[Empty, kafkagroups.List]("kafka-list-groups", RightConsume, RetryRead)
	DeleteKafkaGroup   = unrouted[kafkagroups.Group, kafkagroups.Result]("kafka-delete-group", RightAdmin, RetryOnce)
)
