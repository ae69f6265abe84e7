package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// The projection workload folds one topic in four ways, in two other processes, while
// an operator rebuilds and pauses them. A row must always be a fold of the first so
// many of its records, and in the end of all. A route and a queue worker run beside them.
var projectionWorkload = workload{
	name: "projection", start: startProjection, check: checkProjection, consumers: foldConsumers,
	quota: map[string]int{"projection.append": 50, "projection.read": 10, "projection.rebuild": 1},
}

const eventTopic = "events"

// projectionRead is a projection's rows, as read after Wait had returned for Applied.
type projectionRead struct {
	Name    string          `json:"name"`
	Applied api.Position    `json:"applied,omitzero"`
	Rows    map[string]fold `json:"rows"`
}

type projectionFinal struct {
	Events []entry          `json:"events"`
	Reads  []projectionRead `json:"reads"`
	// Echoes has what each consumer emitted.
	Echoes map[string][]entry `json:"echoes"`
}

func startProjection(ctx context.Context, r *run) (func(context.Context) error, error) {
	if err := r.declare(ctx, api.TopicSettings{Partitions: 4}, eventTopic); err != nil {
		return nil, err
	}
	for _, name := range echoConsumers {
		if err := r.declare(ctx, api.TopicSettings{}, echoTopic(name)); err != nil {
			return nil, err
		}
	}
	for _, p := range projections {
		if err := p.prepare(ctx, r.dir, "CREATE TABLE folds (key TEXT PRIMARY KEY, count INTEGER, hash INTEGER)"); err != nil {
			return nil, err
		}
	}
	r.each("event-writer", 2, 150*time.Millisecond, func(ctx context.Context, p *process) {
		_ = p.appendID(ctx, "projection.append", eventTopic, logKey(p), 0)
	})
	r.each("projection-reader", 2, 200*time.Millisecond, readProjection)
	r.each("projection-operator", 1, 2*time.Second, func(ctx context.Context, p *process) {
		name := pick(p, projections).name
		consumer := p.client.Consumer(api.Projection, name)
		if p.oneIn(3) {
			_ = p.record("projection.pause", "", name, func() error { return consumer.Pause(ctx, time.Second) })
			_ = p.record("projection.resume", "", name, func() error { return consumer.Resume(ctx) })
		} else if consumer.Resume(ctx) == nil {
			_ = p.record("projection.rebuild", "", name, func() error { return consumer.Rebuild(ctx, api.Rebuild{}) })
		}
	})

	return func(ctx context.Context) error {
		v := &projectionFinal{Echoes: map[string][]entry{}}
		return r.process("final").record("projection.final", "", v, func() error {
			return r.readStable(ctx, eventTopic, func(events []entry) error {
				v.Events = events
				for _, p := range projections {
					read, err := p.readWhenIdle(ctx, r)
					if err != nil {
						return fmt.Errorf("%s: %w", p.name, err)
					}
					v.Reads = append(v.Reads, read)
				}
				return readEchoes(ctx, r, v.Echoes)
			})
		})
	}, nil
}

func readEchoes(ctx context.Context, r *run, into map[string][]entry) error {
	head, err := r.direct.Head(ctx)
	for _, key := range []api.ConsumerKey{echoRoute, echoQueue} {
		if err == nil {
			err = r.direct.Consumer(key.Type, key.Name).Wait(ctx, head)
		}
	}
	for _, name := range echoConsumers {
		if err == nil {
			into[name], err = r.readTopic(ctx, echoTopic(name))
		}
	}
	return err
}

func (p projection) prepare(ctx context.Context, dir, schema string) error {
	if !p.inSQL {
		return nil
	}
	db, err := p.open(dir)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, schema)
	return err
}

func (p projection) rows(ctx context.Context, c *client.Client, dir string, into map[string]fold) error {
	if !p.inSQL {
		return listRows(ctx, client.NewTable[fold](c, p.name), into)
	}
	return p.query(ctx, dir, "SELECT key, count, hash FROM folds", func(rows *sql.Rows) error {
		var key string
		var row fold
		err := rows.Scan(&key, &row.Count, &row.Hash)
		into[key] = row
		return err
	})
}

func (p projection) query(ctx context.Context, dir, query string, scan func(*sql.Rows) error) error {
	db, err := p.open(dir)
	if err != nil {
		return err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func readProjection(ctx context.Context, p *process) {
	target := pick(p, projections)
	v := &projectionRead{Name: target.name, Rows: map[string]fold{}}
	_ = p.record("projection.read", "", v, func() error {
		// A rebuild can visibly empty the SQL rows, so only a table must still hold what was waited for.
		if head, err := p.client.Head(ctx); err == nil && !target.inSQL {
			soon, cancel := context.WithTimeout(ctx, opTimeout/3)
			defer cancel()
			if p.client.Consumer(api.Projection, target.name).Wait(soon, head) == nil {
				v.Applied = head
			}
		}
		return target.rows(ctx, p.client, p.dir, v.Rows)
	})
}

// idleGeneration returns a projection's generation. It fails unless the projection has
// applied everything, and is not being rebuilt.
func (p projection) idleGeneration(ctx context.Context, c *client.Client) (generation uint64, _ error) {
	consumer := c.Consumer(api.Projection, p.name)
	report, err := consumer.Report(ctx)
	if err != nil {
		return 0, err
	}
	if report.State == api.Paused {
		_ = consumer.Resume(ctx)
	}
	if pending := report.Topics[0].Pending; report.State != api.Running || pending == nil || *pending > 0 {
		return 0, fmt.Errorf("it is %s, with halt %+v, last error %q and partitions %s", report.State, report.Halt, report.LastError, brief(report.Topics[0].Partitions))
	}
	return report.Generation, nil
}

func (p projection) readWhenIdle(ctx context.Context, r *run) (projectionRead, error) {
	read := projectionRead{Name: p.name, Rows: map[string]fold{}}
	before, err := p.idleGeneration(ctx, r.direct)
	if err == nil {
		err = p.rows(ctx, r.direct, r.dir, read.Rows)
	}
	if err != nil {
		return read, err
	}
	after, err := p.idleGeneration(ctx, r.direct)
	if err == nil && after != before {
		err = errors.New("a late rebuild came in between")
	}
	return read, err
}

func checkProjection(c *checker) {
	final, found := finalOf[projectionFinal](c, "projection.final")
	if !found {
		return
	}
	events := final.v.Events
	checkWrites(c, opsOf[entry](c, "", "projection.append"), final.op, events)
	reads := opsOf[projectionRead](c, ok, "projection.read")
	for _, p := range projections {
		// Each key's records, and its row after each of them.
		records, folds, last := map[string][]entry{}, map[string][]fold{}, map[string]fold{}
		for _, e := range events {
			for _, key := range []string{e.Key, wholeKey} {
				last[key] = p.next(key, last[key], e.Position)
				records[key], folds[key] = append(records[key], e), append(folds[key], last[key])
			}
		}
		for _, read := range reads {
			if read.v.Name == p.name {
				p.checkRead(c, read, records, folds)
			}
		}

		i := slices.IndexFunc(final.v.Reads, func(read projectionRead) bool { return read.Name == p.name })
		if i < 0 {
			c.report("no-final-read", final.op, "of %s", p.name)
			continue
		}
		if read := final.v.Reads[i]; !maps.Equal(read.Rows, last) {
			c.report("wrong-projection", final.op, "%s has %v, and a fresh fold gives %v", p.name, read.Rows, last)
		}
	}
	for _, name := range echoConsumers {
		at := op{Kind: echoTopic(name), Outcome: ok, Call: final.Call}
		var due []typed[entry]
		for _, e := range events {
			due = append(due, typed[entry]{at, e})
		}
		checkWrites(c, due, at, final.v.Echoes[name])
	}
}

func (p projection) checkRead(c *checker, read typed[projectionRead], records map[string][]entry, folds map[string][]fold) {
	perKey := 0
	for key, row := range read.v.Rows {
		if key != wholeKey {
			perKey += row.Count
		}
		inAnyOrder := key == wholeKey && p.distribution == api.Partitioned
		if row.Count < 1 || row.Count > len(folds[key]) || !inAnyOrder && row != folds[key][row.Count-1] {
			c.report("wrong-projection", read.op, "%s has %+v for %q, which is no fold of its first records", p.name, row, key)
		}
	}
	if whole := read.v.Rows[wholeKey].Count; whole != perKey {
		c.report("wrong-projection", read.op, "%s counts %d records by key, and %d in all", p.name, perKey, whole)
	}
	for key, list := range records {
		if need := len(entriesBetween(list, 0, read.v.Applied)); read.v.Rows[key].Count < need {
			c.report("stale-projection", read.op, "%s had applied %d, yet has %d of the %d records of %q", p.name, read.v.Applied, read.v.Rows[key].Count, need, key)
		}
	}
}
