package runner

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Unequal partition counts put several partitions of one topic in a lane, and coprime
// ones put all of them there. Such a lane is split: each lease gets pages of its own,
// which run in parallel. A page ends before a record whose key has an earlier record
// under another lease that is not yet committed.
//
// That makes short pages where a key's records follow each other closely, and with
// quick handlers the commits would cost more than the parallelism gains. Then, and
// after any error, the lane applies one page for all its leases, like any other.

// isWide reports whether leases, which come topic by topic, have two of one topic.
func isWide(leases []api.Lease) bool {
	for i := 1; i < len(leases); i++ {
		if leases[i].Topic == leases[i-1].Topic {
			return true
		}
	}
	return false
}

// width returns how many pages it may have in progress.
func (l *lane) width() int {
	if l.splits {
		return len(l.leases)
	}
	return 1
}

// applySplit applies pages of single leases for as long as that is worthwhile. It
// reports whether there were any, and whether the queue is still good.
func (l *lane) applySplit() (applied, sure bool) {
	if !l.splits || l.conflicts > 0 || l.failures > 0 || l.pageSize < l.in.PageSize {
		return false, true
	}
	ended := make(chan outcome)
	inProgress := map[string]bool{} // by token
	var failed []outcome
	for {
		var overdue <-chan time.Time
		if failed == nil {
			pages, cutShort := l.split(inProgress)
			if cutShort && !slices.ContainsFunc(pages, l.isWorthACommit) {
				pages, overdue = nil, time.After(maxMergeWait)
			}
			for _, p := range pages {
				applied, inProgress[p.Leases[0].Token] = true, true
				go func() { ended <- l.attempt(p) }()
			}
		}
		if len(inProgress) == 0 {
			break
		}
		select {
		case o := <-ended:
			delete(inProgress, o.page.Leases[0].Token)
			if l.note(o); o.err != nil {
				failed = append(failed, o)
			}
		case <-overdue:
			l.perRecord = commitTime // Not all of the handlers are quick.
		case <-l.stirred:
		}
	}
	sure = true
	for _, o := range failed {
		sure = l.handleError(o) && sure
	}
	return applied, sure
}

func (l *lane) isWorthACommit(p *Page) bool {
	return l.perRecord*time.Duration(len(p.Records)) >= commitTime
}

// split returns the page that each lease without one could begin now, and whether
// any of them ends at a record that waits for another lease.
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

	last := map[string]Partition{} // where each key's latest record so far is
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
