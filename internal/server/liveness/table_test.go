package liveness_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/server/liveness"
	"github.com/logd/logd/internal/testkit/consumertest"
)

const ttl = 30 * time.Second

// leader is a table, and a group with one instance. Its clock is synctest's.
type leader struct {
	*liveness.Table
	t   *testing.T
	cat *consumers.Catalog
	in  *consumers.Instance
}

// withNewLeader runs test in a term that has just begun.
func withNewLeader(t *testing.T, test func(*leader)) {
	s := consumertest.New(t, api.Group, 1, api.ConsumerSettings{LeaseTTL: ttl})
	s.Do(func(c *consumers.Consumer) {
		_, err := c.Poll(s.Env, &command.Poll{Instance: "a", Sequence: 1})
		s.OK(err)
	})
	cat := consumers.Load(s.Batch.Reader)
	synctest.Test(t, func(t *testing.T) {
		test(&leader{liveness.New(1, cat), t, cat, &cat.Get(s.Consumer.ID).Instances[0]})
	})
}

// awaitDeadline scans as a leader does. It returns the first deadline, and how long that took.
func (l *leader) awaitDeadline() (command.Deadline, time.Duration) {
	for began := time.Now(); ; {
		deadlines, next := l.Scan(l.cat)
		if len(deadlines) > 0 {
			return deadlines[0], time.Since(began)
		}
		time.Sleep(next)
	}
}

func (l *leader) wantDeadline(after, left time.Duration) {
	l.t.Helper()
	if d, took := l.awaitDeadline(); took != after || d.Left != left || d.Progress {
		l.t.Fatalf("after %v: %+v; want %v left after %v", took, d, left, after)
	}
}

func TestADeadlineCompletesTheTTL(t *testing.T) {
	withNewLeader(t, func(l *leader) {
		l.Poll(l.in, 2)
		l.wantDeadline(20*time.Second, 10*time.Second)
	})
}

func TestANewLeaderSoonLogsTheDeadlineOfASilentInstance(t *testing.T) {
	withNewLeader(t, func(l *leader) { l.wantDeadline(500*time.Millisecond, ttl-500*time.Millisecond) })
}

func TestALeaderThatWasFrozenCountsLittleOfThatTime(t *testing.T) {
	withNewLeader(t, func(l *leader) {
		l.Poll(l.in, 2)
		time.Sleep(time.Hour)
		l.wantDeadline(19500*time.Millisecond, 10*time.Second)
	})
}

func TestRenewalsAreLoggedFromWhenADeadlineIsFoundUntilOneIsApplied(t *testing.T) {
	withNewLeader(t, func(l *leader) {
		if l.Renew(l.in, 0) || l.Poll(l.in, 2).MustLog {
			l.t.Fatal("a timely renewal must be logged")
		}
		l.awaitDeadline()
		if !l.Renew(l.in, 0) || !l.Poll(l.in, 3).MustLog {
			l.t.Fatal("a renewal that races with a deadline need not be logged")
		}
		if l.in.Renewals++; l.Renew(l.in, 0) {
			l.t.Fatal("renewals are still logged")
		}
	})
}

func TestOnlyTheLatestKeepAliveCountsWhenItCloses(t *testing.T) {
	withNewLeader(t, func(l *leader) {
		l.Poll(l.in, 2)
		earlier, latest := l.NewKeepAlive(), l.NewKeepAlive()
		l.Renew(l.in, latest)
		l.Renew(l.in, earlier)
		if l.Closed(earlier) || !l.Closed(latest) {
			l.t.Fatal("the wrong keep-alive counts")
		}
		l.wantDeadline(0, 500*time.Millisecond)
	})
}

func TestAPollFollowsACommandOfUnknownOutcomeThroughTheLog(t *testing.T) {
	withNewLeader(t, func(l *leader) {
		first := l.Poll(l.in, 2)
		l.PollProposed(l.in.ID, false)
		if !l.Poll(l.in, 3).MustLog || l.Continue(l.in, first.Number).Number != 0 {
			l.t.Fatal("the earlier poll's command could come last")
		}
	})
}
