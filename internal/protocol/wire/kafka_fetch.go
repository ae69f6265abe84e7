package wire

import (
	"time"

	"github.com/logd/logd/internal/protocol/encoded"
)

var (
	// KafkaFetch reads partitions by offset, and waits for records.
	KafkaFetch = unrouted[FetchRequest, FetchReply]("kafka-fetch", RightRead, RetryRead)
	// KafkaOffsets finds offsets by time.
	KafkaOffsets = unrouted[OffsetsRequest, OffsetsReply]("kafka-offsets", RightRead, RetryRead)
)

// FetchRequest reads from some partitions. The reply has at least one record if there is any,
// whatever the limits.
type FetchRequest struct {
	Topics             []FetchTopic
	MinBytes, MaxBytes int
	Wait               time.Duration
}

// FetchTopic is the partitions to read of one topic.
type FetchTopic struct {
	Name       string
	Partitions []FetchPartition
	// Refused, if set, is the answer for every partition.
	Refused error
}

// FetchPartition is where to read a partition from.
type FetchPartition struct {
	Partition int
	Offset    int64
	MaxBytes  int
}

// FetchReply has the topics and partitions of its request, in the same order.
type FetchReply struct {
	Topics []FetchedTopic
	// Bytes is what the records count for against the limits: their bodies, and a little for each.
	Bytes int
}

// FetchedTopic has the records of all its partitions, by position, and the offset of each.
type FetchedTopic struct {
	Partitions []FetchedPartition
	Records    encoded.Records
	Offsets    []int64
}

// FetchedPartition is the state of a partition, or the reason that it was not read.
type FetchedPartition struct {
	Err error
	// Start is its earliest offset, and End the offset that its next record will get.
	Start, End int64
	// Next is where to go on. The reply has every record that the partition holds before it.
	Next int64
	// Bytes is its share of [FetchReply.Bytes].
	Bytes int
}

// The times that stand for a partition's two ends in an [OffsetQuery].
const (
	LatestOffset   = -1
	EarliestOffset = -2
)

// OffsetsRequest asks for an offset in each of some partitions.
type OffsetsRequest struct{ Queries []OffsetQuery }

// OffsetQuery asks for the first record whose event time is at least Time, in Unix milliseconds.
type OffsetQuery struct {
	Topic     string
	Partition int
	Time      int64
	// Refused, if set, is the answer.
	Refused error
}

// OffsetsReply answers each query, in order.
type OffsetsReply struct{ Offsets []FoundOffset }

// FoundOffset is an offset and its record's event time. Each is -1 if there is none.
type FoundOffset struct {
	Offset, Time int64
	Err          error
}
