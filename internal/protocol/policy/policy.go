// Package policy defines what happens when a consumer's handler fails: the default
// settings, how attempts are counted, how long a retry waits, and how an operator ends
// a halt. The state machine and the client's in-memory views both use it.
//
// The state machine's stored state and results depend on these functions, so a change
// to any of them changes how old commands replay.
package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/logd/logd/api"
)

// WithDefaults fills in the failure settings that s leaves zero.
func WithDefaults(t api.ConsumerType, s api.ConsumerSettings) api.ConsumerSettings {
	s.MaxAttempts = cmp.Or(s.MaxAttempts, 5)
	s.Backoff.Initial = cmp.Or(s.Backoff.Initial, time.Second)
	s.Backoff.Max = cmp.Or(s.Backoff.Max, time.Minute)
	s.OnGap = cmp.Or(s.OnGap, api.PolicyHalt)
	if t != api.Queue { // A queue makes a dead letter instead.
		s.OnPoison = cmp.Or(s.OnPoison, api.PolicyHalt)
	}
	return s
}

// Backoff returns the delay after a number of failed attempts. It is b.Initial after the
// first, and doubles up to b.Max. It is never less than b.Initial.
func Backoff(b api.Backoff, attempts int) time.Duration {
	delay := b.Initial
	for ; attempts > 1 && delay < b.Max; attempts-- {
		delay *= 2
	}
	return max(min(delay, b.Max), b.Initial)
}

// Failures counts the failed attempts at one record. The JSON names are stored.
type Failures struct {
	// Attempts is the number of the last failed attempt.
	Attempts int `json:"attempts,omitzero"`
	// Strikes counts the failures that were not transient.
	Strikes int `json:"strikes,omitzero"`
	// Error is the text of the last failure.
	Error string `json:"error,omitzero"`
}

// Add counts a failed attempt, and reports whether it makes the record poison. An attempt
// number of 0 means the next one. A transient failure never makes a record poison.
func (f *Failures) Add(attempt int, text string, transient bool, maxAttempts int) (poison bool) {
	f.Attempts, f.Error = max(attempt, f.Attempts+1), text
	if transient {
		return false
	}
	f.Strikes++
	return f.Strikes >= maxAttempts
}

var remedies = map[api.HaltReason]string{
	api.HaltPoison:       "resume tries the record again, and resume-past-poison skips it",
	api.HaltGap:          "use resume-past-gap, reset or rebuild",
	api.HaltDiverged:     "use reset or rebuild",
	api.HaltNoCheckpoint: "use reset",
	api.HaltDeadLetters:  "redrive or purge its dead letters, or raise max_dead_letters",
}

// WrongState returns the error for an operation that a consumer's state does not allow.
// It starts with problem, and says how to leave that state. Halt may be nil.
func WrongState(problem string, key api.ConsumerKey, state api.State, halt *api.Halt) *api.Error {
	err := api.ErrWrongState.Errorf("%s: %s is %s", problem, key, state)
	if state == api.Paused {
		err.Detail += " (resume ends that)"
	}
	if halt != nil {
		err.Detail += fmt.Sprintf(", with reason %s; %s", halt.Reason, remedies[halt.Reason])
		err.Topic, err.Position = halt.Topic, halt.Position
	}
	err.State = state
	return err
}
