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
	"github.com/logd/logd/internal/rpc"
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
	// handoverCheckInterval bounds a poll that has uncommitted records, since it does
	// not return for a handover that began before it.
	handoverCheckInterval = 500 * time.Millisecond
	// maxUnsure bounds the commits of unknown outcome that an instance remembers.
	maxUnsure = 16
)

// Group is one instance of a consumer group, for a loop of your own: poll, handle,
// commit. It is for use by one goroutine, and keeps its leases alive by itself.
type Group struct {
	def  *definition
	key  api.ConsumerKey
	id   runner.Identity
	mode CommitMode

	sequence uint64
	// held reach from each lease's checkpoint to the end of what Poll has returned.
	held map[string]api.Lease
	// handled is held as it was when the last Poll began.
	handled   []api.Lease
	committed time.Time
	// unsure holds the moves of commits whose outcome is not known.
	unsure [][]api.Lease
	// warned says that Poll has returned early for the sake of a handover.
	warned bool

	life    context.Context
	end     context.CancelFunc
	beating sync.WaitGroup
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
	if _, err := wire.Declare.Call(ctx, c.conn(), &def.declaration); err != nil {
		return nil, err
	}
	g := &Group{def: def, key: key, id: runner.NewIdentity(), mode: mode, held: map[string]api.Lease{}, committed: time.Now()}
	g.life, g.end = c.conn().Bind(context.Background())
	g.beating.Go(g.beat)
	return g, nil
}

func (g *Group) beat() {
	interval := min(g.def.cfg.LeaseTTL/3, api.MaxWait)
	req := wire.HeartbeatRequest{ConsumerKey: g.key, Instance: g.id.Instance, Wait: interval}
	for pause := interval; rpc.Sleep(g.life, pause); {
		// Being no member is no error here: the next poll joins again.
		pause = interval / 2
		if a, err := wire.Heartbeat.Call(g.life, g.def.client.conn(), &req); err == nil {
			req.Stamp, pause = a.Stamp, 0
		}
	}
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
	for due := time.Since(g.committed) >= autoCommitInterval; ; {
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
		messages, revoking, err := g.fetch(ctx, left)
		if err != nil || len(messages) > 0 {
			return messages, err
		}
		due = true
		if revoking && g.mode == CommitManually && !g.warned {
			g.warned = true
			return nil, nil
		}
		if !auto && !time.Now().Before(deadline) {
			return nil, nil
		}
	}
}

// fetch polls once. It reports whether a lease with uncommitted records is wanted
// back, and then returns no records.
func (g *Group) fetch(ctx context.Context, wait time.Duration) (messages []Message, revoking bool, err error) {
	g.sequence++
	req := &wire.PollRequest{
		ConsumerKey: g.key, Instance: g.id.Instance, Host: g.id.Host, Version: g.def.declaration.Version,
		LeaseTTL: g.def.cfg.LeaseTTL, Sequence: g.sequence, Limit: g.def.cfg.PageSize, Wait: wait,
	}
	for _, l := range g.uncommitted() {
		if l.Revoking && g.warned {
			delete(g.held, l.Token)
		} else {
			req.Held = append(req.Held, wire.Held{Lease: l.Token, After: l.To})
		}
	}
	g.warned = false
	reply, err := wire.Poll.Call(ctx, g.def.client.conn(), req)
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
	// Leases that are lost stay in held until a commit is told so.
	maps.DeleteFunc(g.held, func(_ string, l api.Lease) bool { return l.To == l.From })
	// Progress over records that are filtered out needs nobody's consent, unless it
	// would take a single owner past records that are not committed.
	free := len(messages) == 0 && (reply.Distribution != api.SingleOwner || len(g.held) == 0)
	var now []api.Lease
	for _, l := range reply.Leases {
		have, working := g.held[l.Token]
		if working {
			l.From = have.From
		}
		g.held[l.Token] = l
		if l.To > l.From && (g.mode == CommitFirst || free && !working) {
			now = append(now, l)
		}
	}
	lost, err := g.commit(ctx, now)
	if err != nil && !runner.IsOwnershipLost(err) {
		for _, l := range now {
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

// commit commits as many of the leases as it can, and returns and forgets those that
// are not this instance's to commit. After any other error it forgets nothing.
func (g *Group) commit(ctx context.Context, leases []api.Lease) (lost []api.Lease, err error) {
	for len(leases) > 0 {
		_, refused := g.def.client.conn().Commit(ctx, &api.Commit{Checkpoints: leases})
		if refused == nil {
			g.moved(leases)
			break
		}
		if errors.Is(refused, api.ErrOutcomeUnknown) {
			g.unsure = append(g.unsure[max(len(g.unsure)-maxUnsure+1, 0):], leases)
		}
		if !runner.IsOwnershipLost(refused) {
			return lost, refused
		}
		refusal, _ := errors.AsType[*api.Error](refused)
		if g.wentThrough(refusal) {
			for i := range leases {
				leases[i].From = g.held[leases[i].Token].From
			}
			leases = slices.DeleteFunc(leases, func(l api.Lease) bool { return l.To <= l.From })
			continue
		}
		err = refused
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

// moved notes that leases have been committed.
func (g *Group) moved(leases []api.Lease) {
	g.committed, g.unsure = time.Now(), nil
	for _, l := range leases {
		if now, ok := g.held[l.Token]; ok {
			now.From = l.To
			g.held[l.Token] = now
		}
	}
}

// wentThrough reports whether a refusal shows that an unsure commit has happened,
// and then notes that.
func (g *Group) wentThrough(refusal *api.Error) bool {
	if refusal == nil || refusal.Code != api.ErrCheckpointMoved {
		return false
	}
	for _, leases := range g.unsure {
		if slices.ContainsFunc(leases, func(l api.Lease) bool { return l.Topic == refusal.Topic && l.To == refusal.Position }) {
			g.moved(leases)
			return true
		}
	}
	return false
}

// Seek moves the whole group, on every instance, to another place in the log. To
// move one topic or partition, use [Consumer.Reset].
func (g *Group) Seek(ctx context.Context, to api.Start) error {
	_, err := wire.Reset.Call(ctx, g.def.client.conn(), &wire.ResetRequest{ConsumerKey: g.key, Reset: api.Reset{To: to}})
	if err == nil {
		clear(g.held)
		g.handled = nil
	}
	return err
}

// Close hands the instance's partitions to the others at once. It never commits
// what the last Poll returned, which may not have been handled: call Commit for that.
func (g *Group) Close() error {
	defer g.beating.Wait()
	defer g.end()
	if g.life.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(g.life, runner.ShutdownTimeout)
	defer cancel()
	var err error
	if g.mode == CommitAutomatically {
		_, err = g.commit(ctx, slices.DeleteFunc(g.handled, func(l api.Lease) bool {
			now, ok := g.held[l.Token]
			return !ok || now.From != l.From
		}))
	}
	if err == nil || runner.IsOwnershipLost(err) {
		_, err = wire.Leave.Call(ctx, g.def.client.conn(), &wire.LeaveRequest{ConsumerKey: g.key, Instance: g.id.Instance, Sequence: g.sequence})
	}
	if runner.IsOwnershipLost(err) {
		return nil
	}
	return err
}
