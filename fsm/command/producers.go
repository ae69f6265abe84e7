package command

// NewProducer is the ID that an idempotent Kafka producer is given.
type NewProducer struct {
	ID int64 `json:"id"`
}
