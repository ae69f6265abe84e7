package encoded

// Produced describes one batch of a Kafka producer: records for one partition, which are stored
// all or none. Each of its commits gets the outcome of the whole. It is part of the data format.
type Produced struct {
	// Commits is how many consecutive commits of the [Batch] hold the records, and nothing else.
	Commits int `json:"commits"`
	// Producer is the ID of an idempotent producer, or negative if there is none.
	Producer int64 `json:"producer"`
	Epoch    int16 `json:"epoch,omitzero"`
	// Sequence numbers the first record among those that the producer has sent to the partition.
	Sequence int32 `json:"sequence,omitzero"`
}

// An idempotent producer's batch is refused as a conflict, with one of these as the error's field.
const (
	// FieldProducer says that nothing is known of the producer's earlier batches any more.
	FieldProducer = "producer_id"
	// FieldEpoch says that the producer has since used a later epoch.
	FieldEpoch = "producer_epoch"
	// FieldSequence says that the batch does not follow the last that was stored.
	FieldSequence = "producer_sequence"
)
