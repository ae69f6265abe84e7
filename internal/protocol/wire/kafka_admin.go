package wire

// KafkaNewProducer gives out an ID for an idempotent producer. A repeat only wastes one.
var KafkaNewProducer = unrouted[Empty, Producer]("kafka-new-producer", RightAppend, RetryFreely)

// Producer is an ID that no other producer has had.
type Producer struct{ ID int64 }
