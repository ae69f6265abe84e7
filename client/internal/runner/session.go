package runner

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Config describes a consumer's instances. It has no defaults.
type Config struct {
	Conn *rpc.Conn
	// Coordinator hands out the records and counts their failures. It is Conn, except
	// for an in-memory view.
	Coordinator wire.Backend
	Log         *slog.Logger
	Declaration *wire.DeclareRequest

	// LeaseTTL is 0 if the coordinator's leases never expire. No heartbeats are sent then.
	LeaseTTL time.Duration
	// PageTimeout is the deadline of a page's handlers.
	PageTimeout time.Duration
	// DrainTimeout is how long handlers may go on after a shutdown has begun.
	DrainTimeout time.Duration
	// PageSize bounds a page's records, and Concurrency the pages or jobs in progress.
	PageSize, Concurrency int
}

// Identity names an instance in reports.
type Identity struct{ Instance, Host string }

// NewIdentity returns an identity that no other instance has had.
func NewIdentity() Identity {
	host, _ := os.Hostname()
	return Identity{Instance: fmt.Sprintf("%d-%s", os.Getpid(), rand.Text()[:12]), Host: host}
}

// Session is one instance's membership of a consumer, and holds all that keeps it alive.
// Call Declare, run KeepAlive in a goroutine, call Poll as often as needed, and then Leave.
type Session struct {
	Config
	Identity
	key api.ConsumerKey
	// sequence numbers the polls, so that the coordinator can ignore one that arrives late.
	sequence atomic.Uint64
	// joined is signalled by each poll that may have made the instance a member.
	joined chan struct{}

	// Only the polling goroutine uses these.
	declared bool
	failures int      // consecutive failed calls
	logged   api.Code // the code of the last of them that was logged

	// Only the heartbeat goroutine uses these.
	member bool
	stamp  string // of the last assignment that a heartbeat returned
	// hookDue says that this assignment asked for the reset hook or the switch.
	hookDue bool
}

// NewSession returns a session that has sent nothing yet.
func NewSession(cfg Config, id Identity) *Session {
	return &Session{Config: cfg, Identity: id, key: cfg.Declaration.ConsumerKey, joined: newSignal()}
}

// Declare creates or updates the consumer.
func (s *Session) Declare(ctx context.Context) error {
	_, err := wire.Declare.Call(ctx, s.Coordinator, s.Declaration)
	s.declared = err == nil
	return err
}

// declareWithRetry waits out an unreachable cluster. If the consumer has a higher version
// it returns nil and leaves s.declared false: the instance then idles, and declares only
// once a poll succeeds, which means that the consumer was rolled back to its version.
//
// An instance never declares again after a success. Doing so when it is superseded, or
// finds the consumer gone, would undo an operator's rollback or deletion.
func (s *Session) declareWithRetry(ctx context.Context) error {
	for {
		err := s.Declare(ctx)
		if err == nil || ctx.Err() != nil || api.CodeOf(err) == api.ErrSuperseded {
			return nil
		}
		if err := s.backOff(ctx, err); err != nil {
			return fmt.Errorf("declare: %w", err)
		}
	}
}

// backOff follows a failed declare, poll or receive. It returns an error if no retry can
// help. Otherwise it logs the cause once, and sleeps.
func (s *Session) backOff(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return nil
	case s.Conn.Err() != nil:
		return s.Conn.Err()
	case !rpc.IsRetryable(err) && !IsOwnershipLost(err):
		return err
	}
	if code := api.CodeOf(err); code != s.logged {
		s.logged = code
		s.Log.Warn("consumer is idle", "reason", err)
	}
	sleepAfterFailure(ctx, s.failures)
	s.failures++
	return nil
}

// resetBackoff follows a successful poll or receive.
func (s *Session) resetBackoff() {
	if s.logged != "" {
		s.Log.Info("consumer is going on")
	}
	s.failures, s.logged = 0, ""
}

// NewPoll returns the next poll, for the caller to fill in. It supersedes all earlier ones.
func (s *Session) NewPoll() *wire.PollRequest {
	return &wire.PollRequest{
		ConsumerKey: s.key, Instance: s.Instance, Host: s.Host, Version: s.Declaration.Version,
		LeaseTTL: s.LeaseTTL, Sequence: s.sequence.Add(1), Limit: s.PageSize,
	}
}

// Poll joins the consumer if the instance is not a member, and asks for records.
func (s *Session) Poll(ctx context.Context, req *wire.PollRequest) (*wire.PollReply, error) {
	reply, err := wire.Poll.Call(ctx, s.Coordinator, req)
	if err == nil || ctx.Err() != nil || rpc.IsRetryable(err) {
		notify(s.joined)
	}
	return reply, err
}

// KeepAlive renews the instance's leases until ctx ends.
func (s *Session) KeepAlive(ctx context.Context) {
	for ctx.Err() == nil {
		s.heartbeat(ctx)
	}
}

// heartbeat renews the leases once, and waits up to a third of their TTL for the assignment
// to change. An instance that is no longer a member gets an empty assignment and fenced.
// The assignment is nil if nothing has changed, the call failed, or it only waited for a poll
// to join.
//
// The renewal is part of the connection's keep-alive. The instance sends a heartbeat of its own
// to fetch its assignment, and to renew if keep-alives are refused or fail.
func (s *Session) heartbeat(ctx context.Context) (a *wire.Assignment, changed, fenced bool) {
	if !s.member {
		select {
		case <-s.joined:
			s.member = true
		case <-ctx.Done():
		}
		return nil, false, false
	}
	req := &wire.HeartbeatRequest{ConsumerKey: s.key, Instance: s.Instance, Stamp: s.stamp}
	if s.stamp != "" {
		due, err := s.Conn.KeepAlive(ctx, wire.KeptInstance{ConsumerKey: s.key, Instance: s.Instance, Stamp: s.stamp}, s.heartbeatInterval())
		if err != nil {
			req.Wait = s.heartbeatInterval()
		} else if !due && !s.hookDue {
			return nil, false, false
		}
	}
	a, err := wire.Heartbeat.Call(ctx, s.Coordinator, req)
	if fenced = IsOwnershipLost(err); fenced {
		a, s.member = &wire.Assignment{}, false
	} else if err != nil {
		rpc.Sleep(ctx, s.heartbeatInterval()/4)
		return nil, false, false
	}
	s.stamp, s.hookDue = a.Stamp, a.Clear || a.Switch
	return a, a.Stamp != req.Stamp, fenced
}

func (s *Session) heartbeatInterval() time.Duration { return min(s.LeaseTTL/3, api.MaxWait) }

// fail reports a failed record. The coordinator applies the failure policy: it holds the
// record back for the back-off, skips it, or halts.
func (s *Session) fail(ctx context.Context, r *Record, cause error) error {
	s.Log.Warn("record failed", "topic", r.Topic, "position", r.Position, "attempt", r.Attempt, "error", cause)
	c := Classify(cause)
	req := &wire.FailRequest{
		ConsumerKey: s.key, Lease: r.Lease, Position: r.Position, Attempt: r.Attempt,
		Error: c.Text, Transient: c.Transient, Halt: c.Halt,
	}
	if c.Delay != nil {
		req.Delay = *c.Delay
	}
	_, err := wire.Fail.Call(ctx, s.Coordinator, req)
	return err
}

// Leave hands the instance's leases to the others. Having lost them already is no error.
func (s *Session) Leave(ctx context.Context) error {
	_, err := wire.Leave.Call(ctx, s.Coordinator, &wire.LeaveRequest{ConsumerKey: s.key, Instance: s.Instance, Sequence: s.sequence.Load()})
	if IsOwnershipLost(err) {
		return nil
	}
	return err
}
