package consumers

import (
	"iter"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// Env is the rest of the replicated state, as a consumer sees it.
type Env struct {
	*log.Reader
	*log.Timeline
	Now store.Elapsed

	// Serial returns a number higher than any it has returned before. It is the source of IDs,
	// epochs, revisions and generations, and is nil in a read.
	Serial func() uint64
	// Writes collects the rows that an operation writes, other than the consumer's own.
	Writes store.Deferred
	// Work, if set, is the scan budget that the commands of one Raft entry share.
	Work *log.Budget
	// ErasureWork counts the rows that the current command's erasures have read.
	ErasureWork int
}

// Budget returns the budget for a scan.
func (e *Env) Budget() *log.Budget {
	if e.Work == nil {
		return new(log.NewBudget())
	}
	return e.Work
}

// ID names a consumer. It is never reused, though keys are.
type ID uint64

// Consumer is one consumer's replicated state.
type Consumer struct {
	ID         ID                   `json:"id"`
	Key        api.ConsumerKey      `json:"key"`
	Settings   api.ConsumerSettings `json:"settings"`
	Generation uint64               `json:"generation"`
	// Sources has an entry for each of Settings.Topics.
	Sources []Source `json:"sources"`

	// Paused stops deliveries.
	Paused bool `json:"paused,omitzero"`
	// PausedByRestore says that a restore, and not an operator, caused the pause.
	PausedByRestore bool     `json:"paused_by_restore,omitzero"`
	Rebuild         *Rebuild `json:"rebuild,omitzero"`
	// LastRebuild holds the times of the current rebuild, or else of the last one.
	LastRebuild RebuildTimes `json:"last_rebuild,omitzero"`
	Hold        Hold         `json:"hold,omitzero"`
	// Rollout is set in a new version while the old one still serves readers. Role is set in
	// that old version.
	Rollout Rollout `json:"succession,omitzero"`
	Role    Role    `json:"role,omitzero"`
	// Barrier increases with each pause and rebuild. Once every instance has polled with no work
	// in flight, no page from before the barrier is still being processed.
	Barrier uint64 `json:"barrier,omitzero"`
	// OldLeasesUntil is when the leases of superseded instances would have expired. Until then
	// those instances may still be processing a page.
	OldLeasesUntil store.Elapsed `json:"lingering,omitzero"`
	// Diverged is set while the consumer is halted on a checkpoint row from another history.
	Diverged *Divergence `json:"diverged,omitzero"`
	// OverriddenHistories lists other histories whose checkpoint rows a reset has overridden.
	OverriddenHistories []string `json:"disowned,omitzero"`

	Undelivered Undelivered        `json:"undelivered,omitzero"`
	Missing     []api.MissingRange `json:"missing,omitzero"`
	LastError   string             `json:"last_error,omitzero"`
	DeadLetters int                `json:"dead_letters,omitzero"`
	// LastLetter is the serial number of the latest dead letter.
	LastLetter uint64    `json:"last_letter,omitzero"`
	Erasing    []Erasure `json:"erasing,omitzero"`
	// WakeAt is when a queue's next retry is due, or the next step of an erasure.
	WakeAt store.Elapsed `json:"wake_at,omitzero"`
	// NewFirst makes a queue's next receive take new records before retries.
	NewFirst bool `json:"new_first,omitzero"`
	// LastActivity is the time of the last [Consumer.NoteActivity]. ReadySince is the time since
	// which the queue has had a job to deliver. Both are Unix milliseconds.
	LastActivity int64 `json:"touched,omitzero"`
	ReadySince   int64 `json:"ready_since,omitzero"`

	// Clones share the lists from here on, so replace them instead of changing them in place.
	Handled    Handled          `json:"handled,omitzero"`
	PassedOver []api.PassedOver `json:"passed_over,omitzero"`
	Lookups    []Lookup         `json:"consulted,omitzero"`

	FormerVersions []Definition `json:"former,omitzero"`
	Departed       []Departure  `json:"departed,omitzero"`
	NonMembers     []NonMember  `json:"sightings,omitzero"`

	// Slots and Group.Leases have an entry for each partition of each source.
	Slots []Slot           `json:"-"`
	Group partitions.Group `json:"-"`
	// Jobs is a queue's records that are out or next to go, by position. Retries sums up
	// those that wait, by topic and partition.
	Jobs    []Job       `json:"-"`
	Retries []RetryList `json:"-"`
}

// Undelivered is the stored form of api.Undelivered. Reset is omitted when zero, because format
// 1 does not have it.
type Undelivered struct {
	Poison int64 `json:"poison"`
	Gap    int64 `json:"gap"`
	Reset  int64 `json:"reset,omitzero"`
}

// Source is a topic that a consumer reads.
type Source struct {
	Name string `json:"name"`
	// Topic and Partitions become 0 when the topic is deleted. They are set again once the
	// consumer has passed that gap and a topic has the name again.
	Topic      log.TopicID `json:"topic,omitzero"`
	Partitions int         `json:"partitions,omitzero"`
	// RebuildTarget is the high-water mark that a rebuild must reach.
	RebuildTarget api.Position `json:"mark,omitzero"`
	Loss          *TopicLoss   `json:"loss,omitzero"`
	// PendingStart is a start time that had not been reached when the topic was deleted. It
	// applies to the next topic of that name.
	PendingStart *api.Start `json:"awaits,omitzero"`
}

// Slot is a consumer's progress on one partition.
type Slot struct {
	Checkpoint api.Position `json:"checkpoint,omitzero"`
	// Unset marks a slot that has no checkpoint until it is reset.
	Unset bool `json:"unset,omitzero"`
	// DeliveredThrough is the highest checkpoint ever reached. Records up to it are replays.
	DeliveredThrough api.Position `json:"delivered_through,omitzero"`
	// PassedThrough is the position of the last record that was counted as having no handler.
	PassedThrough api.Position `json:"passed_through,omitzero"`
	// Visible is the checkpoint of the tables that readers see during a rebuild.
	Visible api.Position `json:"visible,omitzero"`
	// Frontier is the position of the last record that a queue has scanned.
	Frontier api.Position `json:"frontier,omitzero"`

	// PendingStart is a start time that the partition has not reached yet. Once it has,
	// StartFloor is the position through which records came before that time.
	PendingStart *api.Start   `json:"awaits,omitzero"`
	StartFloor   api.Position `json:"floor,omitzero"`

	// Revision identifies the last reset, and ResetTo is where it put the checkpoint. Committed
	// is where the checkpoint would be without the skips since the last commit. [Consumer.Align]
	// compares a projection's checkpoint row with these.
	Revision  uint64       `json:"revision"`
	ResetTo   api.Position `json:"reset_to,omitzero"`
	Committed api.Position `json:"committed,omitzero"`
	PreReset  PreReset     `json:"earlier,omitzero"`

	Gap     Gap     `json:"gap,omitzero"`
	Failure Failure `json:"failure,omitzero"`
	// Skips lists the skipped records after the checkpoint. The checkpoint moves past each as
	// soon as no record before it is left.
	Skips positionList `json:"skips,omitzero"`
	// SuspectThrough is the last position that a lost instance may have been processing. While
	// Isolating, the records through it are delivered one at a time.
	SuspectThrough api.Position `json:"suspect,omitzero"`
	Isolating      bool         `json:"on_trial,omitzero"`
}

// Clone returns a copy that can be changed.
func (c *Consumer) Clone() *Consumer {
	d := *c
	d.Sources, d.Slots, d.Jobs, d.Group = slices.Clone(c.Sources), slices.Clone(c.Slots), slices.Clone(c.Jobs), c.Group.Clone()
	d.Retries = slices.Clone(c.Retries)
	if c.Rebuild != nil {
		d.Rebuild = new(*c.Rebuild)
	}
	return &d
}

// IsQueue reports whether workers compete for the consumer's records.
func (c *Consumer) IsQueue() bool { return c.Key.Type == api.Queue }

// Ordered reports whether a queue allows only one record of each key in flight.
func (c *Consumer) Ordered() bool { return isTrue(c.Settings.OrderedByKey) }

func (c *Consumer) singleOwner() bool { return c.Settings.Distribution == api.SingleOwner }

// SlotRef is a slot together with its lease, source and topic.
type SlotRef struct {
	*Slot
	Index     int
	Lease     *partitions.Lease
	Source    *Source
	Topic     *log.Topic
	Partition int
}

// Last returns the last position appended to the partition.
func (p SlotRef) Last() api.Position { return p.Topic.Partitions[p.Partition].Last }

// SlotRefs yields every slot, in index order.
func (c *Consumer) SlotRefs(env *Env) iter.Seq[SlotRef] {
	return func(yield func(SlotRef) bool) {
		i := 0
		for s := range c.Sources {
			source := &c.Sources[s]
			t := env.Topic(source.Topic)
			for p := range source.Partitions {
				if !yield(SlotRef{&c.Slots[i], i, &c.Group.Leases[i], source, t, p}) {
					return
				}
				i++
			}
		}
	}
}

func (c *Consumer) slotRef(env *Env, index int) SlotRef {
	p := index
	for s := 0; ; s++ {
		source := &c.Sources[s]
		if p < source.Partitions {
			return SlotRef{&c.Slots[index], index, &c.Group.Leases[index], source, env.Topic(source.Topic), p}
		}
		p -= source.Partitions
	}
}

// SlotsOf returns a topic's slots, by partition, or nil if the consumer does not read it.
func (c *Consumer) SlotsOf(topic log.TopicID) []Slot {
	first := 0
	for _, s := range c.Sources {
		if s.Topic == topic {
			return c.Slots[first : first+s.Partitions]
		}
		first += s.Partitions
	}
	return nil
}

func (c *Consumer) slotOf(env *Env, rec *encoded.Record) *Slot {
	return &c.SlotsOf(env.Named(rec.Topic).ID)[rec.Partition]
}

// Ranges returns the ranges to scan for the consumer's records, given a window for each slot.
func (c *Consumer) Ranges(env *Env, window func(SlotRef) log.Window) []log.Range {
	var ranges []log.Range
	for p := range c.SlotRefs(env) {
		w := window(p)
		if w.After = p.pastStart(env, w.After); w.After >= min(w.Through, p.Last()) {
			continue
		}
		if len(ranges) == 0 || ranges[len(ranges)-1].Topic != p.Topic {
			ranges = append(ranges, log.Range{
				Topic: p.Topic, Through: log.End, Types: c.Settings.Types, Windows: make([]log.Window, p.Source.Partitions),
			})
		}
		ranges[len(ranges)-1].Windows[p.Partition] = w
	}
	return ranges
}

// hasNoRecords reports whether the windows are known to hold no record for the consumer. It
// returns false if the scan budget runs out first.
func (c *Consumer) hasNoRecords(env *Env, window func(SlotRef) log.Window) bool {
	budget := env.Budget()
	for rec, matched := range env.Scan(false, c.Ranges(env, window)...) {
		if matched || !budget.Spend(rec) {
			return false
		}
	}
	return true
}

// onlySlot returns a window function that selects w in one slot, and nothing in the others.
func onlySlot(index int, w log.Window) func(SlotRef) log.Window {
	return func(p SlotRef) log.Window {
		if p.Index != index {
			return log.Window{}
		}
		return w
	}
}

// Reconcile must follow every change. It applies the gap and poison policies, moves checkpoints
// past skipped records, and rebalances the leases.
func (c *Consumer) Reconcile(env *Env) {
	if c.Settings.OnGap == api.PolicySkip {
		c.passGaps(env)
	}
	c.attachRecreatedTopics(env)
	c.reconcileStarts(env)
	if c.IsQueue() {
		c.reconcileQueue(env)
		return
	}

	failing := false
	for p := range c.SlotRefs(env) {
		c.reconcileFailure(env, p)
		c.reconcileReset(env, p)
		failing = failing || p.Failure.Position != 0
		p.DeliveredThrough = max(p.DeliveredThrough, p.Checkpoint)
		if p.Checkpoint >= p.SuspectThrough {
			p.SuspectThrough, p.Isolating = 0, false
		}
		p.Gap.shrink(p.Checkpoint)
	}
	if !failing && !c.awaitsClear() {
		c.LastError = ""
	}

	c.Group.Balance(c.layout(env), env.Now.Add(c.Settings.HandoverTimeout), func() api.Epoch { return api.Epoch(env.Serial()) })
	c.chooseClearer()
}

// reconcileQueue puts each checkpoint just below the partition's oldest job.
func (c *Consumer) reconcileQueue(env *Env) {
	for i := range c.Slots {
		c.Slots[i].Checkpoint = c.Slots[i].Frontier
	}
	var topic log.TopicID
	var slots []Slot
	for i := range c.Jobs {
		if j := &c.Jobs[i]; !j.Redriven {
			if j.Topic != topic {
				topic, slots = j.Topic, c.SlotsOf(j.Topic)
			}
			slots[j.Partition].Checkpoint = min(slots[j.Partition].Checkpoint, j.Position-1)
		}
	}
	for _, l := range c.Retries {
		if slots := c.SlotsOf(l.Topic); slots != nil && !l.Redriven {
			slots[l.Partition].Checkpoint = min(slots[l.Partition].Checkpoint, l.First-1)
		}
	}
	if c.LastError != "" && !slices.ContainsFunc(c.Jobs, func(j Job) bool { return j.Attempts > 0 }) && c.DeadLetters+len(c.Retries) == 0 {
		c.LastError = ""
	}
	if env.Uses(2) {
		if c.WakeAt = c.NextRetry(env); len(c.Erasing) > 0 {
			c.WakeAt = max(env.Now, 1)
		}
		c.noteReady(env)
	}
}

// Deadline returns when [Consumer.Expire] or queue.Expire next has work to do.
func (c *Consumer) Deadline() store.Elapsed {
	due := c.Group.Deadline().Sooner(c.OldLeasesUntil).Sooner(c.Hold.Until).Sooner(c.WakeAt)
	for _, s := range c.NonMembers {
		due = due.Sooner(s.Until)
	}
	for i := range c.Slots {
		due = due.Sooner(c.Slots[i].Failure.RetryAt)
	}
	for i := range c.Jobs {
		due = due.Sooner(c.Jobs[i].Due)
	}
	return due
}
