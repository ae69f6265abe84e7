package log

import (
	"testing"
	"time"

	"github.com/logd/logd/api"
)

const year = 365 * 24 * time.Hour

func TestAClockJumpAgesNothingUntilItsProbationEnds(t *testing.T) {
	clock := Timeline{Format: 2, Time: testStart.UnixMilli()}
	clock.Advance(testStart.Add(year).UnixMilli(), 0)
	if got, want := clock.Cutoff(time.Hour), testStart.Add(-time.Hour).UnixMilli(); got != want {
		t.Errorf("during probation the cutoff is %d, want %d", got, want)
	}
	probation := year / probationDivisor
	clock.Advance(clock.Time+probation.Milliseconds(), probation)
	if got, want := clock.Cutoff(time.Hour), clock.Time-time.Hour.Milliseconds(); got != want {
		t.Errorf("after probation the cutoff is %d, want %d", got, want)
	}
}

func TestTimeGoesBackOnlyToUndoAJump(t *testing.T) {
	start := testStart.UnixMilli()
	for format, want := range map[int]int64{1: start + year.Milliseconds(), 2: start + 1000} {
		clock := Timeline{Format: format, Time: start}
		if clock.Advance(start-year.Milliseconds(), 0); clock.Time != start {
			t.Errorf("format %d followed a slow clock to %d", format, clock.Time)
		}
		clock.Advance(start+year.Milliseconds(), 0)
		if corrected := clock.Advance(start+1000, time.Second); clock.Time != want || corrected != (format == 2) {
			t.Errorf("format %d: the time is %d, want %d; corrected is %t", format, clock.Time, want, corrected)
		}
	}
}

func TestCappedTimesStayInPositionOrderAfterARestart(t *testing.T) {
	x := newFixture(t, api.Events, 1)
	x.appendKeys("a")
	x.now = testStart.Add(year)
	x.appendKeys("b")
	x.write(func(w *Writer) { w.CapTimes(testStart.UnixMilli() + 500) })
	x.now = testStart.Add(time.Second)
	x.appendKeys("c")
	x.reload()
	x.read(func(r *Reader, topic *Topic) {
		var times []int64
		for rec := range r.Each(Range{Topic: topic, Through: End}) {
			times = append(times, rec.Time-testStart.UnixMilli())
		}
		x.want(times, "[0 500 1000]")
		x.want(r.Before(topic, testStart.Add(time.Second)), "2")
	})
}
