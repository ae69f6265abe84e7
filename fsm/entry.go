package fsm

import (
	"time"

	"github.com/logd/logd/internal/store"
)

// Entry is one committed entry of the replicated log, and the machine's only input.
type Entry = store.Entry

// MaxElapsed caps what one entry adds to the elapsed clock, so that a leader
// which was frozen does not expire every lease when it wakes.
const MaxElapsed = 500 * time.Millisecond
