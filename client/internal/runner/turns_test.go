package runner

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestLanesWaitForEachOtherOnlyAfterAConflictAndOnlyForATurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := newTurns()
		wantWait := func(want time.Duration) {
			t.Helper()
			began := time.Now()
			defer turns.take(t.Context(), 0)()
			if waited := time.Since(began); waited != want {
				t.Fatalf("waited %v, want %v", waited, want)
			}
		}
		defer turns.take(t.Context(), 0)()
		wantWait(0)

		release := turns.take(t.Context(), 3)
		wantWait(8 * firstTurn)
		release()
		wantWait(0)
	})
}
