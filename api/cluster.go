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
