package log

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/testkit"
)

func (x *fixture) query(s reads.Selection) (result *Result, err *api.Error) {
	x.read(func(r *Reader, topic *Topic) {
		result, err = r.Read(Query{Selection: &s, Timeline: &Timeline{History: "h"}, Topics: []*Topic{topic}})
	})
	return result, err
}

func TestACursorVisitsEveryRecordOnceInEitherDirection(t *testing.T) {
	x := newFixture(t, api.Events, 2)
	x.appendKeys("a", "b", "c", "d", "e")
	for reverse, want := range map[bool]string{false: "[1 2 3 4 5]", true: "[5 4 3 2 1]"} {
		var got []api.Position
		for page := new(Result); !page.CaughtUp; {
			page, _ = x.query(reads.Selection{Cursor: page.Cursor, Reverse: reverse, Limit: 2})
			for rec := range page.Records.All() {
				got = append(got, rec.Position)
			}
		}
		x.want(got, want)
	}
}

func TestAReaderIsToldOfRecordsThatItMissed(t *testing.T) {
	x := newFixture(t, api.Events, 1)
	x.appendKeys("a", "b", "c", "d")
	first, _ := x.query(reads.Selection{Limit: 1})
	x.removeThrough(2)

	_, err := x.query(reads.Selection{Cursor: first.Cursor})
	testkit.WantCode(t, err, api.ErrHistoryMissing)
	x.want(err.Oldest, "3")
	live, _ := x.query(reads.Selection{Cursor: first.Cursor, Live: true})
	x.want(*live.Skipped, "{2 4}")
}

func TestACursorDoesNotCarryOverToANewTopicOfTheSameName(t *testing.T) {
	x := newFixture(t, api.Events, 1)
	x.appendKeys("a")
	page, _ := x.query(reads.Selection{})
	x.write(func(w *Writer) {
		w.Delete(1)
		w.Create(2, "t", 1, NewSettings(api.Events))
	})
	_, err := x.query(reads.Selection{Cursor: page.Cursor})
	testkit.WantCode(t, err, api.ErrHistoryDiverged)
}

func TestARestoreSkipsThePositionsThatMayHaveBeenAssigned(t *testing.T) {
	x := newFixture(t, api.Events, 1)
	x.appendKeys("a", "b")
	x.write(func(w *Writer) {
		testkit.WantText(t, w.SkipLostPositions(earliestTime), "set the clock")
		testkit.Check(t, w.SkipLostPositions(testStart))
	})
	x.appendKeys("c")
	x.reload()

	c := x.catalog
	testkit.WantCode(t, c.CheckPosition("after", 3), api.ErrHistoryDiverged)
	if c.Head != clockPosition(testStart)+1 || c.NextPosition(2) != c.Head-1 || c.Distance(0, c.Head) != 3 || c.TimeAhead(testStart) != positionTick {
		t.Errorf("the head is %d, after losing %+v", c.Head, c.lost)
	}
}
