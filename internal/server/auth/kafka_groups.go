package auth

import (
	"slices"

	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() {
	rules[wire.JoinKafkaGroup.Op] = rule{before: joinKafkaGroup}
	rules[wire.CommitKafkaOffsets.Op] = rule{before: commitKafkaOffsets}
	for _, op := range []*wire.Op{wire.SyncKafkaGroup.Op, wire.KafkaHeartbeat.Op, wire.LeaveKafkaGroup.Op, wire.DescribeKafkaGroup.Op} {
		rules[op] = rule{before: run}
	}
	rules[wire.ListKafkaGroups.Op] = rule{anyRight: true, after: filterKafkaGroups}
	rules[wire.DeleteKafkaGroup.Op] = rule{before: manage}
	longPolls = append(longPolls, wire.JoinKafkaGroup.Op, wire.SyncKafkaGroup.Op)
}

// joinKafkaGroup needs the right on the member's topics, and on the group's. Members of another
// protocol do not name their topics, so they need it on all.
func joinKafkaGroup(c *call) error {
	req := c.In.(*kafkagroups.Join)
	if req.ProtocolType != kafkagroups.ConsumerProtocol {
		return onAllTopics(c)
	}
	if err := c.need(wire.RightConsume, req.Topics...); err != nil {
		return err
	}
	return run(c)
}

func commitKafkaOffsets(c *call) error {
	for _, o := range c.In.(*kafkagroups.Commit).Offsets {
		if err := c.need(wire.RightConsume, o.Topic); err != nil {
			return err
		}
	}
	return run(c)
}

func filterKafkaGroups(c *call, out any) error {
	list := out.(*kafkagroups.List)
	list.Groups = slices.DeleteFunc(list.Groups, func(g kafkagroups.Listing) bool {
		return !c.hasAny(wire.RightConsume) || !c.mayList(g.ConsumerKey)
	})
	return nil
}
