package consumers

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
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

	// sum is the checksum of the history summed.
	sum    uint64
	summed string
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
	ID       ID                   `json:"id"`
	Key      api.ConsumerKey      `json:"key"`
	Settings api.ConsumerSettings `json:"settings"`
	// Generation changes with each rebuild.
	Generation uint64 `json:"generation"`
	// Sources has an entry for each of Settings.Topics.
	Sources []Source `json:"sources"`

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
	// Queue is empty unless the consumer is a queue.
	jobs.Queue
	// Kafka is empty unless the consumer is a Kafka group.
	Kafka   KafkaGroup `json:"kafka,omitzero"`
	Erasing []Erasure  `json:"erasing,omitzero"`
	// WakeAt is when a queue's next retry is due, or the next step of an erasure.
	WakeAt store.Elapsed `json:"wake_at,omitzero"`
	// NewFirst makes a queue's next receive take new records before retries.
	NewFirst bool `json:"new_first,omitzero"`
	// LastActivity is the time of the last [Consumer.NoteActivity]. ReadySince is the time since
	// which the queue has had a job to deliver. Both are Unix milliseconds.
	LastActivity int64 `json:"touched,omitzero"`
	ReadySince   int64 `json:"ready_since,omitzero"`

	// Clones share the next six fields' lists, so replace those instead of changing them in place.
	Handled    Handled          `json:"handled,omitzero"`
	PassedOver []api.PassedOver `json:"passed_over,omitzero"`
	Lookups    []Lookup         `json:"consulted,omitzero"`

	FormerVersions []Definition `json:"former,omitzero"`
	Departed       []Departure  `json:"departed,omitzero"`
	NonMembers     []NonMember  `json:"sightings,omitzero"`

	// Slots and Leases have an entry for each partition of each source. Instances is in
	// the order in which they joined. These lists are stored in rows of their own.
	Slots     []Slot             `json:"-"`
	Leases    []partitions.Lease `json:"-"`
	Instances []Instance         `json:"-"`

	// plainSlots says that every slot is known to be [Slot.plain], which saves each page and each
	// commit several passes over them. The catalog sets it, and [Consumer.Clone] clears it.
	plainSlots bool
}

// Undelivered is the stored form of api.Undelivered. Reset is omitted when zero, because format
// 1 does not have it.
type Undelivered struct {
	Poison int64 `json:"poison"`
	Gap    int64 `json:"gap"`
	Reset  int64 `json:"reset,omitzero"`
}

// Clone returns a copy that can be changed.
func (c *Consumer) Clone() *Consumer {
	d := *c
	d.plainSlots = false
	d.Sources, d.Slots = slices.Clone(c.Sources), slices.Clone(c.Slots)
	d.Leases, d.Instances = slices.Clone(c.Leases), slices.Clone(c.Instances)
	d.Retries = slices.Clone(c.Retries)
	if c.Rebuild != nil {
		d.Rebuild = new(*c.Rebuild)
	}
	return &d
}

func (c *Consumer) singleOwner() bool { return c.Settings.Distribution == api.SingleOwner }

// Reconcile must follow every change. It applies the gap and poison policies, moves checkpoints
// past skipped records, and rebalances the leases.
func (c *Consumer) Reconcile(env *Env) {
	if c.IsKafka() {
		c.reconcileKafka(env)
		return
	}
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
		p.followCheckpoint()
	}
	if !failing && !c.awaitsClear() {
		c.LastError = ""
	}

	c.balance(env)
	c.chooseClearer()
}

// settled reports whether only a command can give [Consumer.Reconcile] work to do, and a
// commit only in the slots that it moves.
func (c *Consumer) settled() bool {
	if c.IsQueue() || c.Rebuild != nil || c.Role != "" || c.LastError != "" {
		return false
	}
	for _, s := range c.unusualSlots() {
		if s.Failure.Position != 0 || s.Gap.Records != 0 || s.PendingStart != nil || s.awaitsScan() {
			return false
		}
	}
	return true
}

// Expire does the work that is due: it drops silent instances, takes back overdue leases, and
// ends back-offs and holds.
func (c *Consumer) Expire(env *Env) {
	c.eraseSome(env)
	if c.OldLeasesUntil.Due(env.Now) {
		c.OldLeasesUntil = 0
	}
	c.forgetNonMembers(func(s NonMember) bool { return s.Until.Due(env.Now) })
	if c.Hold.Until.Due(env.Now) {
		c.Hold = Hold{}
	}
	if c.Rollout.ShortUntil.Due(env.Now) {
		c.Rollout.ShortUntil = 0
	}
	for i := range c.Instances {
		if in := &c.Instances[i]; in.turnDeadline().Due(env.Now) {
			in.Turn.Until = 0
		}
	}
	for _, in := range slices.Clone(c.Instances) {
		if in.Deadline().Due(env.Now) {
			c.dropLostInstance(env, in)
		}
	}
	for p := range c.SlotRefs(env) {
		if p.Lease.RevokeBy.Due(env.Now) {
			p.Lease.Release()
		}
		if p.Failure.RetryAt.Due(env.Now) {
			p.Failure.RetryAt = 0
		}
	}
}

// Deadline returns when [Consumer.Expire] or queue.Expire next has work to do.
func (c *Consumer) Deadline() store.Elapsed {
	due := c.OldLeasesUntil.Sooner(c.Hold.Until).Sooner(c.WakeAt).Sooner(c.Rollout.ShortUntil).Sooner(c.Kafka.Until)
	for i := range c.Instances {
		due = due.Sooner(c.Instances[i].Deadline()).Sooner(c.Instances[i].turnDeadline())
	}
	for _, s := range c.NonMembers {
		due = due.Sooner(s.Until)
	}
	for _, s := range c.unusualSlots() {
		due = due.Sooner(s.Failure.RetryAt)
	}
	for i := range c.Leases {
		due = due.Sooner(c.Leases[i].RevokeBy)
	}
	return due.Sooner(c.Jobs.Totals().Due)
}
