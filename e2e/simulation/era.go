package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/wait"
)

// localBytes is how much of plainTopic stays out of the archive, if there is one.
const localBytes = 64 << 10

// era is one cluster's life, from its founding or its restore to the final checks.
type era struct {
	*run
	eraPlan
	last bool
	// firstOp is the ID of its first operation. Earlier ones wrote what was restored.
	firstOp int

	// No fault cuts off the operator's host. pinned has a client of each node there.
	operator caller
	pinned   []caller
	// roaming has a client of the whole cluster on each of clientHosts.
	roaming   []caller
	all       []caller
	consumers []*consumerHost
}

func newEra(r *run, p eraPlan, last bool) *era {
	e := &era{run: r, eraPlan: p, last: last, firstOp: len(r.history.since(0))}
	operator := r.network.Start("operator")
	e.operator = r.connect(operator, "operator", r.nodes...)
	for _, n := range r.nodes {
		e.pinned = append(e.pinned, r.connect(operator, "operator>"+n.name, n))
	}
	for _, host := range clientHosts {
		e.roaming = append(e.roaming, r.connect(r.network.Start(host), host, r.nodes...))
	}
	e.all = slices.Concat(e.pinned, e.roaming)
	e.consumers = []*consumerHost{{run: r, name: "w1"}, {run: r, name: "w2"}}
	return e
}

// found creates the first cluster.
func (e *era) found() bool {
	return e.insist("founding the cluster", func(ctx context.Context) error {
		_, err := e.pinned[0].InitCluster(ctx)
		for _, topic := range append(checkedTopics(), erasedTopic) {
			settings := api.TopicSettings{Partitions: 4}
			if topic == plainTopic && e.plan.Archive {
				settings.Retention.LocalMaxBytes = new(int64(localBytes))
			}
			if err == nil {
				_, err = e.operator.DeclareTopic(ctx, topic, settings)
			}
		}
		for _, consumer := range e.consumers[0].define(e.operator.Client) {
			if err == nil {
				err = consumer.Declare(ctx)
			}
		}
		return err
	})
}

func checkedTopics() []string {
	topics := []string{plainTopic, registerTopic, inputTopic, timerTopic}
	for _, key := range consumerKeys {
		topics = append(topics, key.Name)
	}
	return topics
}

// live runs the workload through the episodes, and checks the result.
func (e *era) live() (next restorePoint) {
	consuming, stopConsumers := context.WithCancel(context.Background())
	defer stopConsumers()
	for _, h := range e.consumers {
		go h.supervise(consuming)
	}
	stopWorkers := e.startWorkers()
	for i, episode := range e.Episodes {
		var backup sync.WaitGroup
		if i == e.BackupIn && !e.last {
			backup.Go(func() { next = e.prepareRestore() })
		}
		e.inject(episode.Faults)
		recovered := e.awaitRecovery()
		if backup.Wait(); !recovered || e.failed() {
			break
		}
		if episode.Verify {
			e.compareReplicas()
		}
	}
	stopWorkers()
	if state, ok := e.readFinalState(); ok {
		e.compareReplicas()
		e.check(state)
		next.log = state.log
	}
	for _, c := range append(e.all, e.operator) {
		_ = c.Close() // It cannot fail.
	}
	return next
}

func (e *era) startWorkers() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	for i := range e.plan.Workers {
		w := &worker{run: e.run, caller: e.roaming[i%len(e.roaming)], random: newRandom(e.Seed + uint64(i)), mixed: i < mixedWorkers}
		if w.register = fmt.Sprint("r", i); w.mixed {
			w.caller, w.register = e.all[i%len(e.all)], fmt.Sprint("shared", i%2)
		}
		workers.Go(func() { w.work(ctx) })
	}
	workers.Go(func() { (&worker{run: e.run, caller: e.roaming[0]}).follow(ctx) })
	return func() {
		cancel()
		workers.Wait()
	}
}

// inject returns when all the faults have healed. It starts with a burst of the workers.
func (e *era) inject(faults []plannedFault) {
	time.Sleep(wait.UntilTick(e.plan.Tick))
	var active sync.WaitGroup
	for _, planned := range faults {
		active.Go(func() {
			time.Sleep(planned.After)
			kindOf(planned.Name).inject(&fault{era: e, plannedFault: planned, random: newRandom(planned.Seed)})
		})
	}
	active.Wait()
	e.note("the faults have ended")
}

// compareReplicas has every node hash its store as of one entry.
func (e *era) compareReplicas() {
	e.insist("hashing the replicas", func(ctx context.Context) error {
		result, err := e.operator.VerifyCluster(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(result.Members, func(m api.MemberHash) bool { return m.Hash == "" }) {
			return fmt.Errorf("%+v", result.Members)
		}
		if !result.Agree {
			e.report("replicas-differ", "at entry %d: %+v", result.Index, result.Members)
		}
		e.record(func(v *verdict) { v.Hashes++ })
		return nil
	})
}

// finalState is what the cluster holds at the end of an era, at one position.
type finalState struct {
	// log has the records of checkedTopics.
	log   []entry
	folds map[string]fold
	// idle says that the consumers have handled all their input, and that no schedule is pending.
	idle bool
}

func (e *era) readLog(ctx context.Context) (log []entry, _ error) {
	for record, err := range e.operator.Read(ctx, client.Query{Topics: checkedTopics()}) {
		if err != nil {
			return nil, err
		}
		log = append(log, entryOf(record))
	}
	return log, nil
}

// readFinalState repeats its reads until the head stands still, since a write with an unknown
// outcome may still be on its way. If the cluster does not come to rest, the log alone is checked.
func (e *era) readFinalState() (state finalState, ok bool) {
	state.idle = e.insist("coming to rest", func(ctx context.Context) error {
		for s, err := range e.operator.Schedules(ctx, timerTopic, "") {
			return errors.Join(err, fmt.Errorf("schedule %s is pending, for %v", s.Name, s.At))
		}
		head, err := e.operator.Head(ctx)
		for _, key := range consumerKeys {
			if err == nil {
				err = e.operator.Consumer(key.Type, key.Name).Wait(ctx, head)
			}
		}
		if err != nil {
			return err
		}
		state.folds = map[string]fold{}
		for row, err := range client.NewTable[fold](e.operator.Client, foldsTable).List(ctx, "") {
			if err != nil {
				return err
			}
			state.folds[row.Key] = row.Value
		}
		if state.log, err = e.readLog(ctx); err != nil {
			return err
		}
		if later, err := e.operator.Head(ctx); later != head {
			return errors.Join(err, fmt.Errorf("the head moved from %d to %d", head, later))
		}
		return nil
	})
	return state, state.idle || e.insist("reading the log", func(ctx context.Context) (err error) {
		state.log, err = e.readLog(ctx)
		return err
	})
}

func (e *era) check(state finalState) {
	ops := e.history.since(e.firstOp)
	effects := newChecker(state, ops, e.report).checkAll()
	e.record(func(v *verdict) {
		v.Effects += effects
		for _, o := range ops {
			if o.writes() || o.outcome == succeeded { // A read that failed claims nothing.
				v.Operations.add(o.outcome, 1)
			}
		}
	})
}
