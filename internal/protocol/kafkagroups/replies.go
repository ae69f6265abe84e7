package kafkagroups

// Member is one member of a group. Its slices must not be changed.
type Member struct {
	Identity
	ClientID, Host string
	// Metadata is its data for the group's protocol.
	Metadata, Assignment []byte
}

// Joined is the generation that a member has joined.
type Joined struct {
	Code       Code
	MemberID   string
	Generation int32
	Protocol   string
	Leader     string
	// Members is given to the leader only.
	Members []Member
}

// Synced is a member's assignment.
type Synced struct {
	Code       Code
	Assignment []byte
}

// Description is the whole of a group. Its offsets are in the order of topic and partition.
type Description struct {
	State                  State
	ProtocolType, Protocol string
	Members                []Member
	Offsets                []PartitionOffset
}

// Listing is a group's entry in a [List].
type Listing struct {
	Group
	ProtocolType string
}

// List is the groups, by name.
type List struct{ Groups []Listing }
