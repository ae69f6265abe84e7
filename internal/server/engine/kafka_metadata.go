package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

const (
	// brokersLifetime is how long the members' answers are used, unless the leader changes.
	brokersLifetime = time.Second
	// brokersWait is how long a silent member can delay a list of brokers.
	brokersWait = 300 * time.Millisecond
)

func init() {
	handle(handlers, wire.KafkaBrokers, (*call).kafkaBrokers)
	handle(handlers, wire.KafkaTopics, (*call).kafkaTopics)
}

// brokerCache is what the members last said about their Kafka ports.
type brokerCache struct {
	mu     sync.Mutex
	asked  time.Time
	leader string
	// addresses has the last address that each member gave, by name, and alive those that answered.
	addresses map[string]string
	alive     []string
}

func (c *call) kafkaBrokers(*wire.Empty) (*wire.Brokers, error) {
	b := &c.brokers
	b.mu.Lock()
	defer b.mu.Unlock()
	local := c.replica.LocalStatus()
	if time.Since(b.asked) > brokersLifetime || b.leader != local.Leader || len(b.addresses) != len(local.Members) {
		ctx, cancel := context.WithTimeout(c.running, brokersWait)
		defer cancel()
		addresses, alive := map[string]string{}, []string(nil)
		for _, m := range c.replica.Status(ctx).Members {
			if addresses[m.Name] = b.addresses[m.Name]; m.Reachable {
				addresses[m.Name], alive = m.KafkaAddress, append(alive, m.Name)
			}
		}
		b.asked, b.leader, b.addresses, b.alive = time.Now(), local.Leader, addresses, alive
	}

	out := &wire.Brokers{ClusterID: local.ClusterID, Self: local.Name, Members: []wire.Broker{{Name: local.Name, Address: local.KafkaAddress}}}
	for name, address := range b.addresses {
		// The leader is alive even if it was slow to answer.
		if address != "" && name != local.Name && (name == local.Leader || slices.Contains(b.alive, name)) {
			out.Members = append(out.Members, wire.Broker{Name: name, Address: address})
		}
	}
	slices.SortFunc(out.Members, func(a, b wire.Broker) int { return strings.Compare(a.Name, b.Name) })
	out.Leader = out.Members[max(0, slices.IndexFunc(out.Members, func(m wire.Broker) bool { return m.Name == local.Leader }))]
	return out, nil
}

func (c *call) kafkaTopics(req *wire.KafkaTopicsRequest) (*wire.KafkaTopicList, error) {
	return query(c, func(v *fsm.View) (*wire.KafkaTopicList, error) {
		out := new(wire.KafkaTopicList)
		if req.Topics == nil {
			for t := range v.Visible() {
				out.Topics = append(out.Topics, wire.KafkaTopic{Name: t.Name, Partitions: len(t.Partitions)})
			}
		}
		for _, name := range req.Topics {
			t, missing := v.Find(name)
			topic := wire.KafkaTopic{Name: name, Err: check(validate.Name("topic", name), missing)}
			if topic.Err == nil {
				topic.Partitions = len(t.Partitions)
			}
			out.Topics = append(out.Topics, topic)
		}
		return out, nil
	})
}
