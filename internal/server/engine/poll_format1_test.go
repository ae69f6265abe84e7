package engine

import (
	"testing"
	"time"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/store"
)

func TestAnOpenPollRenewsOnlyWhatHeartbeatsDoNot(t *testing.T) {
	const s, ttl = time.Second, 6 * time.Second
	// The poll last renewed at 0.
	for name, test := range map[string]struct{ maxInterval, beat, now, want time.Duration }{
		"no heartbeat":              {maxInterval: 60 * s, now: s, want: s},
		"a short max_poll_interval": {maxInterval: 3 * s, want: s},
		"heartbeats":                {maxInterval: 60 * s, beat: 10 * s, now: 11 * s, want: 2 * s},
		"an overdue heartbeat":      {maxInterval: 60 * s, beat: 10 * s, now: 13 * s, want: 0},
		"heartbeats are no polls":   {maxInterval: 60 * s, beat: 20 * s, now: 20 * s, want: 0},
	} {
		in := &consumers.Instance{TTL: ttl, Expires: store.Elapsed(test.beat + ttl), PollBy: store.Elapsed(test.maxInterval)}
		if got := renewIn(in, test.maxInterval, store.Elapsed(test.now), test.now); got != test.want {
			t.Errorf("%s: it renews in %v, want %v", name, got, test.want)
		}
	}
}
