package kafkaapi_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// Members that commit before they let a rebalance go on see each record exactly once.
func TestMembersShareATopicUnderEagerAndCooperativeAssignors(t *testing.T) {
	t.Parallel()
	const partitions = 4
	n := startNode(t)
	for _, balancer := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()} {
		name := balancer.ProtocolName()
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := node{n.Node, t}
			n.declare(name, api.TopicSettings{Partitions: partitions})
			var seen sync.Map
			var revoked atomic.Int32
			start := func() (stop func()) {
				c := n.kafka(kgo.ConsumerGroup(name), kgo.ConsumeTopics(name), kgo.Balancers(balancer), kgo.HeartbeatInterval(100*time.Millisecond),
					kgo.FetchMaxWait(100*time.Millisecond), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
					kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { revoked.Add(int32(len(lost[name]))) }))
				ctx, cancel := context.WithCancel(t.Context())
				var polling sync.WaitGroup
				polling.Go(func() {
					for ; ctx.Err() == nil; c.AllowRebalance() {
						records := c.PollFetches(ctx).Records()
						for _, r := range records {
							if _, twice := seen.LoadOrStore(fmt.Sprint(r.Partition, "/", r.Offset), true); twice {
								t.Errorf("offset %d of partition %d came twice", r.Offset, r.Partition)
							}
						}
						if err := c.CommitRecords(context.WithoutCancel(ctx), records...); err != nil {
							t.Error(err)
						}
					}
				})
				stop = sync.OnceFunc(func() { cancel(); polling.Wait(); c.Close() })
				t.Cleanup(stop)
				return stop
			}
			total := 0
			workWith := func(members int) {
				t.Helper()
				report := func() (owners map[string]int, pending int64) {
					owners = map[string]int{}
					if r, err := n.Client().Consumer(api.Kafka, name).Report(t.Context()); err == nil && r.Kafka.State == "Stable" {
						for _, p := range r.Topics[0].Partitions {
							owners[p.Instance], pending = owners[p.Instance]+1, pending+*p.Pending
						}
					}
					return owners, pending
				}
				testkit.Eventually(t, "every partition has an owner", func() bool { owners, _ := report(); return len(owners) == members && owners[""] == 0 })
				for p := range partitions {
					n.append(name, api.Draft{Partition: &p}, api.Draft{Partition: &p})
					total += 2
				}
				testkit.Eventually(t, "all is committed", func() bool { owners, pending := report(); return len(owners) > 0 && pending == 0 })
			}

			stopFirst := start()
			workWith(1)
			start()
			workWith(2)
			if got, want := revoked.Load(), map[bool]int32{false: partitions, true: partitions / 2}[balancer.IsCooperative()]; got != want {
				t.Errorf("the second member took %d partitions from the first, want %d", got, want)
			}
			stopFirst()
			workWith(1)
			for range seen.Range {
				total--
			}
			if total != 0 {
				t.Errorf("%d records were committed, and never seen", total)
			}
		})
	}
}

func TestAMemberReadsAReplacedTopicFromItsStart(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.kafka(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.HeartbeatInterval(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond))
	for _, value := range []string{"old", "new"} {
		n.declare("t", api.TopicSettings{Partitions: 1})
		n.append("t", slices.Repeat([]api.Draft{{Value: []byte(value)}}, 3)...)
		c.ResumeFetchTopics("t")
		isFirst := func(r *kgo.Record) bool { return r.Offset == 0 && string(r.Value) == value }
		for ctx := patient(t); !slices.ContainsFunc(c.PollFetches(ctx).Records(), isFirst); {
			testkit.Check(t, ctx.Err())
		}
		c.PauseFetchTopics("t") // Or it might find its offset beyond the end, and reset by itself.
		testkit.Check(t, n.Client().DeleteTopic(t.Context(), "t"))
	}
}

func TestAMemberThatStopsPollingIsDroppedDespiteItsHeartbeats(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	stuck, other := newMember(dial(t, n.KafkaAddr()), "g", "t"), newMember(dial(t, n.KafkaAddr()), "g", "t")
	stuck.poll, other.poll = 2000, 2000
	stuck.enter()
	other.startJoin()
	testkit.Eventually(t, "it is dropped", func() bool { return stuck.heartbeat() == kerr.UnknownMemberID.Code })
	if joined := other.finishJoin(); len(joined.Members) != 1 {
		t.Errorf("got %+v", joined)
	}
	wantGroupCode(t, stuck.commit(1, ""), kerr.UnknownMemberID)
}

func TestAGroupCountsForUntilConsumedAndShowsInTheMetrics(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{Partitions: 1, Retention: api.Retention{UntilConsumed: new(true)}})
	n.append("t", make([]api.Draft, 5)...)
	c := dial(t, n.KafkaAddr())
	slow, fast := newMember(c, "slow", "t"), newMember(c, "fast", "t")
	slow.enter()
	wantGroupCode(t, fast.commit(5, ""), nil)
	for _, committed := range []int64{0, 2} {
		if committed > 0 {
			wantGroupCode(t, slow.commit(committed, ""), nil)
		}
		testkit.Must(n.Client().CompactTopic(t.Context(), "t"))
		if got := c.offsetAt("t", 0, -2).Offset; got != committed {
			t.Errorf("the topic begins at offset %d, want %d", got, committed)
		}
	}

	metrics := httptest.NewRecorder()
	n.Handler().ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "http://localhost/metrics", nil))
	testkit.WantText(t, metrics.Body.String(), `logd_consumer_pending_records{name="slow",topic="t",type="kafka"} 3`,
		`logd_kafka_groups{state="Stable"} 1`, `logd_kafka_groups{state="Empty"} 1`, "logd_kafka_connections 1", `logd_requests_total{code="ok",operation="kafka-join-group"}`)
}

// Kafka Connect's workers form such a group.
func TestAGroupOfAnotherProtocolKeepsItsDataOpaque(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	m := newMember(dial(t, n.KafkaAddr()), "workers")
	join := m.joinRequest()
	join.Version, join.ProtocolType, join.Protocols[0].Metadata = 3, "connect", []byte("\xffoffer")
	joined := ask[*kmsg.JoinGroupResponse](m.rawConn, join)
	synced := ask[*kmsg.SyncGroupResponse](m.rawConn, &kmsg.SyncGroupRequest{
		Group: m.group, MemberID: joined.MemberID, Generation: joined.Generation,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: []byte("\xffshare")}},
	})
	if len(joined.Members) != 1 || string(joined.Members[0].ProtocolMetadata) != "\xffoffer" || string(synced.MemberAssignment) != "\xffshare" {
		t.Errorf("got %+v and %+v", joined, synced)
	}
	list := httptest.NewRecorder()
	n.Handler().ServeHTTP(list, httptest.NewRequest(http.MethodGet, "http://localhost/v1/consumers", nil))
	testkit.WantText(t, list.Body.String(), `"settings":{"topics":[]`) // The console needs the list.
}
