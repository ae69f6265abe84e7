package testkit

import (
	"testing"
	"time"
)

// Patience bounds every wait, so that a test which hangs says what it waited for.
// It is far more than a loaded machine needs.
const Patience = 2 * time.Minute

// maxPollInterval bounds how late [Poll] notices a change.
const maxPollInterval = 20 * time.Millisecond

// Receive returns the next value from c.
func Receive[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(Patience):
		t.Fatal("gave up waiting on a channel")
	}
	return v
}

// Eventually returns once holds is true. It is for state that gives no signal, such
// as another process's. What completes the sentence "waiting until".
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !Poll(holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// Poll asks holds until it is true, and reports whether it was within [Patience].
func Poll(holds func() bool) bool {
	timeout := time.After(Patience)
	for interval := time.Millisecond; !holds(); interval = min(2*interval, maxPollInterval) {
		select {
		case <-time.After(interval):
		case <-timeout:
			return false
		}
	}
	return true
}
