package schedule_test

import (
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
)

func TestSchedulesAreSetListedAndCancelled(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.OK(`schedule set orders a/1 1 --delay 1d`, `Set schedule "a/1"`)
	s.OK(`schedule set orders a/1 {"n":1.0} --at 2200-01-01T00:00:00Z --key k --type expired --tag x --header h=v`, "Replaced", "2200-01-01T00:00:00Z")
	s.OK(`schedule set orders b 2 --delay 1d --json`, `"replaced":false`)
	s.OK("schedule show orders a/1", `"value":{"n":1.0}`, `"tags":["x"]`, `"headers":{"h":"v"}`)
	s.OK("schedule list orders", "b - - 2200-01-01T00:00:00Z a/1 k expired")
	s.OK("schedule list orders --limit 1", "--cursor")
	s.OK("topic show orders", "Schedules 2 pending")
	s.WantPreviewOnly("topic delete orders", "2 pending schedules")

	s.OK("schedule cancel orders a/1", "Cancelled")
	s.Expect(exit.StatusNotFound, "schedule cancel orders a/1", "nothing was cancelled")
	s.Expect(exit.StatusNotFound, "schedule show orders a/1")
	s.Expect(exit.StatusUsage, "schedule set orders c 1")
	s.Expect(exit.StatusUsage, "schedule set orders c 1 --at 15m", "use --delay")
	s.Expect(exit.StatusFailed, `schedule set orders c 1,"key":"k" --delay 1s`, "value")

	s.OK("schedule set orders b 3 --delay 0s")
	s.OK("read orders --follow --limit 1", `"value":3`)
}
