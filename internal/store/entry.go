package store

import "time"

// Entry is one committed entry of the replicated log, as the replica passes it to the
// state machine. It carries everything that the machine may know about the outside
// world. It is declared here, beside [Applied], so that neither side imports the other.
type Entry struct {
	// Cluster is the ID of the cluster that wrote the entry. The first entry applied
	// gives the history its name.
	Cluster string
	// Index is its place in the Raft log, and Term the term of the leader that wrote it.
	Index, Term uint64
	// Time is the leader's wall clock, in Unix milliseconds.
	Time int64
	// Elapsed is the leader's monotonic time since its previous entry with commands, or
	// since it became leader.
	Elapsed time.Duration
	// Commands are applied in order. The state machine keeps no reference to them.
	Commands [][]byte
}
