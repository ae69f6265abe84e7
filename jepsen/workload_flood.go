package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// The flood workload is the load under which the others run. Its operations are too many
// for the history, so a streamChecker judges them, and the history takes its tallies.
var floodWorkload = workload{
	name: "flood", start: startFlood, check: checkFlood, consumers: floodConsumers,
	quota: map[string]int{"flood.follow": 1},
}

const (
	floodTopic, floodRows, floodJobs = "flood", "flood-rows", "flood-jobs"
	// keysPerWriter makes a few conditions in a hundred conflict.
	keysPerWriter = 16
	// floodReaders is about how many of the writers are reading at a time. The client cannot
	// combine reads, so each costs as much as many writes.
	floodReaders = 16
	// floodInterval is the least time from the start of a writer's operation to its next.
	// It bounds the rate, so that a fast machine does not fill the disk images.
	floodInterval = 100 * time.Millisecond
	// writersPerClient is how many share a Go client, which has one request in flight for all.
	writersPerClient = 1024
	tallyInterval    = 100 * time.Millisecond
	// floodJobType marks the records that a queue takes.
	floodJobType = "job"
	// maxOpenWrites holds the writers back while the follower lags.
	maxOpenWrites = 200_000
)

// withEntry folds in all that an entry says.
func (f fold) withEntry(e entry) fold {
	return fold{f.Count + 1, crc32.Update(f.Hash, crc32.IEEETable, fmt.Append(nil, e.Position, e.Key, " ", e.ID))}
}

type flood struct {
	*streamChecker
	// jobs is the fold of the jobs that the follower saw, and rows that of each partition.
	// Only the follower uses them.
	jobs fold
	rows map[string]fold
}

func startFlood(ctx context.Context, r *run) (func(context.Context) error, error) {
	if err := r.declare(ctx, api.TopicSettings{Partitions: 8}, floodTopic, echoTopic(floodJobs)); err != nil {
		return nil, err
	}
	f := &flood{streamChecker: newStreamChecker(), rows: map[string]fold{}}
	if err := f.startWriters(r); err != nil {
		return nil, err
	}
	r.each("flood-counter", 1, tallyInterval, func(_ context.Context, p *process) { f.recordTally(p) })
	r.each("flood-follower", 1, 10*time.Millisecond, func(ctx context.Context, p *process) {
		before, _ := f.progress()
		_ = p.record("flood.follow", "", nil, func() error {
			err := f.catchUp(p.client.Follow(ctx, client.Query{Topic: floodTopic, Start: api.After(before)}))
			if followed, _ := f.progress(); followed > before {
				return nil // Only its time ran out.
			}
			return err
		})
	})
	return func(ctx context.Context) error {
		p := r.process("final")
		defer f.recordTally(p)
		return p.record("flood.final", "", nil, func() error { return f.settle(ctx, r) })
	}, nil
}

// startWriters starts processes that pause only after a quick operation. One that always
// paused would miss its client's next request, and wait for the one after.
func (f *flood) startWriters(r *run) (err error) {
	var c *client.Client
	for i := range r.plan.Writers {
		if i%writersPerClient == 0 {
			if c, err = r.connect(r.gatewayAddrs()); err != nil {
				return err
			}
		}
		p, c := r.process(fmt.Sprint("flood-writer-", i+1)), c
		r.processes.Go(func() {
			for r.generating.Err() == nil {
				next := time.Now().Add(floodInterval)
				ctx, cancel := context.WithTimeout(r.generating, opTimeout)
				f.operate(ctx, p, c)
				cancel()
				time.Sleep(time.Until(next))
			}
		})
	}
	return nil
}

func (f *flood) recordTally(p *process) {
	_ = p.record(tallyKind, "", f.take(), func() error { return nil })
}

// operate reads a key, or appends to it with or without a condition.
func (f *flood) operate(ctx context.Context, p *process, c *client.Client) {
	if _, open := f.progress(); open >= maxOpenWrites {
		return
	}
	key := "k" + strconv.Itoa(p.IntN(keysPerWriter*p.plan.Writers))
	known := f.known(key)
	if p.oneIn(max(p.plan.Writers/floodReaders, 16)) {
		rec, err := c.Latest(ctx, floodTopic, key)
		if errors.Is(err, api.ErrKeyNotFound) {
			err = nil
		}
		f.read(key, known, entry{Position: rec.Position}, err)
		return
	}
	id := p.newID()
	commit := api.Commit{Records: []api.Draft{draft(floodTopic, key, id, p.IntN(32))}}
	if p.oneIn(16) {
		commit.Records[0].Type = floodJobType
	}
	var after *api.Position
	if p.oneIn(2) {
		after, commit.Conditions = &known, []api.Condition{{Topic: floodTopic, Key: key, After: known}}
	}
	w := f.begin(id, key, after)
	done, err := c.Commit(ctx, commit)
	f.answer(w, done.Last, err)
}

// rowOf returns the projection's row for a record. With a row for each key, the projection
// would write as much as the flood does.
func rowOf(rec api.Record) string { return strconv.Itoa(rec.Partition) }

func (f *flood) catchUp(records func(func(api.Record, error) bool)) error {
	return forEach(records, func(rec api.Record) {
		f.follow(entryOf(rec))
		f.rows[rowOf(rec)] = f.rows[rowOf(rec)].with(rec.Position, true)
		if rec.Type == floodJobType {
			f.jobs = f.jobs.with(rec.Position, false)
		}
	})
}

// settle finishes the check, unless a delayed write is appended meanwhile.
func (f *flood) settle(ctx context.Context, r *run) error {
	c := r.direct
	followed, _ := f.progress()
	if err := f.catchUp(c.Read(ctx, client.Query{Topic: floodTopic, Start: api.After(followed)})); err != nil {
		return err
	}
	followed, _ = f.progress()
	var log, jobs fold
	rows := map[string]fold{}
	err := errors.Join(
		c.Consumer(api.Projection, floodRows).Wait(ctx, followed),
		c.Consumer(api.Queue, floodJobs).Wait(ctx, followed),
		listRows(ctx, client.NewTable[fold](c, floodRows), rows),
		forEach(c.Read(ctx, client.Query{Topic: floodTopic}), func(rec api.Record) { log = log.withEntry(entryOf(rec)) }),
		forEach(c.Read(ctx, client.Query{Topic: echoTopic(floodJobs)}), func(rec api.Record) {
			job, _ := strconv.ParseUint(rec.Key, 10, 64) // Anything else spoils the fold.
			jobs = jobs.with(api.Position(job), false)
		}),
	)
	if err != nil {
		return err
	}
	if topic, err := c.Topic(ctx, floodTopic); err != nil || topic.HighWaterMark > followed {
		return errors.Join(err, errors.New("the flood is still being written"))
	}
	f.finish(log)
	f.compare("wrong-projection", rows, f.rows)
	f.compare("wrong-jobs", jobs, f.jobs)
	return nil
}

func floodConsumers(c *client.Client, _ string) ([]*client.Consumer, error) {
	rows, jobs := consumerConfig(), consumerConfig()
	rows.Topics, rows.LeaseTTL = []string{floodTopic}, consumerTTL
	jobs.Topics, jobs.Types, jobs.AckTimeout = []string{floodTopic}, []string{floodJobType}, consumerTTL
	table := client.NewTable[fold](c, floodRows)
	return []*client.Consumer{
		client.Project(c, floodRows, client.Tables(table), rows, client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
			return table.In(tx).Update(ctx, rowOf(m.Record), func(row fold) fold { return row.with(m.Position, true) })
		})),
		client.Work(c, floodJobs, jobs, client.OnRecord(func(_ context.Context, tx *client.Tx, m client.Message) error {
			return tx.Append(echoTopic(floodJobs), api.Draft{Key: fmt.Sprint(m.Position)})
		})),
	}, nil
}

func checkFlood(c *checker) { finalOf[any](c, "flood.final") }
