package replica

import "github.com/logd/logd/internal/store"

// Machine is the state machine that a Replica drives. Load and Apply are called one
// at a time. An error from either stops the node.
type Machine interface {
	// Load builds the machine from db: before the first Apply, and after each
	// snapshot install. The machine retains db, and releases the previous store
	// once its last reader is done.
	Load(db *store.DB) error
	// Apply commits the entries' effects and applied in one unsynced batch, and makes them
	// visible to readers. results[i][j] is the result of entries[i].Commands[j], and must
	// not share its memory. entries may be empty, but every entry has a command.
	Apply(entries []store.Entry, applied store.Applied) (results [][][]byte, err error)
	// EndsBatch reports whether Apply must be called with these entries before any more
	// are added. Otherwise each node groups entries as it likes.
	EndsBatch(entries []store.Entry) bool
	// Expansion returns how many bytes a command gains when Apply decompresses it. The limits
	// on an entry and on a batch count these too. Any goroutine may call it.
	Expansion(command []byte) int
	// Steps returns a number that changes while an Apply makes progress.
	Steps() uint64
	// Close releases the store, once its last reader is done. It is called once, last.
	Close()
}
