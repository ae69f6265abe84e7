package fsm

import "time"

// Entry is one committed entry of the replicated log. It carries everything
// that the state machine may know about the outside world.
type Entry struct {
	// Cluster is the ID of the cluster that wrote the entry. The first one
	// applied names the history.
	Cluster string
	// Time is the leader's wall clock, in Unix milliseconds.
	Time int64
	// Elapsed is the leader's monotonic time since its previous entry that held
	// commands, or since it took office.
	Elapsed time.Duration
	// Commands are applied in order. The state machine keeps no reference to
	// them.
	Commands [][]byte
}

// MaxElapsed caps what one entry adds to the elapsed clock, so that a leader
// which was frozen does not expire every lease when it wakes.
const MaxElapsed = 500 * time.Millisecond
