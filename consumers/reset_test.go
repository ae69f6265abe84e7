package consumers_test

import (
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/testkit"
)

func TestAResetFencesPagesAndRewindsAProjectionOnlyByForce(t *testing.T) {
	x := newFixture(t, api.Projection, 1, api.ConsumerSettings{})
	x.Append("a", "b")
	x.process("i", "[1 2]")
	x.Append("c")
	page := x.poll("i")
	x.Refused(x.reset(command.Reset{To: after(1)}), api.ErrWrongState)
	x.OK(x.reset(command.Reset{To: after(1), Force: true}))
	x.Refused(x.commit(page.Leases...), api.ErrFenced)
	x.Want(x.wantPage("i", "[2 3]").Leases[0].DeliveredThrough, "2")

	x.Trim(1)
	x.Refused(x.reset(command.Reset{To: after(0), Force: true}), api.ErrHistoryMissing)
}

func TestAConfirmedResetPassesOverNoMoreThanItsPreviewShowed(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{})
	x.Append("a", "b")
	req := command.Reset{To: api.Start{Kind: api.StartLatest}}
	req.Preview = testkit.Must(x.Consumer.PreviewReset(t.Context(), x.Env, &req)).Preview
	x.Append("c")
	preview := testkit.Must(x.Consumer.PreviewReset(t.Context(), x.Env, &req))

	counted := &command.CountedReset{Reset: req, Bounds: preview.Bounds, PassedOver: preview.PassedOver}
	hold := func(c *consumer) (err *api.Error) {
		counted.Hold, err = c.HoldForReset(x.Env, &req, preview.Bounds)
		return err
	}
	reset := func(c *consumer) *api.Error { return c.CountedReset(x.Env, counted) }
	x.OK(x.Try(hold))
	x.wantPage("i", "[]")
	x.Elapse(consumers.HoldTTL)
	x.Refused(x.Try(reset), api.ErrConflict)

	x.OK(x.Try(hold))
	x.OK(x.Try(reset))
	x.wantPage("i", "[3]")
	x.Want(x.Report().Undelivered.Reset, "2")
	_, err := x.Consumer.PreviewReset(t.Context(), x.Env, &req)
	testkit.WantCode(t, err, api.ErrConflict)
}

func TestAStartInTheFutureLeavesOutTheRecordsBeforeIt(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{})
	x.OK(x.reset(command.Reset{To: api.Start{Kind: api.StartSince, Time: time.UnixMilli(x.Env.Time).Add(time.Minute)}}))
	x.Append("early")
	x.Elapse(time.Minute)
	x.Append("in time")
	x.wantPage("i", "[2]")
}
