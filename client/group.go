package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// CommitMode says when a [Group] commits its checkpoints.
type CommitMode int

const (
	// CommitManually commits only in [Group.Commit]: at least once.
	CommitManually CommitMode = iota
	// CommitAutomatically makes Poll commit what earlier polls returned, every 5
	// seconds and whenever it finds nothing to read: at least once.
	CommitAutomatically
	// CommitFirst commits records before Poll returns them: at most once.
	CommitFirst
)

const (
	autoCommitInterval = 5 * time.Second
	// handoverCheckInterval bounds a poll's wait while there are uncommitted records, because
	// a long poll does not return for a handover that began before it.
	handoverCheckInterval = 500 * time.Millisecond
	// maxUnknownCommits bounds the commits of unknown outcome that an instance remembers.
	maxUnknownCommits = 16
)

// Group is one instance of a consumer group, for a loop of your own: poll, handle,
// commit. It is for use by one goroutine, and keeps its leases alive by itself.
type Group struct {
	session *runner.Session
	key     api.ConsumerKey
	mode    CommitMode

	// held maps tokens to leases. Each reaches from its checkpoint to the end of what Poll
	// has returned.
	held map[string]api.Lease
	// handled is what was uncommitted when the last Poll began, which the caller has finished with.
	handled    []api.Lease
	lastCommit time.Time
	// unknownCommits holds the checkpoints of the commits whose outcome is not known.
	unknownCommits [][]api.Lease
	// warnedOfHandover says that the last Poll returned early, to let the caller commit.
	warnedOfHandover bool

	// life ends when the instance or its client is closed.
	life       context.Context
	end        context.CancelFunc
	heartbeats sync.WaitGroup
}

// Join declares a consumer group, and returns an instance of it. Close that when
// you are done.
func (c *Client) Join(ctx context.Context, name string, cfg ConsumerConfig, mode CommitMode) (*Group, error) {
	key := api.ConsumerKey{Type: api.Group, Name: name}
	def := newDefinition(c, key, cfg)
	if mode < CommitManually || mode > CommitFirst {
		return nil, validate.Invalid("mode", "%d is none of CommitManually, CommitAutomatically and CommitFirst", mode)
	}
	if def.err != nil {
		return nil, def.err
	}
	session := runner.NewSession(def.runnerConfig(), runner.NewIdentity())
	if err := session.Declare(ctx); err != nil {
		return nil, err
	}
	g := &Group{session: session, key: key, mode: mode, held: map[string]api.Lease{}, lastCommit: time.Now()}
	g.life, g.end = c.conn().Bind(context.Background())
	g.heartbeats.Go(func() { session.KeepAlive(g.life) })
	return g, nil
}

// Poll returns the next records of this instance's partitions, in position order.
// It waits up to wait for some, and returns none if that passes.
//
// With CommitManually it also returns none, early, when a partition with
// uncommitted records is to be handed over. Commit then, or the next Poll gives the
// partition up and its new owner gets those records again.
func (g *Group) Poll(ctx context.Context, wait time.Duration) ([]Message, error) {
	if g.life.Err() != nil {
		return nil, api.ErrInvalid.Errorf("this instance of %s, or its client, is closed", g.key)
	}
	g.handled = g.uncommitted()
	deadline := time.Now().Add(wait)
	for due := time.Since(g.lastCommit) >= autoCommitInterval; ; {
		auto := g.mode == CommitAutomatically && len(g.uncommitted()) > 0
		if auto && due {
			if _, err := g.commit(ctx, g.uncommitted()); err != nil && !runner.IsOwnershipLost(err) {
				return nil, err
			}
			auto = false
		}
		left := min(max(time.Until(deadline), 0), api.MaxWait)
		if auto {
			left = 0
		} else if len(g.uncommitted()) > 0 {
			left = min(left, handoverCheckInterval)
		}
		messages, revoking, err := g.pollOnce(ctx, left)
		if err != nil || len(messages) > 0 {
			return messages, err
		}
		due = true
		if revoking && g.mode == CommitManually && !g.warnedOfHandover {
			g.warnedOfHandover = true
			return nil, nil
		}
		if !auto && !time.Now().Before(deadline) {
			return nil, nil
		}
	}
}

// pollOnce sends one poll. If a lease with uncommitted records is being revoked, it reports
// that and returns no records.
func (g *Group) pollOnce(ctx context.Context, wait time.Duration) (messages []Message, revoking bool, err error) {
	req := g.session.NewPoll()
	req.Wait = wait
	for _, l := range g.uncommitted() {
		if l.Revoking && g.warnedOfHandover {
			delete(g.held, l.Token)
		} else {
			req.Held = append(req.Held, wire.Held{Lease: l.Token, After: l.To})
		}
	}
	g.warnedOfHandover = false
	reply, err := g.session.Poll(ctx, req)
	if err != nil {
		return nil, false, err
	}
	for _, l := range reply.Leases {
		if have, ok := g.held[l.Token]; ok && l.Revoking && have.To > have.From {
			have.Revoking, revoking = true, true
			g.held[l.Token] = have
		}
	}
	if revoking {
		return nil, true, nil
	}

	for r := range runner.Records(reply) {
		messages = append(messages, newMessage(&r))
	}
	// A lost lease with uncommitted records stays in held, so that Commit reports the loss.
	maps.DeleteFunc(g.held, func(_ string, l api.Lease) bool { return l.To == l.From })
	// Progress over filtered-out records is committed at once in every mode, unless that
	// would take a single owner past uncommitted records.
	onlyFiltered := len(messages) == 0 && (reply.Distribution != api.SingleOwner || len(g.held) == 0)
	var commitNow []api.Lease
	for _, l := range reply.Leases {
		have, uncommitted := g.held[l.Token]
		if uncommitted {
			l.From = have.From
		}
		g.held[l.Token] = l
		if l.To > l.From && (g.mode == CommitFirst || onlyFiltered && !uncommitted) {
			commitNow = append(commitNow, l)
		}
	}
	lost, err := g.commit(ctx, commitNow)
	if err != nil && !runner.IsOwnershipLost(err) {
		for _, l := range commitNow {
			delete(g.held, l.Token) // Their records are not returned, so nothing may commit them.
		}
		return nil, false, err
	}
	return slices.DeleteFunc(messages, func(m Message) bool {
		return slices.ContainsFunc(lost, func(l api.Lease) bool { return l.Topic == m.Topic && l.Partition == m.Partition })
	}), false, nil
}

func (g *Group) uncommitted() []api.Lease {
	return slices.DeleteFunc(slices.Collect(maps.Values(g.held)), func(l api.Lease) bool { return l.To == l.From })
}

// Commit moves the checkpoints past everything that Poll has returned. If some
// partitions have gone to another instance it commits the rest, and returns
// api.ErrFenced; their new owners get those records again. If the cluster was out
// of reach or ctx ended, call it again.
func (g *Group) Commit(ctx context.Context) error {
	_, err := g.commit(ctx, g.uncommitted())
	return err
}

// commit commits as many of the leases as it can. It forgets and returns those that this
// instance has lost. Any other error leaves the leases in held, for another try.
func (g *Group) commit(ctx context.Context, leases []api.Lease) (lost []api.Lease, err error) {
	for len(leases) > 0 {
		_, commitErr := g.session.Conn.Commit(ctx, &api.Commit{Checkpoints: leases})
		if commitErr == nil {
			g.noteCommitted(leases)
			break
		}
		if errors.Is(commitErr, api.ErrOutcomeUnknown) {
			g.unknownCommits = append(g.unknownCommits[max(len(g.unknownCommits)-maxUnknownCommits+1, 0):], leases)
		}
		if !runner.IsOwnershipLost(commitErr) {
			return lost, commitErr
		}
		refusal, _ := errors.AsType[*api.Error](commitErr)
		if g.resolveUnknownCommit(refusal) {
			for i := range leases {
				leases[i].From = g.held[leases[i].Token].From
			}
			leases = slices.DeleteFunc(leases, func(l api.Lease) bool { return l.To <= l.From })
			continue
		}
		err = commitErr
		before := len(lost)
		leases = slices.DeleteFunc(leases, func(l api.Lease) bool {
			if refusal != nil && len(refusal.Leases) > 0 && !slices.Contains(refusal.Leases, l.Token) {
				return false
			}
			lost = append(lost, l)
			delete(g.held, l.Token)
			return true
		})
		if len(lost) == before {
			return append(lost, leases...), err
		}
	}
	return lost, err
}

// noteCommitted moves the held leases past a commit.
func (g *Group) noteCommitted(leases []api.Lease) {
	g.lastCommit, g.unknownCommits = time.Now(), nil
	for _, l := range leases {
		if current, ok := g.held[l.Token]; ok {
			current.From = l.To
			g.held[l.Token] = current
		}
	}
}

// resolveUnknownCommit reports whether a refusal shows that a commit of unknown outcome did
// happen. If so, it notes that commit.
func (g *Group) resolveUnknownCommit(refusal *api.Error) bool {
	if refusal == nil || refusal.Code != api.ErrCheckpointMoved {
		return false
	}
	for _, leases := range g.unknownCommits {
		if slices.ContainsFunc(leases, func(l api.Lease) bool { return l.Topic == refusal.Topic && l.To == refusal.Position }) {
			g.noteCommitted(leases)
			return true
		}
	}
	return false
}

// Seek moves the whole group, on every instance, to another place in the log. To
// move one topic or partition, use [Consumer.Reset].
func (g *Group) Seek(ctx context.Context, to api.Start) error {
	_, err := wire.Reset.Call(ctx, g.session.Conn, &wire.ResetRequest{ConsumerKey: g.key, Reset: api.Reset{To: to}})
	if err == nil {
		clear(g.held)
		g.handled = nil
	}
	return err
}

// Close hands the instance's partitions to the others at once. It never commits
// what the last Poll returned, which may not have been handled: call Commit for that.
func (g *Group) Close() error {
	defer g.heartbeats.Wait()
	defer g.end()
	if g.life.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(g.life, runner.ShutdownTimeout)
	defer cancel()
	var err error
	if g.mode == CommitAutomatically {
		_, err = g.commit(ctx, slices.DeleteFunc(g.handled, func(l api.Lease) bool {
			current, ok := g.held[l.Token]
			return !ok || current.From != l.From
		}))
	}
	if err != nil && !runner.IsOwnershipLost(err) {
		return err
	}
	return g.session.Leave(ctx)
}
