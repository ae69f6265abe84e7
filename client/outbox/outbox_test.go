package outbox

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

func TestARecordArrivesAsIfItHadBeenAppended(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		records := []api.Draft{
			{},
			{Key: `'); DROP TABLE "{table}"; --`, Type: "a\x00b", Tags: []string{"x", "y"}, Headers: map[string]string{"h": "<\x00>"},
				EventTime: time.Unix(1, 123456789).UTC(), Value: []byte(`{"a": 1.0, "a": "\u0000"}`), JSON: true},
			{Key: "\xff\xfe", Value: []byte{0, 255}, Partition: new(3)},
			{Key: "a\x00b", Tombstone: true},
			{Key: api.EmptyKey, Value: []byte("null"), JSON: true, HeaderList: []api.Header{{Name: "b"}, {Name: "a", Value: []byte{255}}}},
			{Key: strings.Repeat("\xff", api.MaxKeyBytes), Value: make([]byte, api.MaxValueBytes)},
		}
		f.relayed(records...)
		testkit.Must(f.c.Append(f.ctx, topic, records...))
		all := f.records(topic)
		for i, got := range all[:len(records)] {
			want := all[len(records)+i]
			if got.Position, got.Time = want.Position, want.Time; got.Key == "" {
				got.Partition = want.Partition
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("record %d is %.200v, want %.200v", i, got, want)
			}
		}
		if status := f.status(); status != (Status{}) {
			t.Errorf("the outbox is left with %+v", status)
		}
	})
}

func TestATransactionThatRollsBackAppendsNothing(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		tx := testkit.Must(f.db.Begin())
		f.ok(f.Add(f.ctx, tx, topic, event("a", 1)))
		f.ok(tx.Rollback())
		f.relayed(event("a", 2))
		f.want(topic, "a2")
	})
}

func TestARecordCarriesTheTraceOfItsAddAndNotOfItsRelay(t *testing.T) {
	f := newFixture(t, sqlite)
	traced := func(id byte) context.Context {
		return trace.ContextWithSpanContext(f.ctx, trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: trace.TraceID{id}, SpanID: trace.SpanID{id}, TraceFlags: trace.FlagsSampled,
		}))
	}
	f.ok(f.transact(func(tx *sql.Tx) error { return f.Add(traced(1), tx, topic, event("a", 1)) }))
	f.add(topic, event("a", 2))
	f.ok(f.Flush(traced(2), f.c))
	records := f.records(topic)
	testkit.WantText(t, records[0].Headers[api.TraceParentHeader], "00-01000000000000000000000000000000-0100000000000000-01")
	if len(records[1].Headers) > 0 {
		t.Errorf("a record without a trace got %v", records[1].Headers)
	}
}

type withChannel struct{ C chan int }

func (withChannel) EventType() string { return "withChannel" }

func TestAddRefusesABadRecordAndStoresNoneOfItsCall(t *testing.T) {
	f := newFixture(t, sqlite)
	listed := testkit.Must(SQLite(f.ctx, f.db, Config{Table: f.cfg.Table, Topics: []string{topic}}))
	for _, c := range []struct {
		box    *Outbox
		topic  string
		record api.Draft
		says   string
	}{
		{f.Outbox, topic, api.Draft{Value: make([]byte, api.MaxValueBytes+1)}, "too_large"},
		{f.Outbox, topic, api.Draft{Value: []byte("{"), JSON: true}, "marked as JSON"},
		{f.Outbox, topic, client.NewEvent("a", withChannel{}), "unsupported type: chan int"},
		{f.Outbox, topic, api.Draft{Topic: "other"}, `"other"`},
		{f.Outbox, "no name", api.Draft{}, "not a name"},
		{f.Outbox, f.cfg.ProgressTopic, api.Draft{}, "progress"},
		{listed, "evnets", api.Draft{}, "not among"},
	} {
		f.ok(f.transact(func(tx *sql.Tx) error {
			testkit.WantText(t, c.box.Add(f.ctx, tx, c.topic, event("a", 1), c.record), c.says)
			return nil
		}))
	}
	if rows := f.status().Rows; rows != 0 {
		t.Errorf("%d rows were stored", rows)
	}
	for _, name := range []string{`a"; --`, "public.outbox", "Outbox", strings.Repeat("a", 51)} {
		_, err := SQLite(f.ctx, f.db, Config{Table: name})
		testkit.WantCode(t, err, api.ErrInvalid)
		_, err = PostgresSchema(Config{Table: name})
		testkit.WantCode(t, err, api.ErrInvalid)
	}
}

func TestProcessesThatStartTogetherCreateOneOutbox(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		var starting sync.WaitGroup
		var errs [4]error
		for i := range errs {
			starting.Go(func() { _, errs[i] = open(f.ctx, f.db, Config{}, f.dialect) })
		}
		starting.Wait()
		f.ok(errors.Join(errs[:]...))
		f.relayed(event("a", 1))
		before := testkit.Must(f.readState(f.ctx))
		f.run(testkit.Must(f.dialect.schemaFor(f.cfg)))
		after := testkit.Must(f.readState(f.ctx))
		if after.now = before.now; after != before {
			t.Errorf("the schema changed the state from %+v to %+v", before, after)
		}
	})
}

func TestAnyProgramCanInsertRows(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		f.run(`INSERT INTO "{table}" (topic, key, record) VALUES ('events', 'a', '{"type": "placed", "value": {"cents": 5}}')`,
			`INSERT INTO "{table}" (topic, record) VALUES ('events', '{"value": 2}')`)
		testkit.Eventually(t, "the rows have an age", func() bool { return f.status().OldestAge > 0 })
		if status := f.status(); status.Rows != 2 || status.OldestAge > testkit.Patience {
			t.Errorf("got %+v", status)
		}
		f.flush()
		f.want(topic, `a{"cents": 5}`, "2")
	})
}

func TestABacklogOfAnySizeIsRelayedInBoundedBatches(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		for range api.MaxCommitBytes/api.MaxValueBytes + 1 {
			f.add(topic, api.Draft{Value: make([]byte, api.MaxValueBytes)})
		}
		f.relayed(make([]api.Draft, 2*maxBatchRows)...)
		if got := testkit.Must(f.c.Topic(f.ctx, topic)).Records; got != 9+2*maxBatchRows {
			t.Errorf("got %d records", got)
		}
	})
}

func TestARowThatCommitsLateIsNotSkipped(t *testing.T) {
	f := newFixture(t, postgres)
	late := testkit.Must(f.db.Begin())
	f.ok(f.Add(f.ctx, late, topic, event("a", 1)))
	testkit.Must(late.Exec(`SET CONSTRAINTS ALL IMMEDIATE`)) // The row has its final id, as in a slow commit.
	f.relayed(event("b", 1))
	f.ok(late.Commit())
	f.flush()
	f.want(topic, "b1", "a1")
}

func TestAKeysRecordsAreInTheOrderOfTheirCommits(t *testing.T) {
	f := newFixture(t, postgres)
	serializable := &sql.TxOptions{Isolation: sql.LevelSerializable}
	var txs []*sql.Tx
	for i := range 3 {
		txs = append(txs, testkit.Must(f.db.BeginTx(f.ctx, serializable)))
		f.ok(f.Add(f.ctx, txs[i], topic, event("a", 2*i), event("a", 2*i+1)))
	}
	f.ok(errors.Join(txs[2].Commit(), txs[0].Commit(), txs[1].Commit()))
	f.flush()
	f.want(topic, "a4", "a5", "a0", "a1", "a2", "a3")
}
