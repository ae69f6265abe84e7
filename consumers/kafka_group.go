package consumers

import (
	"bytes"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
)

// A Kafka group is a consumer whose members are its instances, and whose offsets move its
// checkpoints. Its members assign the partitions themselves, so its leases only show the result.

// KafkaGroup is what a Kafka group has beside the state of any consumer.
type KafkaGroup struct {
	ID           []byte            `json:"id"`
	State        kafkagroups.State `json:"state"`
	Generation   int32             `json:"generation,omitzero"`
	ProtocolType string            `json:"protocol_type,omitzero"`
	Protocol     string            `json:"protocol,omitzero"`
	Leader       string            `json:"leader,omitzero"`
	// Assigned says that the leader has given this generation its assignments.
	Assigned bool `json:"assigned,omitzero"`
	// Until is when the current step of a rebalance stops waiting. Gathering says that it waits so
	// long even if every member has joined.
	Until     store.Elapsed `json:"until,omitzero"`
	Gathering bool          `json:"gathering,omitzero"`
	// UsedAt is when its members or topics last changed, in Unix milliseconds.
	UsedAt int64 `json:"used_at"`

	// These last until the next [Consumer.Reconcile]. departed says that a member has gone, and
	// changed that the members, their assignments or the topics are different.
	departed, changed bool
}

// KafkaSource is how a Kafka group uses one of its topics.
type KafkaSource struct {
	Subscribed bool `json:"subscribed,omitzero"`
	Committed  bool `json:"committed,omitzero"`
	// UsedAt is when it was last subscribed to or committed on, in Unix milliseconds.
	UsedAt int64 `json:"used_at"`
}

// IsKafka reports whether the consumer is a Kafka group.
func (c *Consumer) IsKafka() bool { return c.Key.Type == api.Kafka }

// IsOpaque reports whether the consumer is a Kafka group whose members do not say what they read.
func (c *Consumer) IsOpaque() bool {
	return c.IsKafka() && len(c.Instances) > 0 && c.Kafka.ProtocolType != kafkagroups.ConsumerProtocol
}

// RefuseKafka refuses what only other consumers can do.
func RefuseKafka(kind api.ConsumerType, done string) *api.Error {
	if kind == api.Kafka {
		return validate.Invalid("type", "a Kafka group is run by Kafka clients, and cannot be %s here", done)
	}
	return nil
}

// NewKafkaGroup returns a group without members or topics.
func NewKafkaGroup(env *Env, g kafkagroups.Group) *Consumer {
	c := &Consumer{
		ID: ID(env.Serial()), Key: g.ConsumerKey, Generation: env.Serial(), Settings: defaults(env, api.Kafka),
		Kafka: KafkaGroup{ID: bytes.Clone(g.ID), State: kafkagroups.Empty, UsedAt: env.Time},
	}
	c.Queue = jobs.NewQueue(uint64(c.ID), c.Key.String())
	c.Settings.OnGap = api.PolicySkip // The client finds its offset out of range, and decides.
	return c
}

// KafkaGroups returns the Kafka groups, by name.
func (cat *Catalog) KafkaGroups() (list []*Consumer) {
	cat.byKey.Ascend(string(api.Kafka)+"/", func(_ string, id ID) bool {
		c := cat.Get(id)
		if c.IsKafka() {
			list = append(list, c)
		}
		return c.IsKafka()
	})
	return list
}

// addKafkaTopics adds the topics that the group lacks, and reports whether they fit. They need
// not exist. Until it commits, the group holds their records from the earliest.
func (c *Consumer) addKafkaTopics(env *Env, names []string) bool {
	names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Settings.Topics, names))))
	if len(names) == len(c.Sources) {
		return true
	}
	size := len(c.Slots)
	for _, name := range names {
		if t := env.Named(name); t != nil && c.kafkaSource(name) == nil {
			size += len(t.Partitions)
		}
	}
	if len(names) > kafkagroups.MaxTopics || size > validate.MaxConsumerPartitions {
		return false
	}
	c.setKafkaTopics(env, names)
	return true
}

// setKafkaTopics takes sorted names.
func (c *Consumer) setKafkaTopics(env *Env, names []string) {
	var sources []Source
	var slots []Slot
	for _, name := range names {
		if s := c.kafkaSource(name); s != nil {
			sources, slots = append(sources, *s), append(slots, c.SlotsOf(s.Topic)...)
			continue
		}
		s := Source{Name: name, Kafka: KafkaSource{UsedAt: env.Time}}
		if t := env.Named(name); t != nil {
			fresh, _ := newSlots(env, t, "", api.Earliest()) // The earliest record is always reachable.
			s.Topic, s.Partitions, slots = t.ID, len(fresh), append(slots, fresh...)
		}
		sources = append(sources, s)
	}
	c.Settings.Topics = names
	c.setSources(sources, slots)
}

// kafkaSource returns the source with this name, or nil.
func (c *Consumer) kafkaSource(topic string) *Source {
	if i, ok := slices.BinarySearch(c.Settings.Topics, topic); ok {
		return &c.Sources[i]
	}
	return nil
}

// reconcileKafka is [Consumer.Reconcile] for a Kafka group.
func (c *Consumer) reconcileKafka(env *Env) {
	g := &c.Kafka
	c.followReplacedTopics(env)
	c.advanceRebalance(env)
	if g.changed {
		g.UsedAt = env.Time
		c.followMembers(env)
	}
	g.departed, g.changed = false, false
}

// followReplacedTopics starts a rebalance when a topic is deleted. When another takes its name, it
// drops the members that still have its partitions. A cooperative one would otherwise keep its
// offsets through the rebalance, and skip the new topic's first records.
func (c *Consumer) followReplacedTopics(env *Env) {
	var absent []string
	for _, s := range c.Sources {
		if s.Topic == 0 {
			absent = append(absent, s.Name)
		}
		if s.Loss != nil && s.Kafka.Subscribed {
			c.startRebalance(env)
		}
	}
	c.passGaps(env)
	c.attachRecreatedTopics(env)
	for _, name := range absent {
		if c.kafkaSource(name).Topic != 0 {
			c.dropKafkaMembers(func(in Instance) bool { return len(in.Kafka.Assignment.Partitions[name]) > 0 })
		}
	}
}

// followMembers notes which topics the members subscribe to, and which partitions they have.
func (c *Consumer) followMembers(env *Env) {
	subscribed, first := map[string]bool{}, map[string]int{}
	for _, in := range c.Instances {
		for _, topic := range in.Kafka.Topics {
			subscribed[topic] = true
		}
	}
	slots := 0
	for i := range c.Sources {
		s := &c.Sources[i]
		was := s.Kafka.Subscribed
		if s.Kafka.Subscribed = subscribed[s.Name] || c.IsOpaque(); was {
			s.Kafka.UsedAt = env.Time
		}
		first[s.Name], slots = slots, slots+s.Partitions
	}
	for i := range c.Leases {
		if c.Leases[i].Owner != 0 {
			c.Leases[i].Release()
		}
	}
	for _, in := range c.Instances {
		for topic, numbers := range in.Kafka.Assignment.Partitions { // Topics share no slot, so their order has no effect.
			s := c.kafkaSource(topic)
			for _, p := range numbers {
				if s != nil && p >= 0 && int(p) < s.Partitions {
					l := &c.Leases[first[topic]+int(p)]
					l.Release()
					l.Owner, l.Epoch = in.ID, api.Epoch(c.Kafka.Generation)
				}
			}
		}
	}
}

// kafkaTopicExpired reports whether the group may forget a topic. Forgetting one with until_consumed
// would remove the records that it has yet to read, so only a group that runs on without it does.
func (c *Consumer) kafkaTopicExpired(env *Env, s *Source) bool {
	switch {
	case s.Kafka.Subscribed:
		return false
	case !s.Kafka.Committed:
		return s.Kafka.UsedAt <= env.Cutoff(kafkagroups.IdleRetention)
	case s.Topic != 0 && env.Topic(s.Topic).UntilConsumed && (len(c.Instances) == 0 || !c.kafkaSettled(env)):
		return false
	}
	return s.Kafka.UsedAt <= env.Cutoff(kafkagroups.OffsetRetention)
}

// kafkaSettled reports whether the group's members and topics have stayed the same for a while.
func (c *Consumer) kafkaSettled(env *Env) bool {
	return c.Kafka.UsedAt <= env.Cutoff(kafkagroups.IdleRetention)
}

// Abandoned reports whether a Kafka group has no member and no topic left, and can be deleted.
func (c *Consumer) Abandoned(env *Env) bool {
	return len(c.Instances) == 0 && c.kafkaSettled(env) && !slices.ContainsFunc(c.Sources, func(s Source) bool { return !c.kafkaTopicExpired(env, &s) })
}

// HasExpiredTopics reports whether [Consumer.ForgetExpiredTopics] would forget any.
func (c *Consumer) HasExpiredTopics(env *Env) bool {
	return slices.ContainsFunc(c.Sources, func(s Source) bool { return c.kafkaTopicExpired(env, &s) })
}

// ForgetExpiredTopics drops the topics that a Kafka group no longer uses, with their offsets.
func (c *Consumer) ForgetExpiredTopics(env *Env) {
	c.setKafkaTopics(env, slices.DeleteFunc(slices.Clone(c.Settings.Topics), func(name string) bool { return c.kafkaTopicExpired(env, c.kafkaSource(name)) }))
}

// RestoreKafkaGroup drops a group's members, and counts its retention from now, since a backup
// may be older than that.
func (c *Consumer) RestoreKafkaGroup(now time.Time) {
	c.Kafka.departed, c.Kafka.changed = len(c.Instances) > 0, true
	c.DropLeases()
	for i := range c.Sources {
		use := &c.Sources[i].Kafka
		use.Subscribed, use.UsedAt = false, max(use.UsedAt, now.UnixMilli())
	}
}

// kafkaReport returns the part of a report that only a Kafka group has, or nil.
func (c *Consumer) kafkaReport() *api.KafkaGroup {
	if !c.IsKafka() {
		return nil
	}
	g := &c.Kafka
	return &api.KafkaGroup{
		ID: string(bytes.ToValidUTF8(g.ID, []byte("\uFFFD"))), State: string(g.State),
		Generation: int(g.Generation), Protocol: g.Protocol, Members: len(c.Instances),
	}
}
