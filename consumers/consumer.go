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

	// Serial returns a number above all that it has returned before, for IDs,
	// epochs, revisions and generations. It is nil in a read.
	Serial func() uint64
	// Writes collects the rows that an operation writes beside the consumer's own.
	Writes store.Deferred
	// Work, if set, is what the entry has left for its commands' scans.
	Work *log.Budget
	// Erased counts the rows that the command's erasures have looked at.
	Erased int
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

	Paused bool `json:"paused,omitzero"`
	// PausedByRestore says that nobody asked for the pause.
	PausedByRestore bool     `json:"paused_by_restore,omitzero"`
	Rebuild         *Rebuild `json:"rebuild,omitzero"`
	// LastRebuild is that one's times, or else the last one's.
	LastRebuild RebuildTimes `json:"last_rebuild,omitzero"`
	Hold        Hold         `json:"hold,omitzero"`
	// Succession is set while an outgoing version serves readers, and Role is set in that one.
	Succession Succession `json:"succession,omitzero"`
	Role       Role       `json:"role,omitzero"`
	// Barrier rises with each pause and rebuild. Once every instance has come back
	// with nothing in hand, no page from before it is being worked on.
	Barrier uint64 `json:"barrier,omitzero"`
	// Lingering is set until the leases of superseded instances would have ended.
	// Until then they may still be at work on a page.
	Lingering store.Elapsed `json:"lingering,omitzero"`
	// Diverged is set while halted on a row from another history.
	Diverged *Divergence `json:"diverged,omitzero"`
	// Disowned lists other histories whose rows a reset has overruled.
	Disowned []string `json:"disowned,omitzero"`

	Undelivered Undelivered        `json:"undelivered,omitzero"`
	Missing     []api.MissingRange `json:"missing,omitzero"`
	LastError   string             `json:"last_error,omitzero"`
	DeadLetters int                `json:"dead_letters,omitzero"`
	// LastLetter is the serial of the latest dead letter.
	LastLetter uint64    `json:"last_letter,omitzero"`
	Erasing    []Erasure `json:"erasing,omitzero"`
	// WakeAt is when a queue's next retry is due, or the next step of an erasure.
	WakeAt store.Elapsed `json:"wake_at,omitzero"`
	// NewFirst has a queue's next receive take new records before retries.
	NewFirst bool `json:"new_first,omitzero"`
	// Touched is the time of the last [Consumer.Touch], and ReadySince the time since
	// which the queue has had a job to hand out.
	Touched    int64 `json:"touched,omitzero"`
	ReadySince int64 `json:"ready_since,omitzero"`

	// These three are replaced, and never changed in place.
	Handled    Handled          `json:"handled,omitzero"`
	PassedOver []api.PassedOver `json:"passed_over,omitzero"`
	Consulted  []Consulted      `json:"consulted,omitzero"`

	Former    []Definition `json:"former,omitzero"`
	Departed  []Departure  `json:"departed,omitzero"`
	Sightings []Sighting   `json:"sightings,omitzero"`

	// Slots and Group.Leases have an entry for each partition of each source.
	Slots []Slot           `json:"-"`
	Group partitions.Group `json:"-"`
	// Jobs is a queue's records that are out or next to go, by position. Retries sums up
	// those that wait, by topic and partition.
	Jobs    []Job       `json:"-"`
	Retries []RetryList `json:"-"`
}

// Undelivered is an api.Undelivered as it is stored, where format 1 has no Reset.
type Undelivered struct {
	Poison int64 `json:"poison"`
	Gap    int64 `json:"gap"`
	Reset  int64 `json:"reset,omitzero"`
}

// Source is a topic that a consumer reads.
type Source struct {
	Name string `json:"name"`
	// Topic and Partitions are 0 from when the topic is deleted until the consumer
	// has passed that gap and the name exists again.
	Topic      log.TopicID `json:"topic,omitzero"`
	Partitions int         `json:"partitions,omitzero"`
	// Mark is the high-water mark that a rebuild must reach.
	Mark api.Position `json:"mark,omitzero"`
	Loss *Loss        `json:"loss,omitzero"`
	// Awaits keeps a start that had not come when the topic went, for its successor.
	Awaits *api.Start `json:"awaits,omitzero"`
}

// Slot is a consumer's progress on one partition.
type Slot struct {
	Checkpoint api.Position `json:"checkpoint,omitzero"`
	// Unset marks a slot that has no checkpoint until it is reset.
	Unset            bool         `json:"unset,omitzero"`
	DeliveredThrough api.Position `json:"delivered_through,omitzero"`
	// PassedThrough is the last record that was counted as having no handler.
	PassedThrough api.Position `json:"passed_through,omitzero"`
	// Visible is the checkpoint of the tables that are in sight during a rebuild.
	Visible api.Position `json:"visible,omitzero"`
	// Frontier is the last record that a queue has looked at.
	Frontier api.Position `json:"frontier,omitzero"`

	// Awaits is a start by time that the partition has not reached. Once it has, Floor is
	// the position through which its records came before that.
	Awaits *api.Start   `json:"awaits,omitzero"`
	Floor  api.Position `json:"floor,omitzero"`

	// Revision names the last reset, and ResetTo is where it put the checkpoint.
	// Committed is where the checkpoint would be without the skips since the last
	// commit. [Consumer.Align] judges a row by these.
	Revision  uint64       `json:"revision"`
	ResetTo   api.Position `json:"reset_to,omitzero"`
	Committed api.Position `json:"committed,omitzero"`
	Earlier   Earlier      `json:"earlier,omitzero"`

	Gap     Gap     `json:"gap,omitzero"`
	Failure Failure `json:"failure,omitzero"`
	// Skips is the skipped records that the checkpoint has yet to pass. It steps
	// over each as soon as nothing before it is left.
	Skips positions `json:"skips,omitzero"`
	// Suspect is the last record that a lost instance may have had in hand. While
	// OnTrial, the records through it are handed out one at a time.
	Suspect api.Position `json:"suspect,omitzero"`
	OnTrial bool         `json:"on_trial,omitzero"`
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

// Ordered reports whether a queue has one record of a key out at a time.
func (c *Consumer) Ordered() bool { return isTrue(c.Settings.OrderedByKey) }

func (c *Consumer) singleOwner() bool { return c.Settings.Distribution == api.SingleOwner }

// Part is one slot, with what it belongs to.
type Part struct {
	*Slot
	Index     int
	Lease     *partitions.Lease
	Source    *Source
	Topic     *log.Topic
	Partition int
}

// Last returns the last position appended to the partition.
func (p Part) Last() api.Position { return p.Topic.Partitions[p.Partition].Last }

// Parts yields every slot.
func (c *Consumer) Parts(env *Env) iter.Seq[Part] {
	return func(yield func(Part) bool) {
		i := 0
		for s := range c.Sources {
			source := &c.Sources[s]
			t := env.Topic(source.Topic)
			for p := range source.Partitions {
				if !yield(Part{&c.Slots[i], i, &c.Group.Leases[i], source, t, p}) {
					return
				}
				i++
			}
		}
	}
}

func (c *Consumer) part(env *Env, index int) Part {
	p := index
	for s := 0; ; s++ {
		source := &c.Sources[s]
		if p < source.Partitions {
			return Part{&c.Slots[index], index, &c.Group.Leases[index], source, env.Topic(source.Topic), p}
		}
		p -= source.Partitions
	}
}

// SlotsOf returns the slots of a topic, by partition, or nil if it reads none such.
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

// Ranges returns the consumer's records within the window of each slot.
func (c *Consumer) Ranges(env *Env, window func(Part) log.Window) []log.Range {
	var ranges []log.Range
	for p := range c.Parts(env) {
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

// holdsNone reports whether the windows are known to hold no record that the
// consumer would be given. It says no if finding out takes too long.
func (c *Consumer) holdsNone(env *Env, window func(Part) log.Window) bool {
	budget := env.Budget()
	for rec, matched := range env.Scan(false, c.Ranges(env, window)...) {
		if matched || !budget.Spend(rec) {
			return false
		}
	}
	return true
}

// only narrows a window to one slot.
func only(index int, w log.Window) func(Part) log.Window {
	return func(p Part) log.Window {
		if p.Index != index {
			return log.Window{}
		}
		return w
	}
}

// Settle draws every consequence of a change: policies, skips and assignment.
func (c *Consumer) Settle(env *Env) {
	if c.Settings.OnGap == api.PolicySkip {
		c.passGaps(env)
	}
	c.bind(env)
	c.settleStarts(env)
	if c.IsQueue() {
		c.settleQueue(env)
		return
	}

	failing := false
	for p := range c.Parts(env) {
		c.settleFailure(env, p)
		c.settleReset(env, p)
		failing = failing || p.Failure.Position != 0
		p.DeliveredThrough = max(p.DeliveredThrough, p.Checkpoint)
		if p.Checkpoint >= p.Suspect {
			p.Suspect, p.OnTrial = 0, false
		}
		p.Gap.shrink(p.Checkpoint)
	}
	if !failing && !c.awaitsClear() {
		c.LastError = ""
	}

	c.Group.Balance(c.layout(env), env.Now.Add(c.Settings.HandoverTimeout), func() api.Epoch { return api.Epoch(env.Serial()) })
	c.chooseClearer()
}

// settleQueue puts each checkpoint just below the partition's oldest job.
func (c *Consumer) settleQueue(env *Env) {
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
		if c.WakeAt = c.nextRetry(env); len(c.Erasing) > 0 {
			c.WakeAt = max(env.Now, 1)
		}
		c.noteReady(env)
	}
}

// Deadline returns when [Consumer.Expire], or a queue's, next has work.
func (c *Consumer) Deadline() store.Elapsed {
	due := c.Group.Deadline().Sooner(c.Lingering).Sooner(c.Hold.Until).Sooner(c.WakeAt)
	for _, s := range c.Sightings {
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
