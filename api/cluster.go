package api

// Cluster is one node's view of its cluster.
type Cluster struct {
	// ClusterID is empty until the node belongs to a cluster.
	ClusterID string `json:"cluster_id"`
	// Name is the answering node's.
	Name string `json:"name"`
	// Leader is empty while none is known.
	Leader string `json:"leader"`
	// Head is the last position that the answering node holds.
	Head    Position `json:"head"`
	Members []Member `json:"members"`
}

// Member is a node of a cluster.
type Member struct {
	Name string `json:"name"`
	// ID belongs to the node's data directory.
	ID string `json:"id"`
	// Address is where its peers reach it.
	Address string `json:"address"`
	Voter   bool   `json:"voter"`
}

// ClusterStatus is a cluster with each member's own figures. It needs no quorum.
type ClusterStatus struct {
	ClusterID string `json:"cluster_id"`
	// Name is the answering node's, and Leader and Head are as it sees them.
	Name   string   `json:"name"`
	Leader string   `json:"leader"`
	Head   Position `json:"head"`
	// Problem says why the answering node has no leader, and what to do about it.
	Problem string `json:"problem,omitzero"`
	// FeatureVersion is the version of the commands that the cluster may use. It
	// rises by itself once every member supports a higher one.
	FeatureVersion int            `json:"feature_version"`
	Members        []MemberStatus `json:"members"`
}

// MemberStatus is a member and, if it is reachable, what it says of itself.
type MemberStatus struct {
	Member
	Reachable bool `json:"reachable"`
	// Error says why it is not reachable.
	Error string `json:"error,omitzero"`
	// AppliedIndex is the last Raft entry that it has applied, and Lag is how many
	// entries that is behind the member that is furthest.
	AppliedIndex uint64 `json:"applied_index"`
	Lag          uint64 `json:"lag"`
	// Snapshot is set while it catches up from a copy of the leader's store.
	Snapshot       *SnapshotProgress `json:"snapshot,omitzero"`
	DiskFreeBytes  int64             `json:"disk_free_bytes"`
	DiskTotalBytes int64             `json:"disk_total_bytes"`
	// LowDisk says that appends are refused on its behalf.
	LowDisk bool `json:"low_disk"`
	// FeatureVersion is the highest that its binary supports.
	FeatureVersion int `json:"feature_version"`
}

// SnapshotProgress says how much of a snapshot has arrived.
type SnapshotProgress struct {
	ReceivedBytes int64 `json:"received_bytes"`
	TotalBytes    int64 `json:"total_bytes"`
}

// Verification compares the members' records and state at one Raft entry.
type Verification struct {
	Index uint64 `json:"index"`
	// Agree says that every member gave a hash, and all gave the same.
	Agree   bool         `json:"agree"`
	Members []MemberHash `json:"members"`
}

// MemberHash is one member's hash, or why it gave none.
type MemberHash struct {
	Name  string `json:"name"`
	Hash  string `json:"hash,omitzero"`
	Error string `json:"error,omitzero"`
}
