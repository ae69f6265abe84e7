package validate

import "time"

// Bounds that the server enforces and the client works within. The limits that
// users commonly meet are in package api.
const (
	// MaxBatchCommits bounds the answer that is remembered for a request.
	MaxBatchCommits = 10_000
	// MaxConsumerPartitions bounds the checkpoints of one consumer, which are
	// copied on every change.
	MaxConsumerPartitions = 16_384
	// MaxConsumerTopics bounds a consumer's topics, and its tables.
	MaxConsumerTopics = 256
	// MaxFilterTypes bounds the types in a filter, each of which is compared with
	// every record.
	MaxFilterTypes = 256
	// MaxErrorBytes is where the text of a handler's error is cut.
	MaxErrorBytes = 2048
	// DefaultPageRecords is the size of a page whose request gives no limit.
	DefaultPageRecords = 500
	// DefaultWait bounds a wait for a position whose request gives no bound.
	DefaultWait = 5 * time.Second
)
