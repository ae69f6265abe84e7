package engine

import (
	"sync"
	"time"

	"github.com/logd/logd/fsm/command"
)

// openPolls holds the latest open poll of each instance that polls this node. The node renews
// them together, so that an idle poll is never woken.
type openPolls struct {
	// sooner is signalled when a poll is due before next.
	sooner chan struct{}

	mu       sync.Mutex
	byMember map[command.Member]*heldPoll
	// next is when runPollRenewals wakes, or zero if it waits for a poll.
	next time.Time
}

type heldPoll struct {
	poll     *openPoll
	ticket   pollTicket
	interval time.Duration
	due      time.Time
}

// add holds a poll until remove is called. Of two polls of one instance, it ends the earlier.
func (o *openPolls) add(p *openPoll, ticket pollTicket, renewed time.Time, interval time.Duration) (remove func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	held := &heldPoll{p, ticket, interval, renewed.Add(interval)}
	latest, earlier := held, o.byMember[ticket.Member]
	if earlier != nil {
		if t := earlier.ticket; t.Term > ticket.Term || t.Term == ticket.Term && t.Number > ticket.Number {
			latest, earlier = earlier, latest
		}
		earlier.poll.overtaken.Store(true)
		notify(earlier.poll.wake)
	}
	o.byMember[ticket.Member] = latest
	if o.next.IsZero() || held.due.Before(o.next) {
		o.next = held.due
		notify(o.sooner)
	}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.byMember[ticket.Member] == held {
			delete(o.byMember, ticket.Member)
		}
	}
}

// takeDue returns the polls to renew now, and how long to wait afterwards. Once one is due, it
// also takes those that are halfway there, so that polls come to share their renewals.
func (o *openPolls) takeDue() (due []*heldPoll, wait time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	if now.Before(o.next) {
		return nil, o.next.Sub(now)
	}
	o.next = time.Time{}
	for _, held := range o.byMember {
		if held.due.Sub(now) <= held.interval/2 {
			due, held.due = append(due, held), now.Add(held.interval)
		}
		if o.next.IsZero() || held.due.Before(o.next) {
			o.next = held.due
		}
	}
	if o.next.IsZero() {
		return nil, time.Hour
	}
	return due, o.next.Sub(now)
}

// runPollRenewals keeps the instances of this node's open polls alive.
func (e *Engine) runPollRenewals() {
	for {
		due, wait := e.polls.takeDue()
		if len(due) > 0 {
			e.renewPolls(due)
			wait = 0
		}
		if !e.sleep(wait, e.polls.sooner) {
			return
		}
	}
}

// renewPolls wakes the polls that it could not renew, to try for themselves.
func (e *Engine) renewPolls(due []*heldPoll) {
	tickets := make([]pollTicket, len(due))
	for i, held := range due {
		tickets[i] = held.ticket
	}
	wake := func(held *heldPoll) {
		held.poll.needsRenewal.Store(true)
		notify(held.poll.wake)
	}
	refused, err := continuePolls.ask(e.running, e, &tickets)
	if err != nil {
		for _, held := range due {
			wake(held)
		}
		return
	}
	for _, i := range *refused {
		wake(due[i])
	}
}
