package consumers

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/kafkagroups"
)

// A slot of a Kafka group keeps its offset exactly as it was committed, and a checkpoint that is
// derived from it. Reports and retention use the checkpoint, and only clients use the offset.

// CommitKafka stores offsets, if the caller is a member of the current generation or the group
// has no members.
func (c *Consumer) CommitKafka(env *Env, req *kafkagroups.Commit) kafkagroups.Result {
	if outside := req.Generation < 0 && c.Kafka.State == kafkagroups.Empty; !outside {
		if _, code := c.KafkaCaller(&req.Caller); code != 0 {
			return kafkagroups.Result{Code: code}
		}
	}
	if c.Kafka.State == kafkagroups.Completing {
		return kafkagroups.Result{Code: kafkagroups.RebalanceInProgress}
	}

	codes := make([]kafkagroups.Code, len(req.Offsets))
	var topics []string
	for i, o := range req.Offsets {
		t, s := env.Named(o.Topic), c.kafkaSource(o.Topic)
		switch {
		case t == nil || o.Partition < 0 || int(o.Partition) >= len(t.Partitions):
			codes[i] = kafkagroups.UnknownTopicOrPartition
		case len(o.Metadata) > kafkagroups.MaxOffsetMetadataBytes:
			codes[i] = kafkagroups.OffsetMetadataTooLarge
		case s == nil:
			topics = append(topics, o.Topic)
		}
	}
	if topics != nil && !c.addKafkaTopics(env, topics) {
		return kafkagroups.Result{Code: kafkagroups.InvalidCommitOffsetSize}
	}
	for i, o := range req.Offsets {
		if codes[i] == 0 {
			s := c.kafkaSource(o.Topic)
			SlotRef{Slot: &c.SlotsOf(s.Topic)[o.Partition], Source: s, Topic: env.Topic(s.Topic), Partition: int(o.Partition)}.commitOffset(env, o.Offset)
		}
	}
	size := 0
	for i := range c.Slots {
		if o := c.Slots[i].Kafka; o != nil {
			size += len(o.Metadata)
		}
	}
	if size > kafkagroups.MaxGroupBytes {
		return kafkagroups.Result{Code: kafkagroups.InvalidCommitOffsetSize}
	}
	return kafkagroups.Result{Items: codes}
}

func (p SlotRef) commitOffset(env *Env, o kafkagroups.Offset) {
	p.setOffset(env, o)
	switch next := p.Topic.Partitions[p.Partition].Count; {
	case o.Offset > next: // Its client may start again anywhere, so this releases no record.
	case o.Offset == next:
		p.Checkpoint = p.Topic.HighWaterMark
	default:
		before, removed := env.BeforeOffset(p.Topic, p.Partition, max(o.Offset, 0))
		if p.Checkpoint = before; removed != nil {
			p.Checkpoint = p.Topic.RemovedThrough
		} else if p.Topic.IsReadModel() { // Replicas agree only on the records that are held.
			p.Checkpoint = cmp.Or(p.firstHeld(env), p.Topic.HighWaterMark+1) - 1
		}
	}
}

// firstHeld returns the position of the first record after the checkpoint, or 0.
func (p SlotRef) firstHeld(env *Env) api.Position {
	if p.Topic.IsReadModel() { // Its index still lists records that compaction has removed.
		return env.Backlog(p.Topic, p.Partition, p.Checkpoint).First
	}
	return env.IndexedBacklog(p.Topic, p.Partition, p.Checkpoint).First
}

func (p SlotRef) setOffset(env *Env, o kafkagroups.Offset) {
	p.Kafka, p.Source.Kafka.Committed, p.Source.Kafka.UsedAt = &o, true, env.Time
}

// followReset gives a Kafka group's slot the offset of the first record after its checkpoint. An
// offset cannot wait for a time, so a start in the future is the end.
func (p SlotRef) followReset(env *Env) {
	offset := p.Topic.Partitions[p.Partition].Count
	if first := p.firstHeld(env); first != 0 {
		offset = env.Offsets().Of(p.Topic, &encoded.Record{Partition: p.Partition, Position: first})
	}
	p.PendingStart = nil
	p.setOffset(env, kafkagroups.Offset{Offset: offset, LeaderEpoch: -1})
}

// checkKafkaReset refuses a reset that a Kafka group's members would neither see nor respect.
func (c *Consumer) checkKafkaReset(env *Env, req *command.Reset) *api.Error {
	if !c.IsKafka() || len(c.Instances) == 0 || req.DryRun {
		return nil
	}
	err := api.ErrWrongState.Errorf("%s has members, which would commit over a reset; stop them first", c.Key)
	err.State = c.State(env)
	return err
}

// KafkaOffsets lists the committed offsets.
func (c *Consumer) KafkaOffsets(env *Env) (list []kafkagroups.PartitionOffset) {
	for p := range c.SlotRefs(env) {
		if p.Kafka != nil {
			list = append(list, kafkagroups.PartitionOffset{Topic: p.Source.Name, Partition: int32(p.Partition), Offset: *p.Kafka})
		}
	}
	return list
}
