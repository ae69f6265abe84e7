package auth_test

import (
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

func TestSchedulesNeedTheRightsToTheirTopic(t *testing.T) {
	n := startNode(t)
	b := n.as(api.Rights{Append: only("a.*"), Read: only("b.*")})
	for topic, want := range map[string]struct{ write, read error }{"a.events": {nil, api.ErrForbidden}, "b.events": {api.ErrForbidden, nil}} {
		key := api.ScheduleKey{Topic: topic, Name: "s"}
		set := api.Schedule{ScheduleKey: key, Delay: new(time.Hour), Record: api.Draft{Value: []byte("1")}}
		for _, commit := range []api.Commit{{Schedules: []api.Schedule{set}}, {CancelSchedules: []api.ScheduleKey{key}}} {
			var batch encoded.Batch
			batch.Add(&commit)
			_, err := wire.Commit.Call(t.Context(), b, &batch)
			n.want("commit to "+topic, err, want.write)
		}
		_, err := wire.CancelSchedule.Call(t.Context(), b, &key)
		n.want("cancel in "+topic, err, want.write)
		_, err = wire.PutSchedule.Call(t.Context(), b, &wire.PutScheduleRequest{Schedule: set})
		n.want("put in "+topic, err, want.write)

		n.want("put as root", n.embedded.ScheduleAfter(t.Context(), topic, "s", time.Hour, set.Record), nil)
		_, err = wire.GetSchedule.Call(t.Context(), b, &key)
		n.want("get in "+topic, err, want.read)
		_, err = wire.ListSchedules.Call(t.Context(), b, &wire.ListSchedulesRequest{Topic: topic})
		n.want("list "+topic, err, want.read)
	}
}
