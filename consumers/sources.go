package consumers

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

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
	PendingStart *api.Start  `json:"awaits,omitzero"`
	Kafka        KafkaSource `json:"kafka,omitzero"`
}

// setTopics gives the consumer a source for each topic in its settings. Topics that it did not
// read before begin at start.
func (c *Consumer) setTopics(env *Env, start api.Start) *api.Error {
	if len(c.Settings.Topics) == 0 {
		return errNoTopics()
	}
	var sources []Source
	var slots []Slot
	for _, name := range c.Settings.Topics {
		if slices.Contains(c.Settings.Tables, name) {
			return validate.Invalid("tables", "%q is also one of the topics; a projection cannot read its own table as events", name)
		}
		if i := slices.IndexFunc(c.Sources, func(s Source) bool { return s.Name == name }); i >= 0 {
			sources, slots = append(sources, c.Sources[i]), append(slots, c.SlotsOf(c.Sources[i].Topic)...)
			continue
		}
		if name == TimersTopic(c.Key) && env.Named(name) == nil {
			sources = append(sources, Source{Name: name}) // Package fsm creates it.
			continue
		}
		t, err := env.Find(name)
		if err != nil {
			return err
		}
		if start.Kind == "" && t.Records > 0 && (c.Key.Type == api.Route || c.Key.Type == api.Saga || c.IsQueue()) {
			return validate.Invalid("start", `topic %q holds %d records already; say "earliest" to have this %s handle them all, or "latest" to leave them`, name, t.Records, c.Key.Type)
		}
		fresh, err := newSlots(env, t, "start", start)
		if err != nil {
			return err
		}
		c.restoreEmitMarks(env, t.ID, fresh)
		sources, slots = append(sources, Source{Name: name, Topic: t.ID, Partitions: len(fresh)}), append(slots, fresh...)
	}
	if len(slots) > validate.MaxConsumerPartitions {
		return validate.TooLarge("topics", len(slots), validate.MaxConsumerPartitions, "partitions for one consumer")
	}
	c.saveEmitMarks(env, c.Settings.Topics)
	c.setSources(sources, slots)
	return nil
}

// setSources drops every lease, because a lease token names its slot by index.
func (c *Consumer) setSources(sources []Source, slots []Slot) {
	c.Sources, c.Slots, c.Leases = sources, slots, make([]partitions.Lease, len(slots))
	c.Kafka.changed = c.IsKafka()
	c.Jobs = c.Jobs.WithoutFunc(func(j jobs.Job) bool { return !j.Redriven && c.SlotsOf(j.Topic) == nil })
}

// setSlots replaces the slots of one source.
func (c *Consumer) setSlots(source int, topic log.TopicID, slots []Slot) {
	first := 0
	for _, s := range c.Sources[:source] {
		first += s.Partitions
	}
	all := slices.Concat(c.Slots[:first], slots, c.Slots[first+c.Sources[source].Partitions:])
	c.Sources[source].Topic, c.Sources[source].Partitions = topic, len(slots)
	c.setSources(c.Sources, all)
}

// attachRecreatedTopics starts reading the topics that exist again after a deletion, once the
// consumer has passed the gap that the deletion left.
func (c *Consumer) attachRecreatedTopics(env *Env) {
	for i, s := range c.Sources {
		if s.Topic != 0 || s.Loss != nil {
			continue
		}
		if t := env.Named(s.Name); t != nil {
			slots, _ := newSlots(env, t, "", api.Earliest())
			for p := range slots {
				slots[p].PendingStart = s.PendingStart
			}
			c.restoreEmitMarks(env, t.ID, slots) // Another version may already have read it.
			c.setSlots(i, t.ID, slots)
			c.Sources[i].PendingStart = nil
			for p := range slots {
				c.recordTrimmed(env, t, p)
			}
			if c.Rebuild != nil {
				c.Sources[i].RebuildTarget = t.HighWaterMark
			}
		}
	}
}

func newSlots(env *Env, t *log.Topic, field string, start api.Start) ([]Slot, *api.Error) {
	slots := make([]Slot, len(t.Partitions))
	at, revision := startCheckpoints(env, t, start), env.Serial()
	for p := range slots {
		if err := checkReachable(env, t, p, field, start); err != nil {
			return nil, err
		}
		slots[p].reset(at[p], revision)
		SlotRef{Slot: &slots[p], Topic: t, Partition: p}.deferStart(env, start)
		slots[p].Unset = start.Kind == api.StartNone
	}
	return slots, nil
}
