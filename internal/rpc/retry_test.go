package rpc

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// These tests script the nodes' replies, to get the exact sequences of failures that the
// rules tell apart, on a fake clock. Package client tests the same rules on real clusters.

// backendFunc is a node whose replies come from a function.
type backendFunc func(context.Context, wire.Request) (any, error)

func (f backendFunc) Call(ctx context.Context, req wire.Request) (any, error) { return f(ctx, req) }

func (f backendFunc) Download(ctx context.Context, req wire.Request, _ io.Writer) error {
	_, err := f(ctx, req)
	return err
}

func connect(t *testing.T, nodes ...wire.Backend) *Conn {
	c := New(Config{Nodes: nodes, Remote: true})
	t.Cleanup(c.Close)
	return c
}

// scripted returns a connection whose attempts end with these errors, of which the last
// repeats. It also returns the requests that were sent.
func scripted(t *testing.T, errs ...error) (*Conn, *[]wire.Request) {
	var sent []wire.Request
	return connect(t, backendFunc(func(_ context.Context, req wire.Request) (any, error) {
		sent = append(sent, req)
		return nil, errs[min(len(sent), len(errs))-1]
	})), &sent
}

func refusal(code api.Code) *api.Error { return code.Errorf("scripted") }

var (
	errLost = errors.New("connection reset")

	readRequest   = wire.Request{Op: wire.GetTopic.Op, In: &wire.TopicRequest{}}
	writeRequest  = wire.Request{Op: wire.DeleteTopic.Op, In: &wire.DeleteTopicRequest{}}
	commitRequest = wire.Request{Op: wire.Commit.Op, In: &encoded.Batch{}}
)

func TestAFailureSaysWhetherAWriteMayHaveHappened(t *testing.T) {
	for name, c := range map[string]struct {
		req  wire.Request
		errs []error
		want api.Code
		// attempts is 0 if the call retries until its timeout.
		attempts int
	}{
		"success after an outage":           {writeRequest, []error{refusal(api.ErrUnavailable), refusal(api.ErrOverloaded), errLost, nil}, "", 4},
		"a refusal is final":                {writeRequest, []error{refusal(api.ErrConflict)}, api.ErrConflict, 1},
		"a full disk is final":              {writeRequest, []error{refusal(api.ErrDiskFull)}, api.ErrDiskFull, 1},
		"a write that was never accepted":   {writeRequest, []error{refusal(api.ErrUnavailable)}, api.ErrUnavailable, 0},
		"a write whose reply was lost":      {writeRequest, []error{errLost, refusal(api.ErrUnavailable)}, api.ErrOutcomeUnknown, 0},
		"a read whose reply was lost":       {readRequest, []error{errLost}, api.ErrUnavailable, 0},
		"the state machine settles a doubt": {writeRequest, []error{errLost, refusal(api.ErrTopicNotFound)}, api.ErrTopicNotFound, 2},
		"one node's refusal does not":       {writeRequest, []error{errLost, refusal(api.ErrForbidden)}, api.ErrOutcomeUnknown, 2},
		"nor does that of a whole request":  {commitRequest, []error{errLost, refusal(api.ErrTooLarge)}, api.ErrOutcomeUnknown, 2},
		"nor one with a code that is newer": {writeRequest, []error{errLost, errors.Join(refusal(api.ErrInvalid), wire.ErrNewerCode)}, api.ErrOutcomeUnknown, 2},
		"a read has no doubt to be left in": {readRequest, []error{errLost, refusal(api.ErrForbidden)}, api.ErrForbidden, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				conn, sent := scripted(t, c.errs...)
				began := time.Now()
				_, err := conn.Call(t.Context(), c.req)
				if api.CodeOf(err) != c.want || (err == nil) != (c.want == "") {
					t.Errorf("got %v", err)
				}
				if last := api.CodeOf(c.errs[len(c.errs)-1]); last != c.want && last != "" && errors.Is(err, last) {
					t.Errorf("%v also matches %s, which says that nothing happened", err, last)
				}
				if took := time.Since(began); c.attempts == 0 && (took < defaultRetryTimeout || took > defaultRetryTimeout+maxRetryPause) {
					t.Errorf("it gave up after %v", took)
				} else if c.attempts > 0 && len(*sent) != c.attempts {
					t.Errorf("it made %d attempts", len(*sent))
				}
				for _, req := range *sent {
					if req.ID != (*sent)[0].ID || (req.ID == wire.RequestID{}) != (req.Op.Retry == wire.RetryRead) {
						t.Fatalf("an attempt has the ID %v, and the first %v", req.ID, (*sent)[0].ID)
					}
				}
			})
		})
	}
}

func TestAWrongClockIsCorrectedOnlyIfNoAttemptCanHaveSucceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expired := refusal(api.ErrUnavailable)
		expired.Now = time.Now().Add(time.Hour)
		conn, sent := scripted(t, expired, nil)
		testkit.Must(conn.Call(t.Context(), writeRequest))
		if first, second := (*sent)[0].ID, (*sent)[1].ID; first.ID == second.ID || !second.Deadline.Equal(expired.Now.Add(requestIDLifetime)) {
			t.Errorf("it sent %v, and then %v", first, second)
		}

		conn, _ = scripted(t, errLost, expired, nil)
		_, err := conn.Call(t.Context(), writeRequest)
		testkit.WantCode(t, err, api.ErrOutcomeUnknown)
	})
}

func TestAWriteIsNotRetriedOnceTheClusterMayHaveForgottenIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, sent := scripted(t, errLost)
		conn.cfg.RetryTimeout = time.Hour
		_, err := conn.Call(t.Context(), writeRequest)
		testkit.WantCode(t, err, api.ErrOutcomeUnknown)
		if left := time.Until((*sent)[0].ID.Deadline); left < attemptTimeout {
			t.Errorf("the last attempt had only %v to arrive", left)
		}
	})
}

func TestAnEndedContextIsReportedWithTheOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for failure, want := range map[error]api.Code{errLost: api.ErrOutcomeUnknown, refusal(api.ErrUnavailable): api.ErrUnavailable} {
			conn, _ := scripted(t, failure)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := conn.Call(ctx, writeRequest)
			cancel()
			if !errors.Is(err, want) || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("after %v: got %v", failure, err)
			}
		}
	})
}

func hang(ctx context.Context, _ wire.Request) (any, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAnAttemptTimesOutAfterItsOwnWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, attempts := time.Now(), 0
		conn := connect(t, backendFunc(func(ctx context.Context, req wire.Request) (any, error) {
			if attempts++; attempts == 1 {
				return hang(ctx, req)
			}
			return &wire.Page{}, nil
		}))
		var request wire.ReadRequest
		request.Wait = time.Minute
		testkit.Must(wire.Read.Call(t.Context(), conn, &request))
		if took := time.Since(began).Truncate(time.Second); took != time.Minute+attemptTimeout {
			t.Errorf("it took %v", took)
		}
	})
}

func TestCloseEndsACallAndRefusesTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := connect(t, backendFunc(hang))
		time.AfterFunc(time.Second, conn.Close)
		_, err := conn.Call(t.Context(), writeRequest)
		testkit.WantCode(t, err, api.ErrOutcomeUnknown)
		_, err = conn.Call(t.Context(), writeRequest)
		testkit.WantCode(t, err, api.ErrUnavailable)
	})
}

func TestADownloadIsNotRetried(t *testing.T) {
	conn, sent := scripted(t, errLost, nil)
	if err := conn.Download(t.Context(), wire.Request{}, io.Discard); !errors.Is(err, errLost) || len(*sent) != 1 {
		t.Errorf("got %v after %d attempts", err, len(*sent))
	}
}

func TestAGracePeriodBeginsWhenItsParentEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		parent, cancelParent := context.WithTimeout(t.Context(), time.Minute)
		defer cancelParent()
		ctx, cancel := WithGracePeriod(parent, time.Second)
		defer cancel()
		if <-ctx.Done(); time.Since(began) != time.Minute+time.Second {
			t.Errorf("it ended after %v", time.Since(began))
		}
	})
}
