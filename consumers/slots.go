package consumers

import (
	"iter"
	"strconv"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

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

	// Kafka is a Kafka group's committed offset, or nil. Clones share it.
	Kafka *kafkagroups.Offset `json:"kafka,omitzero"`
}

// reset moves the checkpoint, and clears the slot's gap, failure and skips.
func (s *Slot) reset(to api.Position, revision uint64) {
	*s = Slot{
		Checkpoint: to, Frontier: to, Committed: to, ResetTo: to, Revision: revision,
		DeliveredThrough: s.DeliveredThrough, Visible: s.Visible,
	}
}

// followCheckpoint updates what depends on the checkpoint alone.
func (s *Slot) followCheckpoint() {
	s.DeliveredThrough = max(s.DeliveredThrough, s.Checkpoint)
	if s.Checkpoint >= s.SuspectThrough {
		s.SuspectThrough, s.Isolating = 0, false
	}
	s.Gap.shrink(s.Checkpoint)
}

// awaitsScan reports whether the checkpoint will jump once a scan finds no record in its way.
func (s *Slot) awaitsScan() bool { return s.Skips != "" || s.pendingResetAt() != log.End }

// plain reports whether the slot only follows its checkpoint. A commit keeps it so.
func (s *Slot) plain() bool {
	return !s.Unset && s.Failure == Failure{} && s.Gap.Records == 0 && s.PendingStart == nil && !s.awaitsScan()
}

// unusualSlots yields the slots that are not plain, with their indexes.
func (c *Consumer) unusualSlots() iter.Seq2[int, *Slot] {
	return func(yield func(int, *Slot) bool) {
		for i := 0; i < len(c.Slots) && !c.plainSlots; i++ {
			if s := &c.Slots[i]; !s.plain() && !yield(i, s) {
				return
			}
		}
	}
}

// notePlainSlots sets plainSlots, in a consumer that will not be changed any more.
func (c *Consumer) notePlainSlots() {
	for range c.unusualSlots() {
		return
	}
	c.plainSlots = true
}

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
				if !yield(SlotRef{&c.Slots[i], i, &c.Leases[i], source, t, p}) {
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
			return SlotRef{&c.Slots[index], index, &c.Leases[index], source, env.Topic(source.Topic), p}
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
		if w.After >= w.Through { // This spares reading the slot.
			continue
		}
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

// slotHasNoRecords is hasNoRecords for the positions in (after, through] of one slot.
func (c *Consumer) slotHasNoRecords(env *Env, slot int, after, through api.Position) bool {
	return c.hasNoRecords(env, func(p SlotRef) log.Window {
		if p.Index != slot {
			return log.Window{}
		}
		return log.Window{After: after, Through: through}
	})
}

// positionList is a short sorted list of decimal positions, each followed by a space. It is a
// string so that a [Slot] stays comparable and safe to copy.
type positionList string

func listOf(p api.Position) positionList {
	return positionList(strconv.FormatUint(uint64(p), 10) + " ")
}

// first returns the lowest position and the rest, or 0 if there is none.
func (l positionList) first() (api.Position, positionList) {
	if l == "" {
		return 0, "" // Parsing it would allocate an error, for every slot of every page.
	}
	text, rest, _ := strings.Cut(string(l), " ")
	p, _ := strconv.ParseUint(text, 10, 64)
	return api.Position(p), positionList(rest)
}

func (l positionList) has(p api.Position) bool {
	return l != "" && strings.Contains(" "+string(l), " "+string(listOf(p)))
}

// dropThrough removes the positions up to p, and returns how many there were.
func (l *positionList) dropThrough(p api.Position) (n int) {
	for first, rest := l.first(); first != 0 && first <= p; first, rest = l.first() {
		*l, n = rest, n+1
	}
	return n
}
