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
	// Force allows the rebuild that this starts to run over trimmed topics, and to replace a table
	// that holds records from other writers.
	Force bool `json:"force,omitzero"`
	// Handlers gives the record types that the code handles. The request is refused if records of
	// such a type have been passed over.
	Handlers *Handlers `json:"handlers,omitzero"`
}

// DeclareReply is the consumer's report. Created makes the HTTP status 201.
type DeclareReply struct {
	api.Report
	Created bool `json:"created"`
}

// ConsumerList reports on every consumer.
type ConsumerList struct {
	Consumers []api.Report `json:"consumers"` // Sorted by type, then name.
}

// InstanceList lists the instances.
type InstanceList struct {
	Instances []api.Instance `json:"instances"` // Sorted by name.
}

// PauseRequest pauses a consumer.
type PauseRequest struct {
	api.ConsumerKey
	// Wait, if given, holds the reply until no instance has work in flight. If that takes longer,
	// the request fails with [api.ErrWaitTimeout].
	Wait time.Duration `json:"wait,omitzero"`
}

// PastPoisonRequest skips a poison record.
type PastPoisonRequest struct {
	api.ConsumerKey
	Position api.Position `json:"position"` // Must be the record that the consumer is halted on.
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

// WaitRequest waits until a consumer has applied a position.
type WaitRequest struct {
	api.ConsumerKey
	Position    *api.Position `json:"position,omitzero"`    // The position to wait for. The default is the head.
	Wait        time.Duration `json:"wait,omitzero"`        // How long to wait. The default is 5s, and the limit 60s.
	Checkpoints bool          `json:"checkpoints,omitzero"` // Asks for the checkpoints in the reply.
}

// WaitReply says that the wait succeeded.
type WaitReply struct {
	Position    api.Position `json:"position"` // The position that was reached.
	Head        api.Position `json:"head"`     // At or after everything that the consumer wrote on the way.
	Checkpoints *Checkpoints `json:"checkpoints,omitzero"`
}

// ListRequest pages through a consumer's list by position.
type ListRequest struct {
	api.ConsumerKey
	After api.Position `json:"after,omitzero"` // Starts with the first record after this position.
	Limit int          `json:"limit,omitzero" positive:""`
}

// PollRequest makes an instance a member or renews its membership, releases its revoking leases
// that are not in Held, and asks for a page.
//
// With Wait, the reply is held until there are records, or the state or the instance's leases
// change. An open poll keeps the membership alive. A newer poll by the same instance ends an older
// one, which then returns no leases.
type PollRequest struct {
	api.ConsumerKey
	Instance string `json:"instance"`
	Host     string `json:"host,omitzero"`
	// Store, if given, names the database that the instance writes to. The poll is refused while
	// another instance names a different one.
	Store string `json:"store,omitzero"`
	// Version, if given, must be the consumer's version, or the poll fails with
	// [api.ErrSuperseded].
	Version int `json:"version,omitzero" positive:""`
	// LeaseTTL is how long this instance may stay silent. The default is the consumer's setting.
	LeaseTTL time.Duration `json:"lease_ttl,omitzero" positive:""`
	// Held lists the leases whose records are still being handled, so that the poll reads ahead.
	Held []Held `json:"held,omitzero"`
	// Sequence, if given, must rise with each poll. A late poll changes nothing and returns no
	// leases.
	Sequence uint64        `json:"sequence,omitzero"`
	Limit    int           `json:"limit,omitzero" positive:""`
	MinBytes int           `json:"min_bytes,omitzero" positive:""`
	MaxBytes int           `json:"max_bytes,omitzero" positive:""`
	Wait     time.Duration `json:"wait,omitzero"`
}

// Held is a lease whose records are still being handled. A lease that was lost is ignored.
type Held struct {
	Lease string       `json:"lease"`
	After api.Position `json:"after"`         // The lease's next page starts after this position.
	Busy  bool         `json:"busy,omitzero"` // Asks for no more records from this lease's lane for now.
}

// HeartbeatRequest renews an instance's membership. It is fenced if the instance is not a member.
type HeartbeatRequest struct {
	api.ConsumerKey
	Instance string `json:"instance"`
	// Leases that must still belong to the instance. A bare token may stand for one.
	Leases []api.Lease `json:"leases,omitzero"`
	// Stamp, with Wait, holds the reply for as long as the assignment has this stamp. The
	// membership is renewed once, first. If the instance is dropped meanwhile, it is fenced.
	Stamp string        `json:"stamp,omitzero"`
	Wait  time.Duration `json:"wait,omitzero"`
}

// MaxKeptInstances bounds the instances of a [KeepAliveRequest].
const MaxKeptInstances = 4096

// KeepAliveRequest renews instances once, and is then held open. If its connection closes
// meanwhile, the instances are dropped, unless they renew again within half a second. Send the
// next one as soon as it is answered.
type KeepAliveRequest struct {
	Instances []KeptInstance `json:"instances"` // The instances to renew, at most 4,096.
	// Wait is the longest that the reply is held. The default, and the limit, is half the shortest
	// lease TTL of the instances.
	Wait time.Duration `json:"wait,omitzero" positive:""`
}

// KeptInstance is an instance to renew.
type KeptInstance struct {
	api.ConsumerKey
	Instance string `json:"instance"`
	Stamp    string `json:"stamp,omitzero"` // If given, the reply comes as soon as the assignment has another stamp.
}

// KeepAliveReply comes at once if it has an instance to list.
type KeepAliveReply struct {
	// Changed lists, by their indexes in the request, the instances that are not members or
	// whose stamps differ. A heartbeat or a poll tells the rest.
	Changed []int `json:"changed"`
}

// ReleaseRequest gives leases back.
type ReleaseRequest struct {
	api.ConsumerKey
	Instance string `json:"instance"`
	// Leases defaults to all of the instance's leases. A bare token may stand for one.
	Leases []api.Lease `json:"leases,omitzero" nonempty:""`
}

// LeaveRequest removes an instance.
type LeaveRequest struct {
	api.ConsumerKey
	Instance string `json:"instance"`
	Sequence uint64 `json:"sequence,omitzero"` // Polls up to this number will not bring it back.
}

// FailRequest reports a failed record. Commit the records before it first. Its lane then waits for
// the back-off, and the other lanes continue.
type FailRequest struct {
	api.ConsumerKey
	Lease    string       `json:"lease"`
	Position api.Position `json:"position"`
	// Attempt numbers this attempt, so that a repeated request counts once. It is the lease's
	// attempts plus one if the lease is retrying this record, and otherwise 1. The default is the
	// next number.
	Attempt int    `json:"attempt,omitzero" positive:""`
	Error   string `json:"error,omitzero"`
	// Transient says that the record is not at fault, so this failure never makes it poison.
	Transient bool `json:"transient,omitzero"`
	// Halt halts the consumer at this record at once, whatever its policy.
	Halt bool `json:"halt,omitzero"`
	// Delay replaces the back-off if it is longer.
	Delay time.Duration `json:"delay,omitzero"`
}

// AlignRequest presents a checkpoint row that a projection keeps in its own database. An instance
// sends it once for each lease, before it uses the lease's pages.
//
// logd's checkpoint moves to the row, unless a reset or a skip came after the row. A row from
// another history halts the consumer as diverged, and moving back over removed records halts it
// with a gap. Both answer wrong_state. A new generation counts as a reset, so the caller must not
// present a row of an older generation while its database still holds that generation's effects.
type AlignRequest struct {
	api.ConsumerKey
	Lease    string       `json:"lease"`
	History  string       `json:"history,omitzero"`  // The row's history. Leave it out if there is no row.
	Revision uint64       `json:"revision,omitzero"` // The row's revision.
	Position api.Position `json:"position,omitzero"` // The row's checkpoint.
}

// AlignReply is what the row must now hold.
type AlignReply struct {
	History  string       `json:"history"`
	Revision uint64       `json:"revision"` // Rises with each reset or skip in the partition.
	Position api.Position `json:"position"` // The checkpoint, both in the row and in logd.
}

// ClearedRequest reports the outcome of the reset hook.
type ClearedRequest struct {
	api.ConsumerKey
	Instance   string `json:"instance"`
	Generation uint64 `json:"generation"`     // The generation that the hook ran for.
	Error      string `json:"error,omitzero"` // Why the hook failed, if it did. It becomes the last error.
	// Staged says that the hook left the old read models visible, and that the rebuild fills new
	// ones. Such a rebuild ends only with a request that has Switch.
	Staged bool `json:"staged,omitzero"`
	// Switch says that this is the outcome of making the new read models visible.
	Switch bool `json:"switch,omitzero"`
}

// ReceiveRequest takes records from a queue.
type ReceiveRequest struct {
	api.ConsumerKey
	Instance string        `json:"instance,omitzero"`
	Version  int           `json:"version,omitzero" positive:""` // If given, it must be the consumer's version.
	Limit    int           `json:"limit,omitzero" positive:""`   // The most records to take. The default is 1.
	Wait     time.Duration `json:"wait,omitzero"`
	// Ahead asks for that many more records, which the worker will start later. Limit and Ahead
	// may total 10,000. The worker gets at most half of the room that max_in_flight then leaves,
	// so that other workers get some too.
	Ahead int `json:"ahead,omitzero"`
	// Isolate is for a worker whose records all time out if one of them crashes it. It needs
	// Instance. A record's first two such timeouts do not count as attempts. After those the
	// record is a suspect: an instance gets one suspect at a time, and never ahead.
	Isolate bool `json:"isolate,omitzero"`
}

// ReceiveReply has no deliveries while the queue is paused or halted.
type ReceiveReply struct {
	State      api.State     `json:"state"`
	Deliveries []Delivery    `json:"deliveries"`  // The records that now belong to the caller.
	AckTimeout time.Duration `json:"ack_timeout"` // How long the caller has for each.
	History    string        `json:"history"`
	Lineage    []Ancestor    `json:"lineage,omitzero"`
}

// AckRequest acknowledges deliveries. If any receipt is stale, it does nothing, and answers fenced
// with the stale receipts. So do a [NackRequest] and an [ExtendRequest].
type AckRequest struct {
	api.ConsumerKey
	Receipts []string `json:"receipts"`
}

// NackRequest returns deliveries.
type NackRequest struct {
	api.ConsumerKey
	Receipts []string       `json:"receipts"`
	Delay    *time.Duration `json:"delay,omitzero"` // Replaces the back-off.
	Error    string         `json:"error,omitzero"`
	// Transient says that the record is not at fault, so this failure never makes it a dead
	// letter.
	Transient bool `json:"transient,omitzero"`
	// Unstarted undoes the deliveries: they do not count as attempts, and are delivered again at
	// once. It excludes Delay, Error and Transient.
	Unstarted bool `json:"unstarted,omitzero"`
}

// ExtendRequest gives deliveries more time.
type ExtendRequest struct {
	api.ConsumerKey
	Receipts []string      `json:"receipts"`
	Timeout  time.Duration `json:"timeout,omitzero" positive:""` // From now. The default is the ack timeout.
}

// DeadLettersRequest selects dead letters.
type DeadLettersRequest struct {
	api.ConsumerKey
	Positions []api.Position `json:"positions,omitzero" nonempty:""` // The dead letters to act on. The default is all.
	// AsOf, from a listing, leaves out the dead letters that have arrived since.
	AsOf uint64 `json:"as_of,omitzero" positive:"" nonempty:""`
}

// Count is the reply of an operation on many things.
type Count struct {
	Count int `json:"count"` // How many it acted on.
}
