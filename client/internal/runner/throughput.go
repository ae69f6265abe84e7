package runner

import "time"

// pace counts the jobs that a worker has got through lately. Counting, unlike a mean
// of their times, also notices when slow jobs have left only a few handlers free.
type pace struct {
	// current is the count in the paceWindow from since, and previous in the one before.
	since             time.Time
	current, previous int
}

func (p *pace) roll(now time.Time) {
	switch age := now.Sub(p.since); {
	case age >= 2*paceWindow:
		*p = pace{since: now}
	case age >= paceWindow:
		*p = pace{since: p.since.Add(paceWindow), previous: p.current}
	}
}

// add counts a job, unless it took so long that a receive is cheap beside it.
func (p *pace) add(began, ended time.Time) {
	if p.roll(ended); ended.Sub(began) < paceWindow {
		p.current++
	}
}

// ahead returns how many jobs the worker can expect to start well within maxHold.
func (p *pace) ahead(now time.Time) int {
	p.roll(now)
	return 2 * (p.current + p.previous)
}
