package auth

import (
	"slices"

	"github.com/logd/logd/internal/protocol/wire"
)

func init() {
	rules[wire.KafkaBrokers.Op] = rule{anyRight: true} // Every client needs it to find the leader.
	rules[wire.KafkaTopics.Op] = rule{anyRight: true, after: filterKafkaTopics}
}

// filterKafkaTopics hides the topics on which the caller has no right, and whether they exist.
func filterKafkaTopics(c *call, out any) error {
	list := out.(*wire.KafkaTopicList)
	hidden := func(t wire.KafkaTopic) bool {
		return !c.has(wire.RightRead, t.Name) && !c.has(wire.RightAppend, t.Name)
	}
	if c.In.(*wire.KafkaTopicsRequest).Topics == nil {
		list.Topics = slices.DeleteFunc(list.Topics, hidden)
	}
	for i, t := range list.Topics {
		if hidden(t) {
			list.Topics[i] = wire.KafkaTopic{Name: t.Name, Err: c.need(wire.RightRead, t.Name)}
		}
	}
	return nil
}
