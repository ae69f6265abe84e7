package main

import (
	"context"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// The lease workload has instances compete for the one partition of a group. They
// stall until their lease lapses, release it, and go on using it after that, while
// an operator resets the checkpoint and reads it.
var leaseWorkload = workload{
	name: "lease", start: startLease, check: checkLease,
	quota: map[string]int{"lease.poll": 20, "lease.commit": 10, "lease.report": 10},
}

const (
	leaseTopic = "lease.in"
	// leaseTrail gets a record with each commit, to tell later whether it happened.
	leaseTrail   = "lease.out"
	leaseRecords = 10_000
	leaseTTL     = 700 * time.Millisecond
	// unlimitedAttempts keeps a record from becoming poison because its holders died.
	unlimitedAttempts = 1 << 20
)

var leaseGroup = api.ConsumerKey{Type: api.Group, Name: "lease"}

// leaseOp has an Epoch of 0 where no lease is involved. From is the checkpoint that
// was seen or expected, and To the one that is set.
type leaseOp struct {
	ID    string       `json:"id,omitzero"`
	Epoch api.Epoch    `json:"epoch,omitzero"`
	From  api.Position `json:"from,omitzero"`
	To    api.Position `json:"to,omitzero"`
}

func startLease(ctx context.Context, r *run) (func(context.Context) error, error) {
	if err := r.declare(ctx, api.TopicSettings{Partitions: 1}, leaseTopic, leaseTrail); err != nil {
		return nil, err
	}
	filled, err := r.direct.Commit(ctx, api.Commit{Records: slices.Repeat([]api.Draft{{Topic: leaseTopic, Value: []byte("x")}}, leaseRecords)})
	if err != nil {
		return nil, err
	}
	_, err = wire.Declare.Call(ctx, r.retryingBackend(), &wire.DeclareRequest{ConsumerKey: leaseGroup, ConsumerSettings: api.ConsumerSettings{
		Topics: []string{leaseTopic}, LeaseTTL: leaseTTL, MaxAttempts: unlimitedAttempts,
		Backoff: api.Backoff{Initial: time.Millisecond, Max: time.Millisecond},
	}})
	if err != nil {
		return nil, err
	}
	// Every history begins with a reset, so that the model knows the checkpoint.
	operator := r.process("lease-operator-0")
	if err := operator.resetLease(ctx, r.retryingBackend(), filled.First); err != nil {
		return nil, err
	}

	r.spawn("lease-holder", 3, 70*time.Millisecond, holdLease)
	r.each("lease-operator", 1, 120*time.Millisecond, func(ctx context.Context, p *process) {
		if p.oneIn(25) {
			_ = p.resetLease(ctx, pick(p, p.gateways).binary, filled.First+api.Position(p.IntN(leaseRecords/2)))
			return
		}
		v := &leaseOp{}
		_ = p.recordAtAnyNode("lease.report", v, func(node nodeClient) error {
			report, err := wire.GetConsumer.Call(ctx, node, &leaseGroup)
			if err == nil {
				v.From = report.Topics[0].Partitions[0].Checkpoint
			}
			return err
		})
	})
	return func(ctx context.Context) error { return r.readFinal(ctx, "lease.final", leaseTrail) }, nil
}

func (p *process) resetLease(ctx context.Context, node wire.Backend, to api.Position) error {
	return p.record("lease.reset", "", leaseOp{To: to}, func() error {
		req := &wire.ResetRequest{ConsumerKey: leaseGroup, Reset: api.Reset{To: api.After(to)}}
		_, err := node.Call(ctx, wire.Request{Op: wire.Reset.Op, In: req, ID: newRequestID()})
		return err
	})
}

func holdLease(p *process) func(context.Context) {
	var held, former api.Lease
	return func(ctx context.Context) {
		switch choice := p.IntN(20); {
		case held.Token == "" || choice < 8:
			v := &leaseOp{}
			_ = p.recordAtAnyNode("lease.poll", v, func(node nodeClient) error {
				reply, err := node.poll(ctx, leaseGroup, p.name, 1)
				if err == nil && len(reply.Leases) > 0 {
					if reply.Leases[0].Epoch != held.Epoch {
						former = held
					}
					held = reply.Leases[0]
					v.Epoch, v.From = held.Epoch, held.From
				}
				return err
			})
		case choice == 8:
			rpc.Sleep(ctx, 2*leaseTTL)
		case choice == 9:
			_ = p.recordAtAnyNode("lease.release", leaseOp{Epoch: held.Epoch}, func(node nodeClient) error {
				req := &wire.ReleaseRequest{ConsumerKey: leaseGroup, Instance: p.name, Leases: []api.Lease{held}}
				_, err := node.Call(ctx, wire.Request{Op: wire.Release.Op, In: req, ID: newRequestID()})
				return err
			})
		case choice < 12 && former.Token != "":
			// The range is right, so only the epoch stands in the way.
			former.From = held.From
			_ = p.commitLease(ctx, former)
		case p.commitLease(ctx, held) == nil:
			held.From++
		}
	}
}

// commitLease moves the checkpoint past one record.
func (p *process) commitLease(ctx context.Context, l api.Lease) error {
	l.To = l.From + 1
	v := leaseOp{ID: p.newID(), Epoch: l.Epoch, From: l.From, To: l.To}
	return p.recordAtAnyNode("lease.commit", v, func(node nodeClient) error {
		_, err := node.commit(ctx, newRequestID(), api.Commit{Checkpoints: []api.Lease{l}, Records: []api.Draft{draft(leaseTrail, "", v.ID, 0)}})
		return err
	})
}

// leaseState is a checkpoint, and the lowest epoch that may still be in force. Leases
// are granted and expire without any client operation, so a higher epoch may appear at
// any time, and any may turn out to be fenced. A fenced epoch never becomes valid again.
type leaseState struct {
	Checkpoint api.Position
	Lowest     api.Epoch
	// Highest is the highest epoch that has been seen.
	Highest api.Epoch
}

func stepLease(s leaseState, o typed[leaseOp]) (bool, leaseState) {
	inForce, atFrom := o.v.Epoch >= s.Lowest, o.v.From == s.Checkpoint
	s.Lowest, s.Highest = max(s.Lowest, o.v.Epoch), max(s.Highest, o.v.Epoch)
	switch {
	case o.Kind == "lease.report":
		return atFrom, s
	case o.Kind == "lease.poll":
		return inForce && atFrom, s
	case o.Kind == "lease.reset":
		s.Checkpoint, s.Lowest = o.v.To, s.Highest+1
		return true, s
	case o.Outcome == failed && o.Code == api.ErrCheckpointMoved:
		return inForce && !atFrom, s
	case o.Outcome == failed || o.Kind == "lease.release":
		s.Lowest = max(s.Lowest, o.v.Epoch+1)
		return inForce || o.Outcome == failed, s
	}
	s.Checkpoint = o.v.To
	return inForce && atFrom, s
}

func checkLease(c *checker) {
	final, found := finalOf[[]entry](c, "lease.final")
	if !found {
		return
	}
	committed := checkWrites(c, opsOf[entry](c, "", "lease.commit"), final.op, final.v)
	all := opsOf[leaseOp](c, "", "lease.poll", "lease.commit", "lease.release", "lease.reset", "lease.report")
	owners := map[api.Epoch]string{}
	for _, o := range all {
		if o.Outcome == ok && o.Kind == "lease.poll" && o.v.Epoch != 0 {
			if owner := owners[o.v.Epoch]; owner != "" && owner != o.Process {
				c.report("two-owners", o.op, "epoch %d was also granted to %s", o.v.Epoch, owner)
			}
			owners[o.v.Epoch] = o.Process
		}
	}
	// Operations that cannot affect the result are left out, which keeps the search short.
	all = slices.DeleteFunc(all, func(o typed[leaseOp]) bool {
		_, happened := committed[o.v.ID]
		switch o.Outcome {
		case ok:
			return o.Kind == "lease.poll" && o.v.Epoch == 0
		case failed:
			return o.Code != api.ErrFenced && o.Code != api.ErrCheckpointMoved || o.v.Epoch == 0
		}
		return !happened && o.Kind != "lease.reset"
	})
	linearize(c, leaseGroup.Name, all, stepLease)
}
