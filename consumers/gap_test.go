package consumers_test

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit/consumertest"
	"github.com/logd/logd/log"
)

func TestRemovedRecordsHaltTheConsumerOrAreCounted(t *testing.T) {
	for _, policy := range []api.Policy{api.PolicyHalt, api.PolicySkip} {
		x := newFixture(t, api.Group, 1, api.ConsumerSettings{OnGap: policy, Types: []string{"x"}})
		x.Append("a:other", "b:x", "c:x", "d:x")
		x.Trim(1)
		x.Want(x.Consumer.State(x.Env), string(api.Running))
		x.Trim(3)
		if policy == api.PolicyHalt {
			x.wantHalt(api.HaltGap, 2)
			x.Refused(x.Try(func(c *consumer) *api.Error { return c.Resume(x.Env) }), api.ErrWrongState)
			x.OK(x.Try(func(c *consumer) *api.Error { return c.ResumePastGap(x.Env) }))
		}
		x.process("i", "[4]")
		x.Want(x.Report().Undelivered.Gap, "2")
	}
}

func TestCommittingAPageReadBeforeTheRemovalClosesTheGap(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{})
	x.Append("a", "b")
	page := x.poll("i")
	x.Trim(2)
	x.wantHalt(api.HaltGap, 1)
	x.OK(x.commit(page.Leases...))
	x.Want([]any{x.Consumer.State(x.Env) == api.Running, x.Report().Undelivered.Gap}, "[true 0]")
}

func TestAConsumerContinuesOnARecreatedTopicAfterPassingTheGap(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{})
	x.Append("a", "b")
	old := x.poll("i")
	x.DeleteTopic()
	x.Do(func(*consumer) { x.Log.Create(100, consumertest.Topic, 2, log.NewSettings(api.Events)) })
	x.Append("c")
	x.wantHalt(api.HaltGap, 2)

	x.OK(x.Try(func(c *consumer) *api.Error { return c.ResumePastGap(x.Env) }))
	x.process("i", "[4]")
	x.Refused(x.commit(old.Leases...), api.ErrFenced)
	x.Want(x.Report().Undelivered.Gap, "2")
}
