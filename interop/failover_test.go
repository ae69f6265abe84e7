package interop

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

const (
	partitions   = 4
	sendInterval = 20 * time.Millisecond
)

func TestNothingAcknowledgedIsLostWhenTheLeaderIsKilled(t *testing.T) {
	forEachClient(t, clients, func(t *testing.T, kind kafkaClient, d driver) {
		cluster := proctest.Start(t, proctest.Config{Kafka: true})
		c := connect(t, client.Config{Addrs: cluster.Addrs()})
		s := settings{Brokers: cluster.KafkaAddrs(), Topic: "orders", Group: "billing"}
		declare(t, c, s.Topic)

		var acked, consumed messageList
		var members [2]messageList
		for i := range members {
			join(t, d, s, func(m message) {
				consumed.add(m)
				members[i].add(m)
			})
		}
		sent, finish := stream(t, d, s, acked.add)
		await(t, "both members consume", func() bool { return len(members[0].all()) > 0 && len(members[1].all()) > 0 })

		testkit.Must(cluster.Leader()).Kill()
		sentBefore, killed := int(sent.Load()), time.Now()
		await(t, "a record that was sent after the kill is consumed", func() bool {
			return slices.ContainsFunc(consumed.all(), func(m message) bool { return m.number() > sentBefore })
		})
		t.Logf("consuming resumed after %.1f s", time.Since(killed).Seconds())
		finish()

		log := readPartitions(t, c, s.Topic)
		checkProduced(t, log, acked.all(), int(sent.Load()), kind.idempotence == byDefault)
		observer := testkit.Must(franzGo{}.connect(s))
		defer observer.Close()
		await(t, "the group has committed the end of each partition", func() bool { return hasCommitted(t.Context(), observer, s.Group, log) })
		checkConsumed(t, log, consumed.all())
	})
}

func TestIdempotentProducersAreNeitherDoubledNorReorderedByAFailover(t *testing.T) {
	optional := slices.DeleteFunc(slices.Clone(clients), func(c kafkaClient) bool { return c.idempotence != onRequest })
	forEachClient(t, optional, func(t *testing.T, _ kafkaClient, d driver) {
		cluster := proctest.Start(t, proctest.Config{Kafka: true})
		c := connect(t, client.Config{Addrs: cluster.Addrs()})
		s := settings{Brokers: cluster.KafkaAddrs(), Topic: "orders", Idempotent: true}
		declare(t, c, s.Topic)
		awaitStoredAfter := func(after int) {
			await(t, "a later record is stored", func() bool {
				log := readPartitions(t, c, s.Topic)
				return slices.ContainsFunc(slices.Concat(log[:]...), func(m message) bool { return m.number() > after })
			})
		}

		var acked messageList
		sent, finish := stream(t, d, s, acked.add)
		awaitStoredAfter(keyCount)
		testkit.Must(cluster.Leader()).Kill()
		awaitStoredAfter(int(sent.Load()))
		finish()
		checkProduced(t, readPartitions(t, c, s.Topic), acked.all(), int(sent.Load()), true)
	})
}

// stream produces numbered orders until finish is called, which returns once all have an outcome.
func stream(t *testing.T, d driver, s settings, acked func(message)) (sent *atomic.Int64, finish func()) {
	sent = new(atomic.Int64)
	sending, stop := context.WithCancel(t.Context())
	messages := make(chan message)
	var running sync.WaitGroup
	running.Go(func() {
		defer close(messages)
		for rpc.Sleep(sending, sendInterval) {
			select {
			case messages <- order(int(sent.Load()), ""):
				sent.Add(1)
			case <-sending.Done():
			}
		}
	})
	ctx := patient(t)
	running.Go(func() {
		if err := d.produce(ctx, s, messages, acked); err != nil {
			t.Errorf("the producer failed: %v", err)
		}
	})
	finish = func() {
		stop()
		running.Wait()
	}
	t.Cleanup(finish)
	return sent, finish
}

func connect(t *testing.T, cfg client.Config) *client.Client {
	c := testkit.Must(client.Connect(cfg))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func declare(t *testing.T, c *client.Client, topics ...string) {
	t.Helper()
	for _, topic := range topics {
		_, err := c.DeclareTopic(t.Context(), topic, api.TopicSettings{Partitions: partitions})
		testkit.Check(t, err)
	}
}

// readPartitions reads a topic over HTTP, and counts out its offsets.
func readPartitions(t *testing.T, c *client.Client, topic string) (log [partitions][]message) {
	t.Helper()
	for r, err := range c.Read(t.Context(), client.Query{Topic: topic}) {
		testkit.Check(t, err)
		log[r.Partition] = append(log[r.Partition], message{r.Partition, int64(len(log[r.Partition])), r.Key, r.Type, string(r.Value)})
	}
	return log
}

// checkProduced allows a client that is not idempotent to give up on a record, to repeat one
// whose acknowledgement it missed, and to retry batches in another order, as kafka-python does.
func checkProduced(t *testing.T, log [partitions][]message, acked []message, sent int, idempotent bool) {
	t.Helper()
	stored, doubled, reordered := map[int]bool{}, 0, 0
	for _, partition := range log {
		latest := -1
		for _, m := range partition {
			switch n := m.number(); {
			case m.Key != order(n, "").Key || m.Type != orderType || n >= sent:
				t.Fatalf("nobody sent %+v", m)
			case stored[n]:
				doubled++
			case n < latest:
				stored[n] = true
				reordered++
			default:
				stored[n], latest = true, n
			}
		}
	}
	for _, m := range acked {
		if partition := log[m.Partition]; !stored[m.number()] || m.Offset != unknownOffset && (m.Offset >= int64(len(partition)) || partition[m.Offset] != m) {
			t.Fatalf("%+v was acknowledged, and is not there", m)
		}
	}
	summary := fmt.Sprintf("%d sent, %d acknowledged, %d stored, %d doubled, %d reordered", sent, len(acked), len(stored), doubled, reordered)
	if t.Log(summary); len(acked) == 0 || idempotent && (doubled > 0 || reordered > 0 || len(acked) != sent) {
		t.Fatal("that is not what the client promises")
	}
}

// checkConsumed allows a group to go back, as it does to its last commit, and never to skip.
func checkConsumed(t *testing.T, log [partitions][]message, consumed []message) {
	t.Helper()
	var next [partitions]int64
	for _, m := range consumed {
		if partition := log[m.Partition]; m.Offset > next[m.Partition] || m.Offset >= int64(len(partition)) || partition[m.Offset] != m {
			t.Fatalf("consumed %+v, when offset %d was next", m, next[m.Partition])
		}
		next[m.Partition] = max(next[m.Partition], m.Offset+1)
	}
	for p, partition := range log {
		if next[p] != int64(len(partition)) {
			t.Fatalf("consumed %d of the %d records of partition %d", next[p], len(partition), p)
		}
	}
}

func hasCommitted(ctx context.Context, c kmsg.Requestor, group string, log [partitions][]message) bool {
	resp, err := (&kmsg.OffsetFetchRequest{Group: group}).RequestWith(ctx, c)
	if err != nil || len(resp.Topics) != 1 {
		return false
	}
	var committed [partitions]int64
	for _, p := range resp.Topics[0].Partitions {
		committed[p.Partition] = max(p.Offset, 0)
	}
	return slices.EqualFunc(committed[:], log[:], func(offset int64, partition []message) bool { return offset == int64(len(partition)) })
}
