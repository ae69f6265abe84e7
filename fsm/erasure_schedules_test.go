package fsm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/schedules"
)

func TestAnErasureResumesAmongAKeysSchedulesAndMissesNone(t *testing.T) {
	t.Parallel()
	l := newLeader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	set := func(key, name string, delay time.Duration) {
		s := api.Schedule{ScheduleKey: api.ScheduleKey{Topic: "t", Name: name}, Delay: &delay, Record: api.Draft{Key: key}}
		if _, err := l.commit(api.Commit{Schedules: []api.Schedule{s}}); err != nil {
			t.Fatal(err)
		}
	}
	req := command.Erase{Topic: "t", Key: []byte("k")} // Each step removes one.
	step := func(begins bool, left ...string) {
		t.Helper()
		res := mustRun(l, fsm.Erase, req)
		req.Schedules, req.Cursor = res.Schedules, res.Cursor
		var names []string
		l.read(func(v *fsm.View) {
			for p := range v.Schedules.List(v.Rows, v.Named("t").ID, "", schedules.Start) {
				names = append(names, p.Name)
			}
		})
		if !slices.Equal(names, left) || (res.Tombstone != 0) != begins {
			t.Fatalf("%v are left after %+v, want %v", names, res, left)
		}
	}
	set("k", "a", time.Hour)
	set("k", "b", 2*time.Hour)
	set("kk", "other", 3*time.Hour)
	step(false, "b", "other")
	set("k", "behind", time.Minute)
	step(false, "behind", "other")
	step(true, "other")
}
