package api

import "time"

// Position is a record's place in the one sequence that all topics share.
// Positions start at 1; 0 means "before everything". None is given out twice, so a
// restore steps over many.
type Position uint64

// Draft is a record that is yet to be appended.
type Draft struct {
	// Topic is needed in a [Commit]. Calls that name a topic fill it in.
	Topic string
	// Key picks the partition. An empty key is no key.
	Key     string
	Type    string
	Tags    []string
	Headers map[string]string
	// EventTime is the producer's time. It may be in any order.
	EventTime time.Time
	// Partition may be set only on a record without a key.
	Partition *int

	Value []byte
	// JSON says that Value is one JSON document. It is checked, and JSON
	// replies then hold it as it is and not in base64.
	JSON bool
	// Tombstone deletes the key. Such a record has a key and no value.
	Tombstone bool
}

// Record is a record of the log.
type Record struct {
	Position  Position
	Topic     string
	Partition int
	// Time is the leader's clock at the commit, in whole milliseconds. It never
	// falls as positions rise.
	Time time.Time

	Key     string
	Type    string
	Tags    []string
	Headers map[string]string
	// EventTime is zero if the producer gave none.
	EventTime time.Time

	Value     []byte
	JSON      bool
	Tombstone bool
}

// Condition says "this topic holds no record after position After that
// matches". A record matches if it has the Key, or all of the Tags, and one of
// the Types if any are given. With neither key nor tags, every record matches.
type Condition struct {
	Topic string   `json:"topic"`
	Key   string   `json:"key,omitzero" nonempty:""`
	Tags  []string `json:"tags,omitzero"`
	Types []string `json:"types,omitzero"`
	After Position `json:"after"`
}

// Commit is the only write. All of it happens, or none.
type Commit struct {
	Records    []Draft     `json:"records,omitzero"`
	Conditions []Condition `json:"conditions,omitzero"`
	// Checkpoints moves each lease's checkpoint from From to To.
	Checkpoints []Lease `json:"checkpoints,omitzero"`
	// Acks holds the receipts of queue deliveries.
	Acks []string `json:"acks,omitzero"`
	// IdempotencyKey makes a repeat within [IdempotencyWindow] return the first
	// result. Over HTTP it is the Idempotency-Key header.
	IdempotencyKey string `json:"-"`
}

// Committed is the result of a commit.
type Committed struct {
	// First and Last are the positions of its records, or 0 if it had none.
	First Position `json:"first"`
	Last  Position `json:"last"`
	// Replayed says that the idempotency key was remembered, and that this is
	// the earlier commit's result.
	Replayed bool `json:"replayed"`
}

// Consistency says how fresh a read must be.
type Consistency string

const (
	// Linearizable, the default, sees every commit that returned before the read
	// began. It needs a quorum.
	Linearizable Consistency = "linearizable"
	// Local sees what the answering node holds, and needs no quorum.
	Local Consistency = "local"
	// Connected is Local on a node that is in touch with its cluster. It fails
	// with [ErrUnavailable] on one that is not. It suits tailing.
	Connected Consistency = "connected"
)

// Clock names one of a record's two times.
type Clock string

// A record without an event time counts as having its time for one.
const (
	ByTime      Clock = "time"
	ByEventTime Clock = "event_time"
)

// PartitionPosition is where a seek landed in one partition.
type PartitionPosition struct {
	Partition int `json:"partition"`
	// Position is nil if the partition has no record at or after the time.
	Position *Position `json:"position"`
}
