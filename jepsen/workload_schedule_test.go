package main

import (
	"testing"
	"time"

	"github.com/logd/logd/api"
)

func TestTheScheduleCheckerRejectsEachBrokenPromise(t *testing.T) {
	due := time.Unix(1000, 0)
	set := func(err error) line { return got(err, "schedule.set", scheduleChange{Name: "n", ID: "a", Due: due}) }
	cancel := func(err error, inTime bool) line {
		return got(err, "schedule.cancel", scheduleChange{Name: "n", Removed: inTime})
	}
	final := func(fired ...firedRecord) line { return did("schedule.final", scheduleState{Fired: fired}) }
	a, far := firedRecord{"a", due}, did("schedule.set", scheduleChange{Name: "n", ID: "a", Far: true, Due: due})
	pending := did("schedule.final", scheduleState{Pending: []string{"a"}})
	expect(t, checkSchedules, []judged{
		{"fired", "", []line{set(nil), cancel(nil, false), final(a)}},
		{"cancelled", "", []line{set(nil), cancel(nil, true), final()}},
		{"perhaps cancelled", "", []line{set(nil), cancel(api.ErrOutcomeUnknown, false), final()}},
		{"not due", "", []line{far, pending}},
		{"gone", "lost", []line{set(nil), final()}},
		{"cancelled, but said to be too late", "lost", []line{set(nil), cancel(nil, false), final()}},
		{"twice", "duplicate", []line{set(api.ErrOutcomeUnknown), final(a, a)}},
		{"refused", "failed-write-appeared", []line{set(api.ErrUnavailable), final(a)}},
		{"fired after its cancellation", "cancelled-in-vain", []line{set(nil), cancel(nil, true), final(a)}},
		{"missed by its cancellation", "cancelled-in-vain", []line{far, cancel(nil, false), pending}},
		{"early", "fired-early", []line{set(nil), final(firedRecord{"a", due.Add(-time.Millisecond)})}},
		{"fired by a wrong clock", "fired-early", []line{far, final(a)}},
		{"put off by a wrong clock", "never-fired", []line{set(nil), pending}},
		{"from nowhere", "never-written", []line{final(a)}},
	})
}
