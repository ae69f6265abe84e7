package operations

import (
	"context"
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logd/logd/internal/testkit"
)

// kafka returns a client of the first node's Kafka port, which it has once it is upgraded.
func (s *shop) kafka(opts ...kgo.Opt) *kgo.Client {
	address := regexp.MustCompile(`Kafka clients\W+address\W+([\d.:]+)`).FindStringSubmatch(s.nodes.Nodes[0].Log())[1]
	c := testkit.Must(kgo.NewClient(append(opts, kgo.SeedBrokers(address), kgo.MetadataMinAge(100*time.Millisecond))...))
	s.t.Cleanup(c.Close)
	return c
}

// wantOrders polls every order so far, and checks that the offsets have no gaps.
func (s *shop) wantOrders(ctx context.Context, c *kgo.Client) {
	s.t.Helper()
	next := map[int32]int64{}
	for left := s.rounds * shopKeys; left > 0; {
		records := c.PollFetches(ctx).Records()
		testkit.Check(s.t, ctx.Err())
		for _, r := range records {
			if r.Offset != next[r.Partition] {
				s.t.Fatalf("%+v should have offset %d", r, next[r.Partition])
			}
			next[r.Partition], left = r.Offset+1, left-1
		}
	}
}

// startKafkaClients checks that a cluster with old members serves fetches and refuses produces. It
// leaves a group's member waiting, which finish expects to work once the upgrade has ended.
func (s *shop) startKafkaClients() (finish func()) {
	patient := func(t testing.TB) context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		t.Cleanup(cancel)
		return ctx
	}
	s.web.CreateTopic("produced", "")
	produce := func(opts ...kgo.Opt) error {
		return s.kafka(opts...).ProduceSync(patient(s.t), &kgo.Record{Topic: "produced", Value: []byte("1")}).FirstErr()
	}
	for _, err := range []error{produce(), produce(kgo.DisableIdempotentWrite())} {
		if !errors.Is(err, kerr.PolicyViolation) {
			s.t.Errorf("a produce in format 1 gives %v", err)
		}
	}
	s.wantOrders(patient(s.t), s.kafka(kgo.ConsumeTopics("orders")))
	member := s.kafka(kgo.ConsumerGroup("early"), kgo.ConsumeTopics("orders"))
	return func() {
		s.wantOrders(patient(s.t), member)
		testkit.Check(s.t, errors.Join(member.CommitUncommittedOffsets(patient(s.t)), produce()))
		if got := s.web.All("produced"); len(got) != 1 {
			s.t.Errorf("got %v", got)
		}
		member.Close()
	}
}
