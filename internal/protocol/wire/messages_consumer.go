package wire

import (
	"time"

	"github.com/logd/logd/api"
)

// DeclareRequest creates or updates a consumer. A version below the current one
// is superseded.
type DeclareRequest struct {
	api.ConsumerKey
	api.ConsumerSettings
	// Force allows the rebuild that this starts to run over trimmed topics, and to
	// replace a table that holds what others wrote.
	Force bool `json:"force,omitzero"`
	// Handlers, if given, is refused if it takes a type that has been passed over.
	Handlers *Handlers `json:"handlers,omitzero"`
}

// DeclareReply is the consumer's report. Created makes the HTTP status 201.
type DeclareReply struct {
	api.Report
	Created bool `json:"created"`
}

// ConsumerList is sorted by type, then name.
type ConsumerList struct {
	Consumers []api.Report `json:"consumers"`
}

// InstanceList is sorted by instance.
type InstanceList struct {
	Instances []api.Instance `json:"instances"`
}

// PauseRequest pauses a consumer. With Wait, the reply is held until every
// instance has come back with nothing in hand, or fails with wait_timeout.
type PauseRequest struct {
	api.ConsumerKey
	Wait time.Duration `json:"wait,omitzero"`
}

// PastPoisonRequest names the record to skip, which must be the one halted on.
type PastPoisonRequest struct {
	api.ConsumerKey
	Position api.Position `json:"position"`
}

// ResetRequest moves checkpoints, and renews the epochs of the leases on them.
type ResetRequest struct {
	api.ConsumerKey
	api.Reset
}

// RebuildRequest starts a rebuild, and renews the epoch of every lease.
type RebuildRequest struct {
	api.ConsumerKey
	api.Rebuild
}

// WaitRequest waits (5s by default) until a consumer has applied Position, or
// the head if none is given.
type WaitRequest struct {
	api.ConsumerKey
	Position *api.Position `json:"position,omitzero"`
	Wait     time.Duration `json:"wait,omitzero"`
	// Checkpoints asks for those in the reply.
	Checkpoints bool `json:"checkpoints,omitzero"`
}

// WaitReply names the position that was reached.
type WaitReply struct {
	Position api.Position `json:"position"`
	// Head is at or after everything that the consumer wrote on the way.
	Head        api.Position `json:"head"`
	Checkpoints *Checkpoints `json:"checkpoints,omitzero"`
}

// ListRequest pages through a consumer's list by position.
type ListRequest struct {
	api.ConsumerKey
	After api.Position `json:"after,omitzero"`
	Limit int          `json:"limit,omitzero" positive:""`
}

// PollRequest joins an instance, renews it, releases its revoking leases that
// are not in Held, and asks for a page.
//
// With Wait, the reply is held until there are records, or the state or the
// instance's leases change. An open poll keeps renewing. A newer poll by the same
// instance ends an older one, which then returns no leases.
type PollRequest struct {
	api.ConsumerKey
	Instance string `json:"instance"`
	Host     string `json:"host,omitzero"`
	// Store, if given, names the database that the instance writes to. It is refused
	// while another instance names another.
	Store string `json:"store,omitzero"`
	// Version, if given, must be the consumer's, or the poll is superseded.
	Version  int           `json:"version,omitzero" positive:""`
	LeaseTTL time.Duration `json:"lease_ttl,omitzero" positive:""`
	Held     []Held        `json:"held,omitzero"`
	// Sequence, if given, must rise. A late poll changes nothing and returns no
	// leases.
	Sequence uint64        `json:"sequence,omitzero"`
	Limit    int           `json:"limit,omitzero" positive:""`
	MinBytes int           `json:"min_bytes,omitzero" positive:""`
	MaxBytes int           `json:"max_bytes,omitzero" positive:""`
	Wait     time.Duration `json:"wait,omitzero"`
}

// Held is a lease whose records through After are still being worked on. Its
// next page starts there. A lease that was lost is ignored.
type Held struct {
	Lease string       `json:"lease"`
	After api.Position `json:"after"`
	// Busy asks for no more records of this lease's lane for now.
	Busy bool `json:"busy,omitzero"`
}

// HeartbeatRequest renews an instance. It is fenced if the instance is not a
// member, or if one of Leases is not its own.
type HeartbeatRequest struct {
	api.ConsumerKey
	Instance string      `json:"instance"`
	Leases   []api.Lease `json:"leases,omitzero"`
	// With Wait, the reply is held, after renewing once, while the assignment
	// still has this Stamp. If the instance is dropped meanwhile, it is fenced.
	Stamp string        `json:"stamp,omitzero"`
	Wait  time.Duration `json:"wait,omitzero"`
}

// ReleaseRequest gives Leases back, or all of the instance's if none are named.
type ReleaseRequest struct {
	api.ConsumerKey
	Instance string      `json:"instance"`
	Leases   []api.Lease `json:"leases,omitzero" nonempty:""`
}

// LeaveRequest removes an instance. Polls up to Sequence will not bring it back.
type LeaveRequest struct {
	api.ConsumerKey
	Instance string `json:"instance"`
	Sequence uint64 `json:"sequence,omitzero"`
}

// FailRequest reports a failed record, after committing those before it. The
// record is held back for the back-off; other lanes go on.
type FailRequest struct {
	api.ConsumerKey
	Lease    string       `json:"lease"`
	Position api.Position `json:"position"`
	// Attempt is one more than the lease's Attempts if its Failed is Position,
	// and otherwise 1. A repeat counts once. If not given, it is the next one.
	Attempt int    `json:"attempt,omitzero" positive:""`
	Error   string `json:"error,omitzero"`
	// Transient failures never make a record poison.
	Transient bool `json:"transient,omitzero"`
	// Halt halts the consumer at this record at once, whatever its OnPoison.
	Halt bool `json:"halt,omitzero"`
	// Delay replaces the back-off if it is longer.
	Delay time.Duration `json:"delay,omitzero"`
}

// AlignRequest presents a checkpoint row that a projection keeps in its own
// database, once per lease and before using its pages. History is empty if there
// is no row.
//
// The row wins, and logd's checkpoint moves to it, unless a reset or a skip came
// after it. A row from another history halts the consumer as diverged, and going
// back over removed records halts it with a gap; both answer wrong_state. A new
// generation counts as a reset, so the caller must not present a row of an older
// one while the database still holds that generation's effects.
type AlignRequest struct {
	api.ConsumerKey
	Lease    string       `json:"lease"`
	History  string       `json:"history,omitzero"`
	Revision uint64       `json:"revision,omitzero"`
	Position api.Position `json:"position,omitzero"`
}

// AlignReply is what the row must hold now. Position is also logd's checkpoint.
type AlignReply struct {
	History  string       `json:"history"`
	Revision uint64       `json:"revision"`
	Position api.Position `json:"position"`
}

// ClearedRequest says that the reset hook succeeded for a generation. With
// Error, it says that the hook failed, which shows as the last error.
type ClearedRequest struct {
	api.ConsumerKey
	Instance   string `json:"instance"`
	Generation uint64 `json:"generation"`
	Error      string `json:"error,omitzero"`
	// Staged says that the hook left the read models in sight, and that the rebuild fills
	// others. It then ends only with a request that has Switch, which is the outcome of
	// showing those.
	Staged bool `json:"staged,omitzero"`
	Switch bool `json:"switch,omitzero"`
}

// ReceiveRequest takes up to Limit (default 1) records from a queue.
type ReceiveRequest struct {
	api.ConsumerKey
	Instance string        `json:"instance,omitzero"`
	Version  int           `json:"version,omitzero" positive:""`
	Limit    int           `json:"limit,omitzero" positive:""`
	Wait     time.Duration `json:"wait,omitzero"`
	// Ahead asks for that many more, which the worker will start later. It gets at
	// most half of what max_in_flight then leaves, so that others are not shut out.
	Ahead int `json:"ahead,omitzero"`
	// Isolate is for an Instance whose records all time out if one of them kills it.
	// A record's first two such timeouts are no attempts. After those it is a suspect:
	// the instance gets one suspect at a time, and never ahead.
	Isolate bool `json:"isolate,omitzero"`
}

// ReceiveReply has no deliveries while the queue is paused or halted.
type ReceiveReply struct {
	State      api.State     `json:"state"`
	Deliveries []Delivery    `json:"deliveries"`
	AckTimeout time.Duration `json:"ack_timeout"`
	// History and Lineage are as in a [PollReply].
	History string     `json:"history"`
	Lineage []Ancestor `json:"lineage,omitzero"`
}

// AckRequest acknowledges deliveries. Like Nack and Extend it does nothing if a
// receipt is old, and answers fenced with the list of those.
type AckRequest struct {
	api.ConsumerKey
	Receipts []string `json:"receipts"`
}

// NackRequest returns deliveries.
type NackRequest struct {
	api.ConsumerKey
	Receipts []string `json:"receipts"`
	// Delay replaces the back-off.
	Delay *time.Duration `json:"delay,omitzero"`
	Error string         `json:"error,omitzero"`
	// Transient failures never make a dead letter.
	Transient bool `json:"transient,omitzero"`
	// Unstarted undoes the deliveries: they are no attempts, and go again at once.
	// It excludes Delay, Error and Transient.
	Unstarted bool `json:"unstarted,omitzero"`
}

// ExtendRequest gives deliveries Timeout (default: the ack timeout) from now.
type ExtendRequest struct {
	api.ConsumerKey
	Receipts []string      `json:"receipts"`
	Timeout  time.Duration `json:"timeout,omitzero" positive:""`
}

// DeadLettersRequest names dead letters by position, or all of them.
type DeadLettersRequest struct {
	api.ConsumerKey
	Positions []api.Position `json:"positions,omitzero" nonempty:""`
	// AsOf, from a listing, leaves out the letters that have come since.
	AsOf uint64 `json:"as_of,omitzero" positive:"" nonempty:""`
}

// Count is how many things an operation acted on.
type Count struct {
	Count int `json:"count"`
}
