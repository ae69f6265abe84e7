package policy_test

import (
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/policy"
	"github.com/logd/logd/internal/testkit"
)

func TestDefaultsFillOnlyWhatIsZero(t *testing.T) {
	s := policy.WithDefaults(api.Route, api.ConsumerSettings{MaxAttempts: 2, OnGap: api.PolicySkip})
	if s.MaxAttempts != 2 || s.OnGap != api.PolicySkip || s.OnPoison != api.PolicyHalt || s.Backoff != (api.Backoff{Initial: time.Second, Max: time.Minute}) {
		t.Errorf("a route got %+v", s)
	}
	if s := policy.WithDefaults(api.Queue, api.ConsumerSettings{}); s.MaxAttempts != 5 || s.OnPoison != "" {
		t.Errorf("a queue got %+v", s)
	}
}

func TestBackoffDoublesWithinItsBounds(t *testing.T) {
	for _, test := range []struct {
		initial, max time.Duration
		attempts     int
		want         time.Duration
	}{{2, 20, 1, 2}, {2, 20, 2, 4}, {2, 20, 4, 16}, {2, 20, 5, 20}, {2, 20, 1 << 30, 20}, {30, 20, 3, 30}} {
		if got := policy.Backoff(api.Backoff{Initial: test.initial, Max: test.max}, test.attempts); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestOnlyFailuresThatAreNotTransientMakePoison(t *testing.T) {
	var f policy.Failures
	for i, step := range []struct{ transient, poison bool }{{true, false}, {false, false}, {true, false}, {false, true}, {true, false}} {
		if poison := f.Add(0, "boom", step.transient, 2); poison != step.poison || f.Attempts != i+1 {
			t.Fatalf("attempt %d: poison is %v, with %+v", i+1, poison, f)
		}
	}
	if f.Add(9, "last", true, 2); f != (policy.Failures{Attempts: 9, Strikes: 2, Error: "last"}) {
		t.Errorf("got %+v", f)
	}
}

func TestWrongStateNamesEveryRemedy(t *testing.T) {
	key := api.ConsumerKey{Type: api.Route, Name: "mail"}
	err := policy.WrongState("cannot resume", key, api.Paused, &api.Halt{Reason: api.HaltGap, Topic: "orders", Position: 7})
	testkit.WantCode(t, err, api.ErrWrongState)
	testkit.WantText(t, err, "cannot resume: route/mail is PAUSED", "resume ends that", "resume-past-gap")
	if err.State != api.Paused || err.Topic != "orders" || err.Position != 7 {
		t.Errorf("got %#v", err)
	}
}
