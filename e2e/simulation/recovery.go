package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/api"
)

// slowRecovery is the time after the last fault from which a recovery is reported.
const slowRecovery = 5 * time.Second

// awaitRecovery waits until every client can write and read, so every node too, every node votes,
// and every consumer has handled a new record.
func (e *era) awaitRecovery() bool {
	began, stage := now(), ""
	timed := func(name string, try func(context.Context) error) bool {
		before := now()
		ok := e.insist(name, try)
		if took := now() - before; took > time.Second {
			stage += fmt.Sprintf(", %v for %s", took.Round(time.Millisecond), name)
		}
		return ok
	}
	var written api.Position
	for _, c := range e.all {
		w := &worker{run: e.run, caller: c}
		if !timed("a write and a read by "+c.name, func(ctx context.Context) error {
			return errors.Join(w.append(ctx, &op{topic: inputTopic, key: "probe", parts: 1}), w.head(ctx))
		}) {
			return false
		}
		written = w.written
	}
	if !timed("a vote for every node", e.allVote) {
		return false
	}
	for _, key := range consumerKeys {
		if !timed("the "+key.Name, func(ctx context.Context) error { return e.operator.Consumer(key.Type, key.Name).Wait(ctx, written) }) {
			return false
		}
	}
	took := now() - began
	e.note("recovered in %v", took.Round(time.Millisecond))
	e.record(func(v *verdict) {
		if v.Slowest = max(v.Slowest, took); took > slowRecovery {
			cause, detail := e.causeOfDelay(began)
			v.Causes.add(cause, 1)
			v.Slow = append(v.Slow, fmt.Sprintf("recovery from %s took %v%s; %s: %s", seconds(began), took.Round(time.Millisecond), stage, cause, detail))
		}
	})
	return true
}

// causeOfDelay looks for a known wait that ended well into a recovery. README.md describes each.
func (e *era) causeOfDelay(began time.Duration) (cause, detail string) {
	late := began + slowRecovery/2
	if exit := time.Duration(e.lastSlowExit.Load()); exit > late {
		return "slow-exit", "a node that had failed ran on until " + seconds(exit)
	}
	if stall := e.network.LastStall(); stall.End.Sub(epoch) > late {
		return "tcp-backoff", fmt.Sprintf("from %s to %s for %v, until %s", stall.From, stall.To, stall.Pause, seconds(stall.End.Sub(epoch)))
	}
	return "unexplained", "see events.log"
}

func (e *era) allVote(ctx context.Context) error {
	cluster, err := e.operator.Cluster(ctx)
	if err == nil && (len(cluster.Members) != len(e.nodes) || slices.ContainsFunc(cluster.Members, func(m api.Member) bool { return !m.Voter })) {
		return fmt.Errorf("the members are %+v", cluster.Members)
	}
	return err
}
