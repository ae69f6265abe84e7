package reads_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/reads"
)

func TestACursorSurvivesARoundTripAndATruncatedOneIsRefused(t *testing.T) {
	want := reads.Cursor{History: "h", Names: 1, Topics: 2, Position: 3, Began: 4, Removals: 5, Since: 6, Reverse: true}
	if got, err := reads.ParseCursor(want.String()); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := reads.ParseCursor(want.String()[1:]); err == nil || err.Field != "cursor" {
		t.Errorf("got %v", err)
	}
}

func TestTheNextPageKeepsTheFiltersAndNeedsNoLeader(t *testing.T) {
	for first, next := range map[api.Consistency]api.Consistency{"": api.Connected, api.Local: api.Local} {
		s := reads.Selection{After: new(api.Position(1)), Key: "k", Freshness: reads.Freshness{Consistency: first, MinPosition: 9, WaitFor: "group/g"}}
		want := reads.Selection{Cursor: "c", Key: "k", Freshness: reads.Freshness{Consistency: next}}
		if got := s.Continue("c"); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestPassedOverTypesBeyondTheLimitAreCountedTogether(t *testing.T) {
	var list []api.PassedOver
	for i := range reads.MaxPassedOverTypes + 2 {
		list = reads.CountPassedOver(list, fmt.Sprint(i), 1)
	}
	more := reads.CountPassedOver(list, "0", 5)
	if want := []api.PassedOver{{Type: api.OtherTypes, Records: 2}, {Type: "0", Records: 6}}; !reflect.DeepEqual(more[:2], want) || list[1].Records != 1 {
		t.Errorf("%+v became %+v", list[:2], more[:2])
	}
}
