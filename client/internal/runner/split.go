package runner

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Topics with unequal partition counts put several partitions of one topic in a lane, and
// coprime counts put all of them there. Such a lane is split: each lease gets pages of its
// own, which run in parallel. To keep each key in order, a page ends before a record whose
// key has an earlier, uncommitted record under another lease.
//
// If a key's records follow each other closely those pages are short, and with quick
// handlers their commits cost more than the parallelism gains. In that case, and after any
// error, the lane applies one page for all its leases, as other lanes do.

// hasTwoOfOneTopic expects the leases to be grouped by topic.
func hasTwoOfOneTopic(leases []api.Lease) bool {
	for i := 1; i < len(leases); i++ {
		if leases[i].Topic == leases[i-1].Topic {
			return true
		}
	}
	return false
}

// maxPages returns how many pages the lane may have in progress.
func (l *lane) maxPages() int {
	if l.canSplit {
		return len(l.leases)
	}
	return 1
}

// applySplit applies pages of single leases for as long as that is worthwhile. It
// reports whether there were any, and whether the queue is still valid.
func (l *lane) applySplit() (applied, queueValid bool) {
	if !l.canSplit || l.conflicts > 0 || l.failures > 0 || l.pageSize < l.in.PageSize {
		return false, true
	}
	ended := make(chan pageResult)
	inProgress := map[string]bool{} // by token
	var failed []pageResult
	for {
		var overdue <-chan time.Time
		if failed == nil {
			pages, cutShort := l.split(inProgress)
			if cutShort && !slices.ContainsFunc(pages, l.isWorthACommit) {
				pages, overdue = nil, time.After(maxMergeWait)
			}
			for _, p := range pages {
				applied, inProgress[p.Leases[0].Token] = true, true
				go func() { ended <- l.apply(p) }()
			}
		}
		if len(inProgress) == 0 {
			break
		}
		select {
		case result := <-ended:
			delete(inProgress, result.page.Leases[0].Token)
			if l.noteResult(result); result.err != nil {
				failed = append(failed, result)
			}
		case <-overdue:
			l.timePerRecord = commitTime // A running page is slow, so parallel pages are worthwhile.
		case <-l.wake:
		}
	}
	queueValid = true
	for _, result := range failed {
		queueValid = l.handleError(result) && queueValid
	}
	return applied, queueValid
}

func (l *lane) isWorthACommit(p *Page) bool {
	return l.timePerRecord*time.Duration(len(p.Records)) >= commitTime
}

// split returns the next page of each lease that has none in progress. It also reports whether
// any of them ends early, at a record that must wait for another lease.
func (l *lane) split(inProgress map[string]bool) (pages []*Page, cutShort bool) {
	l.in.mu.Lock()
	defer l.in.mu.Unlock()
	if l.stopping.Load() {
		return nil, false
	}
	open := map[Partition]*Page{} // the pages that can take more records
	for _, lease := range l.leases {
		if lease.To > lease.From && !inProgress[lease.Token] {
			p := l.newPage(nil, []api.Lease{lease})
			open[Partition{lease.Topic, lease.Partition}], pages = p, append(pages, p)
		}
	}

	last := map[string]Partition{} // the partition of each key's latest record so far
	var f encoded.Fields
	for i := 0; i < len(l.queue) && len(open) > 0; i++ {
		r := &l.queue[i]
		at, waits := Partition{r.Topic, r.Partition}, false
		if r.Body.Parse(&f) && len(f.Key) > 0 {
			before, seen := last[string(f.Key)]
			if waits = seen && before != at; waits || !seen {
				last[string(f.Key)] = at
			}
		}
		switch p := open[at]; {
		case p == nil:
		case waits || len(p.Records) == l.pageSize:
			p.Leases[0].To, cutShort = p.Leases[0].From, cutShort || waits
			if n := len(p.Records); n > 0 {
				p.Leases[0].To = p.Records[n-1].Position
			}
			delete(open, at)
		default:
			p.Records = append(p.Records, *r)
		}
	}

	pages = slices.DeleteFunc(pages, func(p *Page) bool { return p.Leases[0].To == p.Leases[0].From })
	return pages, cutShort
}
