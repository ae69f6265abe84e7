package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

// versions is a projection whose every version adds its own number to one row for each
// record, and emits the record's position.
type versions struct {
	*env
	topic, out string
	table      *client.Table[int]
}

func newVersions(e *env) *versions {
	return &versions{e, e.topic("t", 4), e.topic("out", 1), client.NewTable[int](e.c, e.name("sums"))}
}

func (v *versions) define(version int, before func(context.Context, client.Message) error) *client.Consumer {
	cfg := client.ConsumerConfig{Topics: []string{v.topic}, Version: version, MaxAttempts: 1, PageSize: 20}
	return client.Project(v.c, v.name("p"), client.Tables(v.table), cfg, client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
		if before != nil {
			if err := before(ctx, m); err != nil {
				return err
			}
		}
		return errors.Join(
			tx.Append(v.out, api.Draft{Key: fmt.Sprint(m.Position)}),
			v.table.In(tx).Update(ctx, m.Key, func(n int) int { return n + version }))
	}))
}

// write appends a record for k0, and reads its row through the projection.
func (v *versions) write(p *client.Consumer) int {
	v.Helper()
	row, _, err := v.table.After(p, v.fill(v.topic, 1, 1)).Get(v.ctx, "k0")
	v.ok(err)
	return row
}

func (v *versions) emittedEachOnce() {
	v.Helper()
	var want, got []string
	for _, r := range testkit.Must(collect(v.c.Read(v.ctx, client.Query{Topic: v.topic}))) {
		want = append(want, fmt.Sprint(r.Position))
	}
	for _, r := range testkit.Must(collect(v.c.Read(v.ctx, client.Query{Topic: v.out}))) {
		got = append(got, r.Key)
	}
	slices.Sort(want)
	slices.Sort(got)
	v.equal(got, want)
}

func waitingFor(open <-chan struct{}) func(context.Context, client.Message) error {
	return func(ctx context.Context, _ client.Message) error {
		select {
		case <-open:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestTheOldVersionKeepsItsTablesCurrentUntilTheSwitch(t *testing.T) {
	both(t, func(e *env) {
		v := newVersions(e)
		old := v.define(1, nil)
		stopOld := e.run(old)
		e.fill(v.topic, 400, 8)
		e.caughtUp(old) // The backlog may take longer than a read waits.
		e.equal(v.write(old), 51)

		open := make(chan struct{})
		next := v.define(2, waitingFor(open))
		e.run(next)
		e.spread(next, 1)
		e.equal(v.write(next), 52)
		stopOld()
		e.run(v.define(1, nil)) // An old instance may restart meanwhile.
		e.equal(v.write(next), 53)
		report := testkit.Must(next.Report(e.ctx))
		e.equal([]any{report.State, report.Rebuild.ServingVersion, *report.Superseded}, []any{api.Rebuilding, 1, api.Superseded{Version: 1, Instances: 1}})

		// Other keys keep both versions busy, and no read across the switch is stale.
		var load sync.WaitGroup
		busy, stopLoad := context.WithCancel(e.ctx)
		load.Go(func() {
			for i := 0; busy.Err() == nil; i++ {
				e.append(v.topic, client.NewEvent(fmt.Sprint("other", i%7), Added{i}))
			}
		})
		close(open)
		for written, switched := 54, false; !switched; written++ {
			row := v.write(next)
			if switched = row == 2*written; !switched && row != written {
				e.Errorf("the row is %d after %d records", row, written)
				break
			}
		}
		stopLoad()
		load.Wait()
		e.caughtUp(next)
		v.emittedEachOnce()
		e.equal(e.reaches(next, api.Running).Rebuild.ServingVersion, 0)
	})
}

func TestABrokenNewVersionCostsReadersNothing(t *testing.T) {
	both(t, func(e *env) {
		v := newVersions(e)
		old := v.define(1, nil)
		e.run(old)
		e.equal(v.write(old), 1)

		// It fails only on a record that it meets after it has taken the lead.
		open := make(chan struct{})
		next := v.define(2, func(ctx context.Context, m client.Message) error {
			if m.Key == "bad" {
				return errors.New("broken")
			}
			return waitingFor(open)(ctx, m)
		})
		stopNext := e.run(next)
		e.ok(next.Wait(e.ctx, e.append(v.topic, api.Draft{Key: "bad"})))
		close(open)
		e.reaches(next, api.Halted)
		e.equal(v.write(next), 2)

		stopNext()
		e.equal(testkit.Must(next.Report(e.ctx)).Superseded.Command, fmt.Sprintf("logd consumer rebuild %s --to-version 1", next.Key()))
		e.ok(next.Rebuild(e.ctx, api.Rebuild{Version: 1}))
		report := testkit.Must(next.Report(e.ctx))
		e.equal([]any{report.State, report.Settings.Version, report.Superseded == nil}, []any{api.Running, 1, true})
		e.equal(v.write(next), 3)
		v.emittedEachOnce()
	})
}

func TestTheReportShowsARolledBackProgramAndTheCommandToRun(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 2)
		handler := client.OnRecord(func(context.Context, *client.Tx, client.Message) error { return nil })
		for _, define := range []func(client.ConsumerConfig) *client.Consumer{
			func(cfg client.ConsumerConfig) *client.Consumer {
				return client.Project(e.c, e.name("c"), client.Tables(client.NewTable[int](e.c, e.name("rows"))), cfg, handler)
			},
			func(cfg client.ConsumerConfig) *client.Consumer { return client.Route(e.c, e.name("c"), cfg, handler) },
			func(cfg client.ConsumerConfig) *client.Consumer { return client.Work(e.c, e.name("c"), cfg, handler) },
		} {
			version := func(n int) *client.Consumer {
				return define(client.ConsumerConfig{Topics: []string{topic}, Start: api.Earliest(), Version: n})
			}
			e.run(version(1))()
			current := version(2)
			stop := e.run(current)
			e.ok(current.Wait(e.ctx, e.fill(topic, 3, 3)+2))
			e.reaches(current, api.Running)
			stop()

			e.run(version(1))
			report := e.until(current, func(r api.Report) bool { return r.Superseded != nil && r.Superseded.Command != "" })
			e.equal(*report.Superseded, api.Superseded{Version: 1, Instances: 1, Command: fmt.Sprintf("logd consumer rebuild %s --to-version 1", current.Key())})
			stop = e.run(current)
			e.until(current, func(r api.Report) bool { return r.Superseded.Command == "" })
			stop()

			e.ok(current.Rebuild(e.ctx, api.Rebuild{Version: 1}))
			e.ok(current.Wait(e.ctx, e.fill(topic, 1, 1)))
			e.equal(testkit.Must(current.Report(e.ctx)).Superseded == nil, true)
		}
	})
}
