package api

import "time"

// Start is a place in the log at which reading begins. The zero Start means the
// default.
type Start struct {
	Kind     StartKind
	Position Position  // for StartAfter and StartFrom
	Time     time.Time // for StartSince
	By       Clock     // for StartSince; default ByTime
}

// StartKind is the way in which a [Start] names its place.
type StartKind string

// The kinds of [Start].
const (
	StartEarliest StartKind = "earliest"
	StartLatest   StartKind = "latest"
	StartAfter    StartKind = "after"
	StartFrom     StartKind = "from"
	StartSince    StartKind = "since"
	// StartNone halts a new consumer until it is reset.
	StartNone StartKind = "none"
)

// Earliest starts at the oldest record held.
func Earliest() Start { return Start{Kind: StartEarliest} }

// Latest starts after the head.
func Latest() Start { return Start{Kind: StartLatest} }

// After starts with the first record beyond p.
func After(p Position) Start { return Start{Kind: StartAfter, Position: p} }

// From starts with the record at p, or the next one.
func From(p Position) Start { return Start{Kind: StartFrom, Position: p} }

// Since starts with the first record whose time is at or after t.
func Since(t time.Time) Start { return Start{Kind: StartSince, Time: t} }
