package fsm_test

import (
	"errors"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// keyed returns one record under an idempotency key.
func keyed(t *testing.T, key string) *command.Commit {
	c := one("k")
	c.IdempotencyKey = key
	return batchOf(t, c)
}

func (l *leader) wantReplayed(when string, req *command.Commit, want bool) {
	l.t.Helper()
	if o := mustRun(l, fsm.Commit, *req).Outcomes[0]; o.Error != nil || o.Replayed != want {
		l.t.Fatalf("%s: got %+v", when, o)
	}
}

func (l *leader) dedupRows() (n int) {
	l.read(func(v *fsm.View) {
		for range v.Rows.Rows(store.KeyReceipts.Key(), (store.Recent + 1).Key()) {
			n++
		}
	})
	return n
}

func TestKeysAndEventsAreRememberedForADayAndThenLeaveTheDisk(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	const hours = 80
	var requests [][]*command.Commit
	for hour := range hours {
		name := time.Duration(hour).String()
		event := batchOf(t, one(name))
		event.Extras.Events = true
		requests = append(requests, []*command.Commit{keyed(t, name), event})
		for i, req := range requests[hour] {
			l.wantReplayed("at first", req, false)
			if hour >= 24 {
				l.wantReplayed("after a day", requests[hour-24][i], true)
			}
		}
		if rows := l.dedupRows(); rows > 2*50 {
			t.Fatalf("%d rows after %d hours", rows, hour)
		}
		if l.jump(time.Hour); hour == 30 {
			l.restart()
		}
	}
	for _, req := range requests[hours-25] {
		l.wantReplayed("after 25 hours", req, false)
	}
	for range 2 {
		l.jump(api.IdempotencyWindow + time.Second)
	}
	if rows := l.dedupRows(); rows != 0 {
		t.Errorf("%d rows are left", rows)
	}
}

func TestAKeyOutlivesAWrongClockAndARestore(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	before, during := keyed(t, "before"), keyed(t, "during")
	l.wantReplayed("at first", before, false)
	l.now = l.now.AddDate(10, 0, 0)
	l.wantReplayed("under the wrong clock", before, true)
	l.wantReplayed("at first", during, false)
	l.now = epoch.Add(time.Minute)
	l.wantReplayed("after the correction", before, true)
	l.wantReplayed("after the correction", during, true)
	l.fork("second")
	l.wantReplayed("after the restore", before, true)
}

func TestAKeyIsRetriedAcrossTheUpgrade(t *testing.T) {
	l := newFormat1Leader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	inFormat1 := func(req *command.Commit) *command.Commit {
		req, _ = fsm.Commit.For(1, req)
		return req
	}
	early, late := keyed(t, "early"), keyed(t, "late")
	l.wantReplayed("in format 1", inFormat1(early), false)
	mustRun(l, fsm.Upgrade, 2)
	l.wantReplayed("in format 2", early, true)

	id := command.RequestID{Deadline: epoch.Add(time.Minute)}
	if _, err := l.send(encode(t, fsm.Commit, inFormat1(late), id)); !errors.Is(err, api.ErrUnavailable) {
		t.Fatalf("an attempt that the upgrade overtook: %v", err)
	}
	if got, err := l.send(encode(t, fsm.Commit, late, id)); err != nil || got[0].First != 2 {
		t.Fatalf("its retry: %+v, %v", got, err)
	}
}

func TestARequestsResultIsKeptForTenMinutesAtMost(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	send := func(lifetime time.Duration) error {
		_, err := l.send(encode(t, fsm.Commit, batchOf(t, one("k")), command.RequestID{Deadline: epoch.Add(lifetime)}))
		return err
	}
	err := send(10*time.Minute + time.Millisecond)
	if far, _ := errors.AsType[*api.Error](err); far == nil || far.Code != api.ErrUnavailable || !far.Now.Equal(epoch) || l.headPosition() != 0 {
		t.Fatalf("a far deadline: %v, with the head at %d", err, l.headPosition())
	}
	testkit.Check(t, send(10*time.Minute))
	kept := l.dedupRows()
	if l.jump(11 * time.Minute); kept != 1 || l.dedupRows() != 0 {
		t.Errorf("%d receipts, then %d", kept, l.dedupRows())
	}
}
