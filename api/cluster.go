package api

// Cluster is one node's view of its cluster.
type Cluster struct {
	ClusterID string   `json:"cluster_id"` // Empty until the node belongs to a cluster.
	Name      string   `json:"name"`       // The answering node's name.
	Leader    string   `json:"leader"`     // The leader's name, or empty while none is known.
	Head      Position `json:"head"`       // The last position that the answering node holds.
	Members   []Member `json:"members"`
}

// Member is a node of a cluster.
type Member struct {
	Name    string `json:"name"`
	ID      string `json:"id"`      // Identifies its data directory.
	Address string `json:"address"` // Where its peers reach it.
	Voter   bool   `json:"voter"`   // Whether it has a vote.
}

// ClusterStatus is a cluster with each member's own figures. It is available without a quorum.
type ClusterStatus struct {
	ClusterID string   `json:"cluster_id"` // Empty until the node belongs to a cluster.
	Name      string   `json:"name"`       // The answering node's name.
	Leader    string   `json:"leader"`     // The leader's name, or empty while none is known.
	Head      Position `json:"head"`       // The last position that the answering node holds.
	// Problem says why the answering node has no leader, and what to do about it.
	Problem string `json:"problem,omitzero"`
	// FeatureVersion is the version of the commands that the cluster may use. It
	// rises by itself once every member supports a higher one.
	FeatureVersion int            `json:"feature_version"`
	Members        []MemberStatus `json:"members"`
}

// MemberStatus is a member and, if it is reachable, the figures that it reports.
type MemberStatus struct {
	Member
	Reachable    bool   `json:"reachable"`      // Whether it answered.
	Error        string `json:"error,omitzero"` // Why it is not reachable.
	AppliedIndex uint64 `json:"applied_index"`  // The last Raft entry that it has applied.
	Lag          uint64 `json:"lag"`            // How many entries it is behind the furthest member.
	// Snapshot is set while it catches up from a copy of the leader's store.
	Snapshot       *SnapshotProgress `json:"snapshot,omitzero"`
	DiskFreeBytes  int64             `json:"disk_free_bytes"`  // The free space on its disk.
	DiskTotalBytes int64             `json:"disk_total_bytes"` // The size of its disk.
	LowDisk        bool              `json:"low_disk"`         // Whether appends are refused because of its disk.
	FeatureVersion int               `json:"feature_version"`  // The highest that its binary supports.
}

// SnapshotProgress says how much of a snapshot has arrived.
type SnapshotProgress struct {
	ReceivedBytes int64 `json:"received_bytes"` // How much has arrived.
	TotalBytes    int64 `json:"total_bytes"`    // The size of the snapshot.
}

// Verification compares the members' records and state at one Raft entry.
type Verification struct {
	Index   uint64       `json:"index"` // The Raft entry at which the hashes were taken.
	Agree   bool         `json:"agree"` // Whether every member gave a hash, and all gave the same.
	Members []MemberHash `json:"members"`
}

// MemberHash is one member's hash, or the reason that it gave none.
type MemberHash struct {
	Name  string `json:"name"`
	Hash  string `json:"hash,omitzero"` // A hash of its records and state.
	Error string `json:"error,omitzero"`
}
