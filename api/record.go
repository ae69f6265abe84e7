package api

import (
	"time"

	"github.com/logd/logd/internal/jsonform"
)

// Position is a record's place in the one sequence that all topics share.
//
// Positions start at 1, and 0 means "before everything". A position is never reused, so a restore
// leaves a large gap.
type Position uint64

// EmptyKey is a key of no bytes, which Kafka tells apart from no key. Use it wherever a key is
// given or returned, since "" means none. No other key can have this constant's bytes.
const EmptyKey = jsonform.EmptyKey

// Header is an entry of [Draft.HeaderList]. Both fields may hold any bytes. A nil Value is null,
// which differs from an empty one.
type Header = struct {
	Name  string
	Value []byte
}

// Draft is a record that has not been appended yet.
type Draft struct {
	// Topic is required in a commit. A call that names a topic fills it in.
	Topic string
	// Key picks the partition, and identifies a read model's row. It is any bytes, up to 1 KiB.
	// "" means that the record has none.
	Key       string
	Type      string            // The record's type, of at most 256 bytes.
	Tags      []string          // Up to 32 labels of at most 256 bytes, for reads and conditions to select by.
	Headers   map[string]string // Any text, up to 16 KiB in all.
	EventTime time.Time         // The producer's time. Records need not be in its order.
	// Partition overrides the key's choice. A read model refuses to move a key that it holds. Routes
	// and projections keep a key in order only among its records that have the same partition number.
	Partition *int
	// HeaderList is all the headers in order, for those that Headers cannot hold: unsorted,
	// repeated, binary or null. A record has it only then. Headers still has those that are text
	// and have a name of their own, and may be left out when writing.
	HeaderList []Header

	Value []byte
	// JSON says that Value is one JSON document. logd checks that, and JSON replies then contain
	// the value itself instead of base64.
	JSON bool
	// Tombstone deletes the key, if there is one. Such a record has no value.
	Tombstone bool
}

// Record is a record of the log. The fields from Key on are those of its [Draft].
type Record struct {
	Position  Position
	Topic     string
	Partition int
	// Time is the leader's clock at the commit, in whole milliseconds. It never
	// falls as positions rise.
	Time time.Time
	// Offset numbers the records of a partition from 0. It is set only if the read asked for it.
	Offset *int64

	Key        string
	Type       string
	Tags       []string
	Headers    map[string]string
	HeaderList []Header
	// EventTime is zero if the producer gave none.
	EventTime time.Time

	Value     []byte
	JSON      bool
	Tombstone bool
}

// Condition holds if its topic has no matching record after position After. A record matches if it
// has the Key or all of the Tags, and one of the Types if any are given. With neither key nor
// tags, every record matches.
type Condition struct {
	Topic string   `json:"topic"`
	Key   string   `json:"key,omitzero" nonempty:"" base64:""` // Matches records with this key.
	Tags  []string `json:"tags,omitzero"`                      // Matches records with all of these tags.
	Types []string `json:"types,omitzero"`                     // Matches only records of these types.
	After Position `json:"after"`                              // The position that was read. With 0, no record may match.
}

// Commit is the only way to write. Either all of it happens, or none of it.
type Commit struct {
	Records []Draft `json:"records,omitzero"` // Up to 10,000 records and 8 MiB, in any topics.
	// Conditions must all hold: no topic may have a matching record after the position given.
	// There may be up to 10,000.
	Conditions []Condition `json:"conditions,omitzero"`
	// Checkpoints holds a poll's leases. It moves each lease's checkpoint to the end of the
	// lease's range, which may be lowered to the last record handled.
	Checkpoints []Lease `json:"checkpoints,omitzero"`
	// Acks holds the receipts of the queue deliveries to acknowledge.
	Acks []string `json:"acks,omitzero"`
	// Schedules sets up to 10,000 schedules, each in place of any pending one of its topic and name.
	// Their names and records count towards the 8 MiB.
	Schedules []Schedule `json:"schedules,omitzero"`
	// CancelSchedules removes these schedules if they are pending, before any is set.
	CancelSchedules []ScheduleKey `json:"cancel_schedules,omitzero"`
	// IdempotencyKey makes a repeat within [IdempotencyWindow] return the first
	// result. Over HTTP it is the Idempotency-Key header.
	IdempotencyKey string `json:"-"`
}

// Committed is the result of a commit.
type Committed struct {
	First Position `json:"first"` // The position of its first record, or 0 if it had none.
	Last  Position `json:"last"`  // The position of its last record, or 0 if it had none.
	// Replayed says that this is an earlier commit's result, because the idempotency key, or every
	// CloudEvent, had been seen before.
	Replayed bool `json:"replayed"`
	// Cancelled counts the schedules that the commit cancelled in time.
	Cancelled int `json:"cancelled,omitzero"`
}

// Consistency says how fresh a read must be. The default is Linearizable.
type Consistency string

const (
	// Linearizable sees every commit that returned before the read began. It needs a quorum.
	Linearizable Consistency = "linearizable"
	// Local sees what the answering node holds, and needs no quorum.
	Local Consistency = "local"
	// Connected is like Local, but fails with [ErrUnavailable] on a node that has lost contact
	// with its cluster. It suits tailing.
	Connected Consistency = "connected"
)

// Clock is one of a record's two times. The default is ByTime.
type Clock string

// ByEventTime uses a record's Time if it has no EventTime.
const (
	ByTime      Clock = "time"
	ByEventTime Clock = "event_time"
)

// PartitionPosition is the result of a seek in one partition.
type PartitionPosition struct {
	Partition int `json:"partition"`
	// Position is the earliest record at or after the time, or nil if there is none.
	Position *Position `json:"position"`
}
