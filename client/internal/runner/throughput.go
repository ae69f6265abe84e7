package runner

import "time"

// throughput counts the jobs that a worker has finished recently. Unlike an average of their
// durations, a count also drops when slow jobs leave only a few handlers free.
type throughput struct {
	// current counts the window that began at since, and previous the window before it.
	since             time.Time
	current, previous int
}

func (t *throughput) advance(now time.Time) {
	switch age := now.Sub(t.since); {
	case age >= 2*throughputWindow:
		*t = throughput{since: now}
	case age >= throughputWindow:
		*t = throughput{since: t.since.Add(throughputWindow), previous: t.current}
	}
}

// add counts a job, unless it was so slow that receiving it in advance would save little.
func (t *throughput) add(began, ended time.Time) {
	if t.advance(ended); ended.Sub(began) < throughputWindow {
		t.current++
	}
}

// prefetch returns how many jobs the worker can expect to start well within maxJobWait.
func (t *throughput) prefetch(now time.Time) int {
	t.advance(now)
	return 2 * (t.current + t.previous)
}
