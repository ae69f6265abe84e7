package runner

import (
	"testing"
	"time"
)

func TestOnlyRecentQuickJobsMakeAWorkerPrefetch(t *testing.T) {
	var rate throughput
	start := time.Unix(1000, 0)
	for range 5 {
		rate.add(start, start.Add(time.Millisecond))
	}
	rate.add(start.Add(-time.Second), start.Add(time.Millisecond))
	for windows, want := range []int{10, 10, 0} {
		if got := rate.prefetch(start.Add(time.Millisecond + time.Duration(windows)*throughputWindow)); got != want {
			t.Errorf("after %d windows it prefetches %d, want %d", windows, got, want)
		}
	}
}
