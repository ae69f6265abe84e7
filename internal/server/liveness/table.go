package liveness

import (
	"sync"
	"time"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/partitions"
)

// Table is safe for concurrent use. The instances passed to it may come from any state of its
// term, not only the latest.
type Table struct {
	// Term is the Raft term that the table belongs to.
	Term uint64

	mu      sync.Mutex
	entries map[partitions.InstanceID]*entry
	// now is the table's clock, which was last advanced at the time read.
	now  time.Duration
	read time.Time
	// serial numbers the polls, the keep-alives and the scans.
	serial uint64
	// lastID is the highest ID of an instance that a scan has seen.
	lastID partitions.InstanceID
	// admitting has a channel for each name whose lock is held, which unlocking closes.
	admitting map[Name]chan struct{}
}

// entry is what the leader knows about one instance.
type entry struct {
	// alive times the silence against lease_ttl, and progress against max_poll_interval.
	alive, progress timer
	polls           pollOrder
	// keepAlive is the number of the latest keep-alive. closed says that its connection has
	// closed, and that neither a renewal nor the deadline has followed yet.
	keepAlive uint64
	closed    bool
	// scanned is the number of the last scan that saw the instance.
	scanned uint64
}

// timer measures one kind of silence.
type timer struct {
	// count is the highest count of logged renewals that has been seen.
	count uint64
	heard time.Duration
	// inherited says that nothing has been heard in this term.
	inherited bool
	// overdue says that a deadline which follows count may be on its way to the log.
	overdue bool
}

// observe takes a higher count of logged renewals as a renewal.
func (t *timer) observe(count uint64, now time.Duration) {
	if count > t.count {
		*t = timer{count: count, heard: now}
	}
}

// renew reports whether the renewal must also be logged.
func (t *timer) renew(now time.Duration) (mustLog bool) {
	t.heard, t.inherited = now, false
	return t.overdue
}

// check returns the time that is left of limit, once two thirds of it have passed in silence.
// Clients renew after one third.
func (t *timer) check(now, limit time.Duration) (left time.Duration, overdue bool) {
	silent := now - t.heard
	if silent < limit/3*2 && (!t.inherited || silent < inheritedSilence) {
		return 0, false
	}
	t.overdue = true
	return max(limit-silent, limit/4), true
}

// New returns the table of a term that begins with these consumers.
func New(term uint64, cat *consumers.Catalog) *Table {
	t := &Table{Term: term, entries: map[partitions.InstanceID]*entry{}, read: time.Now(), admitting: map[Name]chan struct{}{}}
	for _, in := range cat.Members() {
		e := t.entry(in)
		e.alive.inherited, e.progress.inherited, e.polls.inherited = true, true, true
		e.polls.inheritedSequence = in.Sequence
	}
	return t
}

// lock locks the table, and advances its clock.
func (t *Table) lock() {
	t.mu.Lock()
	now := time.Now()
	t.now, t.read = t.now+min(now.Sub(t.read), maxClockStep), now
}

func (t *Table) entry(in *consumers.Instance) *entry {
	e := t.entries[in.ID]
	if e == nil {
		e = &entry{alive: timer{heard: t.now}, progress: timer{heard: t.now}}
		t.entries[in.ID] = e
	}
	e.alive.observe(in.Renewals, t.now)
	e.progress.observe(in.Progress, t.now)
	return e
}

// NewKeepAlive returns the number of a keep-alive, for [Table.Renew] and [Table.Closed].
func (t *Table) NewKeepAlive() uint64 {
	t.lock()
	defer t.mu.Unlock()
	t.serial++
	return t.serial
}

// Renew notes a keep-alive, or with 0 a heartbeat. It reports whether that must also be logged.
func (t *Table) Renew(in *consumers.Instance, keepAlive uint64) (mustLog bool) {
	t.lock()
	defer t.mu.Unlock()
	e := t.entry(in)
	e.keepAlive = max(e.keepAlive, keepAlive)
	return t.renew(e, in)
}

func (t *Table) renew(e *entry, in *consumers.Instance) (mustLog bool) {
	e.closed = false
	return e.alive.renew(t.now) || in.Expires != 0
}

// Closed notes that the connection of a keep-alive has closed. It reports whether that was the
// latest of any instance, in which case a scan is due.
func (t *Table) Closed(keepAlive uint64) (matters bool) {
	t.lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		if e.keepAlive == keepAlive {
			e.closed, matters = true, true
		}
	}
	return matters
}

// Scan returns the deadlines to log, and how soon to scan again, or 0 if there is no instance.
// Only one goroutine may scan, each time with a state that is no older than the last.
func (t *Table) Scan(cat *consumers.Catalog) (deadlines []command.Deadline, next time.Duration) {
	t.lock()
	defer t.mu.Unlock()
	t.serial++
	seen := 0
	next = maxScanInterval
	for c, in := range cat.Members() {
		e := t.entry(in)
		e.scanned, t.lastID, seen = t.serial, max(t.lastID, in.ID), seen+1
		next = min(next, max(min(in.TTL, c.Settings.MaxPollInterval)/10, minScanInterval))

		left, overdue := e.alive.check(t.now, in.TTL)
		overdue = overdue && in.Expires == 0
		if e.closed {
			left, overdue, e.alive.overdue = closeGrace, true, true
		}
		if overdue {
			deadlines = append(deadlines, command.Deadline{Member: c.MemberOf(in), Count: in.Renewals, Left: left})
		}
		if c.IsKafka() {
			continue // Its members time their own polls.
		}
		if left, overdue := e.progress.check(t.now, c.Settings.MaxPollInterval); overdue && in.PollBy == 0 {
			deadlines = append(deadlines, command.Deadline{Member: c.MemberOf(in), Progress: true, Count: in.Progress, Left: left})
		}
	}
	if seen < len(t.entries) {
		for id, e := range t.entries {
			if e.scanned != t.serial && id <= t.lastID { // One with a higher ID has joined since cat.
				delete(t.entries, id)
			}
		}
	}
	if seen == 0 {
		return nil, 0
	}
	return deadlines, next
}

// Logged notes that a deadline has been set. Until then, [Table.Scan] repeats it.
func (t *Table) Logged(d command.Deadline) {
	t.lock()
	defer t.mu.Unlock()
	if e := t.entries[partitions.InstanceID(d.Instance)]; e != nil && !d.Progress && d.Left <= closeGrace {
		e.closed = false
	}
}
