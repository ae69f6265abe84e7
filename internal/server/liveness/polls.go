package liveness

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/partitions"
)

// maxRepeats is more often than any client retries one poll. An instance that repeats a sequence
// number this often is taken not to number its polls.
const maxRepeats = consumers.SequenceWindow

// pollOrder identifies an instance's latest poll.
type pollOrder struct {
	// number is the table's number for that poll, and sequence the instance's.
	number, sequence uint64
	// inherited says that an earlier leader may have given records to a later poll. It can have
	// done so only within the window of inheritedSequence.
	inherited         bool
	inheritedSequence uint64
	// repeats counts the polls in a row that have repeated sequence.
	repeats int
	// unsettled says that a poll's command has an unknown outcome. The next poll is logged
	// too, so that it follows that command.
	unsettled bool
}

// Name is an instance as its requests name it.
type Name struct {
	api.ConsumerKey
	Instance string `json:"instance"`
}

// Lock waits until no other poll or leave of an instance is being admitted.
func (t *Table) Lock(ctx context.Context, name Name) (unlock func(), err error) {
	for {
		t.mu.Lock()
		held := t.admitting[name]
		if held == nil {
			break
		}
		t.mu.Unlock()
		select {
		case <-held:
		case <-ctx.Done():
			return nil, api.ErrUnavailable.Errorf("the request ended while an earlier one of the instance was being logged")
		}
	}
	defer t.mu.Unlock()
	done := make(chan struct{})
	t.admitting[name] = done
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.admitting, name)
		close(done)
	}, nil
}

// Admission is the table's verdict on a poll.
type Admission struct {
	// Number identifies the poll in this term. It is 0 if a later poll has overtaken it.
	Number uint64
	// MustLog says that the poll's renewal must be logged.
	MustLog bool
	// MayBeLate says that an earlier leader may have given records to a later poll.
	MayBeLate bool
}

// Poll admits a new poll, and renews its instance. A poll that repeats the latest sequence
// number is a retry, and is admitted. The caller holds the instance's lock.
func (t *Table) Poll(in *consumers.Instance, sequence uint64) Admission {
	t.lock()
	defer t.mu.Unlock()
	e := t.entry(in)
	p := &e.polls
	if sequence != 0 && sequence < p.latestSequence(in) {
		return Admission{}
	}
	t.serial++
	if p.repeats++; sequence != p.sequence {
		p.repeats = 0
	}
	numbered := sequence != 0 && p.repeats < maxRepeats
	p.inherited = p.inherited && numbered && consumers.InWindow(sequence, p.inheritedSequence)
	p.number, p.sequence = t.serial, sequence
	return t.renewPoll(e, in)
}

// Continue renews the instance of an open poll, if that is still its latest.
func (t *Table) Continue(in *consumers.Instance, number uint64) Admission {
	t.lock()
	defer t.mu.Unlock()
	if e := t.entry(in); e.polls.number == number {
		return t.renewPoll(e, in)
	}
	return Admission{}
}

func (t *Table) renewPoll(e *entry, in *consumers.Instance) Admission {
	silent, stalled := t.renew(e, in), e.progress.renew(t.now) || in.PollBy != 0
	return Admission{Number: e.polls.number, MustLog: silent || stalled || e.polls.unsettled, MayBeLate: e.polls.inherited}
}

// PollProposed notes whether the command of an instance's poll has a known outcome.
func (t *Table) PollProposed(id partitions.InstanceID, known bool) {
	t.lock()
	defer t.mu.Unlock()
	if e := t.entries[id]; e != nil {
		e.polls.unsettled = !known
	}
}

// Sequence returns the sequence number of an instance's latest poll, as far as it is known.
func (t *Table) Sequence(in *consumers.Instance) uint64 {
	t.lock()
	defer t.mu.Unlock()
	return t.entry(in).polls.latestSequence(in)
}

func (p *pollOrder) latestSequence(in *consumers.Instance) uint64 {
	if p.number == 0 {
		return in.Sequence
	}
	return p.sequence
}
