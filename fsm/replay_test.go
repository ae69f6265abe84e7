package fsm_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/testkit"
)

// replay applies a leader's log to another replica, which groups the entries,
// writes its indexes, flushes, crashes and installs snapshots in its own way. It
// must give the same results, and end with the same hash.
func replay(t *testing.T, l *leader, seed uint64, forks map[int]string) *replica {
	t.Helper()
	rng := rand.New(rand.NewPCG(seed, 2))
	r := newReplica(t, []int{1, 7, 100, 0}[rng.IntN(4)])
	compact := encode(t, fsm.Compact, &command.Compact{}, command.RequestID{})[0]
	for at := 0; at < len(l.entries); at = r.index() {
		end := min(at+1+rng.IntN(1<<rng.IntN(7)), len(l.entries))
		for index := range forks {
			if at < index {
				end = min(end, index)
			}
		}
		for i, results := range r.apply(l.entries[at:end]...) {
			// Replicas may differ in whether a sweep of the indexes is still due.
			if l.entries[at+i].Commands[0][0] != compact && !slices.EqualFunc(results, l.results[at+i], bytes.Equal) {
				t.Fatalf("replica %d answers entry %d with %q, and the leader with %q", seed, at+i+1, results, l.results[at+i])
			}
		}
		if history, ok := forks[end]; ok {
			r.fork(history)
		}
		switch rng.IntN(40) {
		case 0, 1:
			testkit.Check(t, r.db.Flush())
		case 2:
			r.restart()
		case 3:
			r.crash()
		case 4:
			r.install()
		}
	}
	if got, want := r.hash(), l.hash(); got != want {
		t.Fatalf("replica %d has hash %s, and the leader %s", seed, got, want)
	}
	return r
}
