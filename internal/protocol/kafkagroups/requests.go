package kafkagroups

import (
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/internal/protocol/validate"
)

// Identity names a member. A static member also has an instance ID, which outlasts its restarts.
type Identity struct {
	MemberID   string `json:"member_id,omitzero"`
	InstanceID string `json:"instance_id,omitzero"`
}

// Caller is a member, and the generation that it believes to be current.
type Caller struct {
	Group
	Identity
	Generation int32 `json:"generation"`
}

// Protocol is a way to assign work that a member offers, with its opaque data.
type Protocol struct {
	Name     string `json:"name"`
	Metadata []byte `json:"metadata,omitzero"`
}

// Subscription is what a member says about itself when it joins.
type Subscription struct {
	ClientID string `json:"client_id,omitzero"`
	// Protocols is in the member's order of preference. Topics is the names in their data, sorted.
	Protocols        []Protocol    `json:"protocols"`
	Topics           []string      `json:"topics,omitzero"`
	RebalanceTimeout time.Duration `json:"rebalance_timeout"`
}

// Metadata returns the member's data for a protocol, and whether it offers that one.
func (s *Subscription) Metadata(protocol string) ([]byte, bool) {
	for _, p := range s.Protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

// Bytes returns the size of the protocols' data.
func (s *Subscription) Bytes() (n int) {
	for _, p := range s.Protocols {
		n += len(p.Metadata)
	}
	return n
}

// Join asks for a place in a group's next generation.
type Join struct {
	Group
	Identity
	Subscription
	// Fresh says that the client sent no member ID, and that the node has made this one.
	Fresh          bool          `json:"fresh,omitzero"`
	Host           string        `json:"host,omitzero"`
	ProtocolType   string        `json:"protocol_type"`
	SessionTimeout time.Duration `json:"session_timeout"`
	// ConfirmID says that the client expects to be told its ID first, and then joins again. So a
	// join whose reply is lost leaves no member behind.
	ConfirmID bool `json:"-"`
}

// Admission is the result of a [Join].
type Admission struct {
	Code Code `json:"code,omitzero"`
	// Generation is the first one that the member may be told of.
	Generation int32 `json:"generation,omitzero"`
	// FormerID is set if a static member has taken its own place without a rebalance.
	FormerID string `json:"former_id,omitzero"`
}

// Assignment is the opaque share that a generation's leader gives a member.
type Assignment struct {
	Data []byte `json:"data,omitzero"`
	// Partitions is what the data names, by topic. Only reports use it.
	Partitions map[string][]int32 `json:"partitions,omitzero"`
}

// Sync asks for the caller's assignment. From the leader it has all of them, by member ID.
type Sync struct {
	Caller
	Assignments map[string]Assignment `json:"assignments,omitzero"`
}

// Leave removes members. One that has an instance ID needs no member ID.
type Leave struct {
	Group
	Members []Identity `json:"members"`
}

// Offset is a committed offset, exactly as the client gave it.
type Offset struct {
	Offset      int64  `json:"offset"`
	LeaderEpoch int32  `json:"leader_epoch"`
	Metadata    []byte `json:"metadata,omitzero"`
}

// PartitionOffset is an offset and its partition.
type PartitionOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset
}

// Commit stores offsets. From outside the group it has no identity, and a negative generation.
type Commit struct {
	Caller
	Offsets []PartitionOffset `json:"offsets"`
}

// Expire names groups that may have something to forget.
type Expire struct {
	Names []string `json:"names"`
}

// Result has a code for the whole request or, if that is 0, one for each of its items.
type Result struct {
	Code  Code   `json:"code,omitzero"`
	Items []Code `json:"items,omitzero"`
}

// Of returns the code that applies to an item.
func (r *Result) Of(item int) Code {
	if r.Code != 0 {
		return r.Code
	}
	return r.Items[item]
}

// The checks below read no state. They run before a command is proposed.

func refuseIf(bad bool, code Code) Code {
	if bad {
		return code
	}
	return 0
}

func isBadLabel(text string) bool { return validate.Text("", text, maxLabelBytes) != nil }

// Check checks the group's ID.
func (g *Group) Check() Code {
	return refuseIf(len(g.ID) == 0 || len(g.ID) > maxGroupIDBytes, InvalidGroupID)
}

func (id Identity) check() Code {
	return cmp.Or(refuseIf(isBadLabel(id.MemberID), UnknownMemberID), refuseIf(isBadLabel(id.InstanceID), InvalidRequest))
}

// Check checks the IDs.
func (c *Caller) Check() Code { return cmp.Or(c.Group.Check(), c.check()) }

// Check checks the IDs, the protocols and the timeout.
func (j *Join) Check() Code {
	badName := func(p Protocol) bool { return p.Name == "" || isBadLabel(p.Name) }
	return cmp.Or(
		j.Group.Check(), j.check(),
		refuseIf(j.SessionTimeout < minSession || j.SessionTimeout > maxSession, InvalidSessionTimeout),
		refuseIf(j.ProtocolType == "" || isBadLabel(j.ProtocolType), InconsistentProtocol),
		refuseIf(len(j.Protocols) == 0 || len(j.Protocols) > maxProtocols || slices.ContainsFunc(j.Protocols, badName), InconsistentProtocol),
		refuseIf(len(j.Topics) > MaxTopics, GroupMaxSizeReached),
	)
}

// Check checks the IDs, and the size of the assignments.
func (s *Sync) Check() Code {
	size := 0
	for id, a := range s.Assignments {
		if size += len(a.Data); isBadLabel(id) {
			return InvalidRequest
		}
	}
	return cmp.Or(s.Caller.Check(), refuseIf(size > MaxGroupBytes || len(s.Assignments) > MaxMembers, InvalidRequest))
}

// Check checks the IDs and their number.
func (l *Leave) Check() Code {
	code := cmp.Or(l.Group.Check(), refuseIf(len(l.Members) > MaxMembers, InvalidRequest))
	for _, id := range l.Members {
		code = cmp.Or(code, id.check())
	}
	return code
}

// Check checks the IDs, and the number of offsets.
func (c *Commit) Check() Code {
	return cmp.Or(c.Caller.Check(), refuseIf(len(c.Offsets) > MaxCommitOffsets, InvalidCommitOffsetSize))
}
