package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// queue is a workload whose workers finish, return or abandon jobs. Finishing is one
// commit, of the acknowledgement and a record. Jobs are dropped once consumed.
type queue struct {
	name string
	// ordered is by key. Only the other kind has dead letters, which change the order.
	ordered bool
}

const ackTimeout = 800 * time.Millisecond

func queueWorkload(name string, ordered bool) workload {
	q := queue{name, ordered}
	return workload{name: name, start: q.start, check: q.check, quota: map[string]int{q.kind("append"): 20, q.kind("ack"): 10}}
}

func (q queue) kind(operation string) string { return q.name + "." + operation }
func (q queue) key() api.ConsumerKey         { return api.ConsumerKey{Type: api.Queue, Name: q.name} }
func (q queue) jobs() string                 { return q.name + ".jobs" }
func (q queue) done() string                 { return q.name + ".done" }

// delivery is a job that a worker has received.
type delivery struct {
	entry
	Receipt string `json:"receipt"`
}

func (q queue) start(ctx context.Context, r *run) (func(context.Context) error, error) {
	settings := api.ConsumerSettings{
		Topics: []string{q.jobs()}, AckTimeout: ackTimeout, MaxAttempts: 2, OrderedByKey: &q.ordered,
		Backoff: api.Backoff{Initial: 50 * time.Millisecond, Max: 200 * time.Millisecond},
	}
	if q.ordered {
		settings.MaxAttempts = unlimitedAttempts
	}
	err := errors.Join(
		r.declare(ctx, api.TopicSettings{Partitions: 3, Retention: api.Retention{UntilConsumed: new(true)}}, q.jobs()),
		r.declare(ctx, api.TopicSettings{}, q.done()),
	)
	if err == nil {
		_, err = wire.Declare.Call(ctx, r.retryingBackend(), &wire.DeclareRequest{ConsumerKey: q.key(), ConsumerSettings: settings})
	}
	if err != nil {
		return nil, err
	}
	r.each(q.name+"-producer", 1, 120*time.Millisecond, func(ctx context.Context, p *process) {
		if p.oneIn(30) {
			_ = p.record(q.kind("redrive"), "", nil, func() error { return q.redrive(ctx, r) })
		}
		_ = p.appendID(ctx, q.kind("append"), q.jobs(), logKey(p), 0)
	})
	r.each(q.name+"-worker", 2, 150*time.Millisecond, func(ctx context.Context, p *process) { q.work(ctx, p, true) })

	last := r.process(q.name + "-drainer")
	return func(ctx context.Context) error {
		for q.work(ctx, last, false) {
		}
		if err := q.redrive(ctx, r); err != nil {
			return err
		}
		report, err := r.direct.Consumer(api.Queue, q.name).Report(ctx)
		if err != nil {
			return err
		}
		if pending := report.Topics[0].Pending; report.State != api.Running || *report.Queue != (api.QueueCounts{}) || pending == nil || *pending > 0 {
			return fmt.Errorf("%s is %s, with halt %+v, %+v and %s", q.name, report.State, report.Halt, *report.Queue, brief(report.Topics))
		}
		return r.readFinal(ctx, q.kind("final"), q.done())
	}, nil
}

func (q queue) redrive(ctx context.Context, r *run) error {
	_, err := r.client.Consumer(api.Queue, q.name).Redrive(ctx)
	return err
}

// work takes some jobs, and reports whether there were any.
func (q queue) work(ctx context.Context, p *process, faulty bool) bool {
	var got []delivery
	_ = p.recordAtAnyNode(q.kind("receive"), &got, func(node nodeClient) (err error) {
		got, err = node.receive(ctx, q.key(), p.name, 1+p.IntN(5))
		return err
	})
	for _, d := range got {
		switch choice := p.IntN(20); {
		case faulty && choice < 2: // It times out.
		case faulty && choice < 4:
			_ = p.recordAtAnyNode(q.kind("nack"), d, func(node nodeClient) error {
				req := &wire.NackRequest{ConsumerKey: q.key(), Receipts: []string{d.Receipt}, Error: "returned"}
				_, err := node.Call(ctx, wire.Request{Op: wire.Nack.Op, In: req, ID: newRequestID()})
				return err
			})
		default:
			if faulty && choice == 4 {
				rpc.Sleep(ctx, ackTimeout*3/2) // By then another worker may have it.
			}
			_ = p.recordAtAnyNode(q.kind("ack"), d, func(node nodeClient) error {
				_, err := node.commit(ctx, newRequestID(), api.Commit{Acks: []string{d.Receipt}, Records: []api.Draft{draft(q.done(), d.Key, d.ID, 0)}})
				return err
			})
		}
	}
	return len(got) > 0
}

func (q queue) check(c *checker) {
	final, found := finalOf[[]entry](c, q.kind("final"))
	if !found {
		return
	}
	checkWrites(c, opsOf[entry](c, "", q.kind("append")), final.op, final.v)

	acked := map[string]typed[delivery]{}
	for _, ack := range opsOf[delivery](c, ok, q.kind("ack")) {
		if first, twice := acked[ack.v.ID]; twice {
			c.report("acknowledged-twice", ack.op, "%s was also acknowledged at %v", ack.v.ID, first.Call)
		}
		acked[ack.v.ID] = ack
	}
	positions := map[string]api.Position{}
	for _, receive := range opsOf[[]delivery](c, ok, q.kind("receive")) {
		for _, d := range receive.v {
			positions[d.ID] = d.Position
			if ack, done := acked[d.ID]; done && ack.Return < receive.Call {
				c.report("came-back", receive.op, "%s had been acknowledged at %v", d.ID, ack.Return)
			}
		}
	}
	if !q.ordered {
		return
	}
	latest := map[string]api.Position{}
	for _, e := range final.v {
		if positions[e.ID] < latest[e.Key] {
			c.report("disorder", final.op, "job %d of key %s was finished after job %d", positions[e.ID], e.Key, latest[e.Key])
		}
		latest[e.Key] = positions[e.ID]
	}
}
