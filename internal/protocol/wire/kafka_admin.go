package wire

// KafkaNewProducer gives out an ID for an idempotent producer. A repeat only wastes one.
var KafkaNewProducer = unrouted[Empty, Producer]("kafka-new-producer", RightAppend, RetryFreely)

// Producer is an ID that no other producer has had.
type Producer struct{ ID int64 }

// KafkaPutTopic only creates a topic, or only updates one.
var KafkaPutTopic = unrouted[KafkaPutTopicRequest, Empty]("kafka-put-topic", RightAdmin, RetryOnce)

// KafkaPutTopicRequest is refused as a conflict if it would create a topic that exists.
type KafkaPutTopicRequest struct {
	PutTopicRequest
	// Exists asks for an update. DryRun makes the checks, and changes nothing.
	Exists, DryRun bool
	// Automatic says that the client only asked about the topic.
	Automatic bool
}
