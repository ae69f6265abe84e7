package kafkaapi

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
)

// These targets are for the parsers that FuzzRequest and FuzzBatch seldom or never reach.

// The check of a Produce request's counts reads it as kmsg does.
func FuzzProduceCounts(f *testing.F) {
	topics := []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte("a")}, {}}}}
	f.Add(uint8(2), (&kmsg.ProduceRequest{Version: 2, Topics: topics}).AppendTo(nil))
	f.Add(uint8(8), (&kmsg.ProduceRequest{Version: 8, Topics: slices.Repeat(topics, 50)}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		req := &kmsg.ProduceRequest{Version: int16(version % 9)}
		refused := checkProduceCounts(req, body)
		if req.ReadFrom(body) != nil {
			return
		}
		entries := len(req.Topics)
		for _, topic := range req.Topics {
			entries += len(topic.Partitions)
		}
		if tooMany := entries > min(maxProduceBatches, freeProduceBatches+len(body)/minProduceEntryBytes); tooMany != (refused != nil) {
			t.Errorf("got %v for %d entries in %d bytes", refused, entries, len(body))
		}
	})
}

// A member's data yields only names that can be stored, and every topic that it subscribes to.
func FuzzMemberData(f *testing.F) {
	f.Add((&kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"a", "not a name", "b"}}).AppendTo(nil))
	f.Add((&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "a", Partitions: []int32{0, -1}}, {Topic: "\xff"}}}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		invalid := func(name string) bool { return validate.Name("", name) != nil }
		topics := subscribedTopics(data)
		var whole kmsg.ConsumerMemberMetadata
		if slices.ContainsFunc(topics, invalid) || whole.ReadFrom(data) == nil && !slices.Equal(topics, slices.DeleteFunc(whole.Topics, invalid)) {
			t.Errorf("got the topics %q", topics)
		}
		for topic := range assignedPartitions(data) {
			if invalid(topic) {
				t.Errorf("got an assignment of %q", topic)
			}
		}
	})
}

// Only the secret, as the password, signs a connection in, and no error repeats it.
func FuzzSASLPlain(f *testing.F) {
	const secret = "the-secret"
	server := &Server{cfg: Config{Authenticate: func(ctx context.Context, given string) (context.Context, error) {
		if given != secret {
			return nil, api.ErrUnauthenticated.Errorf("the token is unknown")
		}
		return ctx, nil
	}}}
	f.Add("\x00user\x00" + secret)
	f.Add("\x00" + secret + "\x00password")
	f.Fuzz(func(t *testing.T, message string) {
		c := &conn{Server: server, open: t.Context(), sasl: saslAgreed}
		err := c.authenticatePlain([]byte(message))
		want := strings.Count(message, "\x00") == 2 && strings.HasSuffix(message, "\x00"+secret)
		if c.admitted() != want || (err == nil) != want || err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("admitted: %v, with %v", c.admitted(), err)
		}
	})
}

// A config is refused as invalid, or gives settings that a topic can have.
func FuzzConfig(f *testing.F) {
	for _, name := range []string{cleanupPolicy, retentionMs, retentionBytes, deleteRetentionMs, untilConsumed, "min.insync.replicas", "segment.ms"} {
		f.Add("delete", name, "9223372036854775807")
		f.Add("compact", name, "-1")
	}
	f.Fuzz(func(t *testing.T, policy, name, value string) {
		b := &adminBatch{members: 3}
		next, err := b.settingsFor(api.TopicSettings{Partitions: 3}, map[string]*string{cleanupPolicy: &policy, name: &value})
		if err != nil {
			if !errors.Is(err, kerr.InvalidConfig) {
				t.Errorf("got %v", err)
			}
		} else if _, unfit := log.NewSettings(next.Kind).With(&next); unfit != nil || log.CheckSettings(&next) != nil {
			t.Errorf("got %+v", next)
		}
	})
}

// Any request of any API and version can be refused with a response that decodes.
func FuzzRefusal(f *testing.F) {
	for key := range int16(kmsg.MaxKey + 1) {
		if req := kmsg.RequestForKey(key); req != nil {
			req.SetVersion(req.MaxVersion())
			f.Add(uint8(key), uint8(req.MaxVersion()), req.AppendTo(nil))
		}
	}
	f.Fuzz(func(t *testing.T, key, version uint8, body []byte) {
		req := kmsg.RequestForKey(int16(key))
		if req == nil || int16(version) > req.MaxVersion() {
			return
		}
		if req.SetVersion(int16(version)); req.ReadFrom(body) != nil {
			return
		}
		if err := req.ResponseKind().ReadFrom(mirrored(req, kerr.UnsupportedVersion.Code).AppendTo(nil)); err != nil {
			t.Errorf("%T: %v", req, err)
		}
	})
}
