package command

import (
	"time"

	"github.com/logd/logd/api"
)

// Poll joins or renews an instance, and releases its revoking leases that are not in
// Held. The page is read afterwards, outside the Raft log.
type Poll struct {
	api.ConsumerKey
	Instance string        `json:"instance"`
	Host     string        `json:"host,omitzero"`
	Store    string        `json:"store,omitzero" since:"2,optional"`
	Version  int           `json:"version,omitzero"`
	LeaseTTL time.Duration `json:"lease_ttl,omitzero"`
	Held     []HeldLease   `json:"held,omitzero"`
	Sequence uint64        `json:"sequence,omitzero"`
	Limit    int           `json:"limit,omitzero"`
	MinBytes int           `json:"min_bytes,omitzero"`
	MaxBytes int           `json:"max_bytes,omitzero"`
	Wait     time.Duration `json:"wait,omitzero"`
	// Renews, if not 0, is the number of the open poll that this command keeps alive.
	Renews uint64 `json:"renews,omitzero"`
	// Term is the term of the leader that found this to be the instance's latest poll. The
	// command is refused in an entry of any other term.
	Term uint64 `json:"term,omitzero" since:"2"`
	// MayBeLate says that an earlier leader may have given records to a later poll. The command
	// then releases no lease, and passes no barrier.
	MayBeLate bool `json:"may_be_late,omitzero" since:"2"`
}

// HeldLease is a lease whose records through After are still being worked on.
type HeldLease struct {
	Lease string       `json:"lease"`
	After api.Position `json:"after"`
	Busy  bool         `json:"busy,omitzero"`
}

// PollResult is the result of [Poll].
type PollResult struct {
	// Poll is the poll's number, or 0 if a later poll has replaced it.
	Poll uint64 `json:"poll"`
}

// Heartbeat renews an instance. It is fenced if one of Leases is not the instance's.
type Heartbeat struct {
	api.ConsumerKey
	Instance string      `json:"instance"`
	Leases   []api.Lease `json:"leases,omitzero"`
	// Stamp and Wait have no effect, but format 1 allows them.
	Stamp string        `json:"stamp,omitzero"`
	Wait  time.Duration `json:"wait,omitzero"`
}

// Member is one membership of an instance, by the IDs of its consumer and itself.
type Member struct {
	Consumer uint64 `json:"consumer"`
	Instance uint64 `json:"instance"`
}

// SetDeadlines gives deadlines to instances that the leader of Term has not heard from. It
// is refused in an entry of any other term.
type SetDeadlines struct {
	Term      uint64     `json:"term"`
	Deadlines []Deadline `json:"deadlines"`
}

// Deadline drops an instance unless it renews within Left, or with Progress, unless it polls
// or commits. It is ignored unless the instance's count of those is still Count.
type Deadline struct {
	Member
	Progress bool          `json:"progress,omitzero"`
	Count    uint64        `json:"count,omitzero"`
	Left     time.Duration `json:"left"`
}

// SetDeadlinesResult is the result of [SetDeadlines]: whether each deadline was set.
type SetDeadlinesResult struct {
	Set []bool `json:"set"`
}

// Renew renews those of Members that still exist.
type Renew struct {
	Members []Member `json:"members"`
	// Sequence, if it is higher, becomes the sequence number of their latest logged poll.
	Sequence uint64 `json:"sequence,omitzero"`
}

// Release gives Leases back, or all of the instance's if there are none.
type Release struct {
	api.ConsumerKey
	Instance string      `json:"instance"`
	Leases   []api.Lease `json:"leases,omitzero"`
}

// Leave removes an instance. Polls up to Sequence will not bring it back.
type Leave struct {
	api.ConsumerKey
	Instance string `json:"instance"`
	Sequence uint64 `json:"sequence,omitzero"`
}

// Fail records a failed attempt at a record.
type Fail struct {
	api.ConsumerKey
	Lease     string        `json:"lease"`
	Position  api.Position  `json:"position"`
	Attempt   int           `json:"attempt,omitzero"`
	Error     string        `json:"error,omitzero"`
	Transient bool          `json:"transient,omitzero"`
	Halt      bool          `json:"halt,omitzero" since:"2,optional"`
	Delay     time.Duration `json:"delay,omitzero"`
}

// FailResult is the result of [Fail]: the instance that owns the lease.
type FailResult struct {
	Instance string `json:"instance"`
}

// Align reconciles a checkpoint with the row in a projection's own database.
type Align struct {
	api.ConsumerKey
	Lease    string       `json:"lease"`
	History  string       `json:"history,omitzero"`
	Revision uint64       `json:"revision,omitzero"`
	Position api.Position `json:"position,omitzero"`
}

// AlignResult is the result of [Align]: what the row must hold now.
type AlignResult struct {
	History  string       `json:"history"`
	Revision uint64       `json:"revision"`
	Position api.Position `json:"position"`
}

// Cleared records the outcome of a rebuild's reset hook or, with Switch, of switching
// to its staged read models.
type Cleared struct {
	api.ConsumerKey
	Instance   string `json:"instance"`
	Generation uint64 `json:"generation"`
	Error      string `json:"error,omitzero"`
	Staged     bool   `json:"staged,omitzero" since:"2,optional"`
	Switch     bool   `json:"switch,omitzero" since:"2"`
}

// PassOver counts records that an instance has no handler for.
type PassOver struct {
	api.ConsumerKey
	Records []Unhandled `json:"records"`
}

// Unhandled is the records of one type under one lease.
type Unhandled struct {
	Lease     string         `json:"lease"`
	Type      string         `json:"type,omitzero"`
	Positions []api.Position `json:"positions"`
}

// Consult records that a projection's handler reads a topic, or all if Topic is empty.
type Consult struct {
	api.ConsumerKey
	Lease string `json:"lease"`
	Topic string `json:"topic,omitzero"`
	// Past is set if the read ends at the record being handled.
	Past bool `json:"past,omitzero"`
}

// NoteInstance lets a consumer's report show an instance that is not a member: a
// queue's worker, or one whose version is superseded.
type NoteInstance struct {
	api.ConsumerKey
	Instance string `json:"instance,omitzero"`
	Version  int    `json:"version,omitzero"`
}
