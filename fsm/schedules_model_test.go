package fsm_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/schedules"
)

// scheduleModel keeps each topic's pending schedules in a plain slice, in the order of firing.
type scheduleModel struct {
	*world
	pending map[string][]api.Schedule
	fired   map[string][]string
	values  int
}

func (m *scheduleModel) someKey() api.ScheduleKey {
	return api.ScheduleKey{Topic: pick(m.world, "a", "a", "b"), Name: fmt.Sprint(m.IntN(200))}
}

func (m *scheduleModel) drop(key api.ScheduleKey) (dropped int) {
	before := len(m.pending[key.Topic])
	m.pending[key.Topic] = slices.DeleteFunc(m.pending[key.Topic], func(s api.Schedule) bool { return s.ScheduleKey == key })
	return before - len(m.pending[key.Topic])
}

func (m *scheduleModel) change() {
	var commit api.Commit
	for range m.IntN(pick(m.world, 3, 3, 150)) {
		commit.CancelSchedules = append(commit.CancelSchedules, m.someKey())
	}
	for range 1 + m.IntN(pick(m.world, 3, 3, 150)) {
		m.values++
		s := api.Schedule{ScheduleKey: m.someKey(), Record: api.Draft{Key: pick(m.world, "", "k", "kk"), Value: fmt.Append(nil, m.values)}}
		if delay := time.Duration(m.IntN(pick(m.world, 5, 100))) * time.Second; m.oneIn(2) {
			s.Delay = &delay
		} else {
			s.At = m.now.Add(delay - 2*time.Second)
		}
		commit.Schedules = append(commit.Schedules, s)
	}
	if m.oneIn(10) {
		commit.Conditions = []api.Condition{{Topic: "missing"}}
	}
	done, err := m.commit(commit)
	if (err != nil) != (commit.Conditions != nil) {
		m.t.Fatalf("the commit's refusal is %v", err)
	} else if err != nil {
		return
	}
	for _, key := range commit.CancelSchedules {
		done.Cancelled -= m.drop(key)
	}
	if done.Cancelled != 0 {
		m.t.Fatalf("the count of cancellations is off by %d", done.Cancelled)
	}
	for _, s := range commit.Schedules {
		if m.drop(s.ScheduleKey); s.Delay != nil {
			s.At = m.now.Add(*s.Delay)
		}
		m.pending[s.Topic] = append(m.pending[s.Topic], s)
	}
	for _, list := range m.pending {
		slices.SortStableFunc(list, func(a, b api.Schedule) int { return a.At.Compare(b.At) })
	}
}

func (m *scheduleModel) fireAll() {
	m.fire()
	for topic, list := range m.pending {
		for ; len(list) > 0 && !list[0].At.After(m.now); list = list[1:] {
			m.fired[topic] = append(m.fired[topic], string(list[0].Record.Value))
		}
		m.pending[topic] = list
	}
}

func (m *scheduleModel) recreate(topic string) {
	_, _ = run(m.leader, fsm.DeleteTopic, command.DeleteTopic{Topic: topic}) // At first there is none.
	mustRun(m.leader, fsm.PutTopic, command.PutTopic{Topic: topic})
	m.pending[topic], m.fired[topic] = nil, nil
}

func (m *scheduleModel) check(topic, key string) {
	var got, want, appended []string
	totals := api.ScheduleTotals{Pending: int64(len(m.pending[topic])), Fired: int64(len(m.fired[topic]))}
	for i, s := range m.pending[topic] {
		if i == 0 {
			totals.Next = s.At
		}
		if key == "" || s.Record.Key == key {
			want = append(want, fmt.Sprint(s.Name, s.At.UnixMilli(), string(s.Record.Value)))
		}
	}
	m.read(func(v *fsm.View) {
		id := v.Named(topic).ID
		for p := range v.Schedules.List(v.Rows, id, key, schedules.Start) {
			got = append(got, fmt.Sprint(p.Name, p.Due, string(p.Record.Decode().Value)))
		}
		if described := v.Schedules.Describe(id); described != totals {
			m.t.Fatalf("the totals of %s are %+v, want %+v", topic, described, totals)
		}
	})
	for _, r := range m.all(topic) {
		appended = append(appended, string(r.Value))
	}
	if !slices.Equal(got, want) || !slices.Equal(appended, m.fired[topic]) {
		m.t.Fatalf("%s has pending\n%v, want\n%v, and holds\n%v, want\n%v", topic, got, want, appended, m.fired[topic])
	}
}

// all returns the first 10,000 records of a topic.
func (r *replica) all(topic string) []api.Record {
	res, err := r.page([]string{topic}, reads.Selection{Limit: api.MaxPageRecords, MaxBytes: api.MaxPageBytes})
	if err != nil {
		r.t.Fatal(err)
	}
	return res.Records.Decode()
}

func TestSchedulesAgreeWithAPlainList(t *testing.T) {
	eachSeed(t, func(w *world) {
		m := &scheduleModel{world: w, pending: map[string][]api.Schedule{}, fired: map[string][]string{}}
		m.recreate("a")
		m.recreate("b")
		for range 150 {
			switch n := m.IntN(40); {
			case n == 0:
				m.recreate("b")
			case n == 1:
				m.restart()
			case n < 10:
				m.jump(time.Duration(m.IntN(10)) * time.Second)
			case n < 20:
				m.fireAll()
			default:
				m.change()
			}
			m.check(pick(w, "a", "b"), pick(w, "", "k"))
		}
	})
}

func dueNow(topic string, count, valueBytes int) (commit api.Commit) {
	for i := range count {
		key := api.ScheduleKey{Topic: topic, Name: fmt.Sprint(i)}
		commit.Schedules = append(commit.Schedules, api.Schedule{ScheduleKey: key, At: epoch, Record: api.Draft{Value: make([]byte, valueBytes)}})
	}
	return commit
}

func TestFiringIsBoundedAndOneTopicsBacklogDelaysNoOther(t *testing.T) {
	t.Parallel()
	l := newLeader(t, 0)
	for topic, commit := range map[string]api.Commit{"many": dueNow("many", 3000, 1), "large": dueNow("large", 7, api.MaxValueBytes), "one": dueNow("one", 1, 1)} {
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: topic})
		if _, err := l.commit(commit); err != nil {
			t.Fatal(err)
		}
	}
	counts := func() string { return fmt.Sprint(len(l.all("many")), len(l.all("large")), len(l.all("one"))) }
	var got []string
	for range 5 {
		l.fire()
		got = append(got, counts())
	}
	if want := "333 2 1, 833 4 1, 1333 6 1, 1833 7 1, 2833 7 1"; strings.Join(got, ", ") != want {
		t.Errorf("the steps reach %q, want %q", got, want)
	}
}

func TestAFullDiskRefusesSchedulesButNotTheirCancellation(t *testing.T) {
	t.Parallel()
	l := newLeader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	mustRun(l, fsm.Commit, *batchOf(t, dueNow("t", 1, 1)))
	req := batchOf(t, dueNow("t", 2, 1), api.Commit{CancelSchedules: []api.ScheduleKey{{Topic: "t", Name: "0"}, {Topic: "t", Name: "1"}}})
	req.FullDisk = "n1"
	out := mustRun(l, fsm.Commit, *req).Outcomes
	if testkit.WantCode(t, out[0].Error, api.ErrDiskFull); out[1].Cancelled != 1 {
		t.Errorf("the cancellation gives %+v", out[1])
	}
}

func TestADeletionIsRefusedIfItsPreviewLackedASchedule(t *testing.T) {
	t.Parallel()
	l := newLeader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	req := command.DeleteTopic{Topic: "t"}
	l.read(func(v *fsm.View) {
		preview, _ := v.PreviewDeletion(v.Named("t"))
		req.Confirm = preview.Confirm
	})
	mustRun(l, fsm.Commit, *batchOf(t, dueNow("t", 1, 1)))
	_, err := run(l, fsm.DeleteTopic, req)
	testkit.WantCode(t, err, api.ErrConflict)
}
