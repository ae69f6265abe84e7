package outbox

import (
	"bytes"
	"context"
	"database/sql"
	"slices"
	"strconv"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/sqlitecode"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/sqltest"
	"github.com/logd/logd/logdtest"
)

const topic = "events"

// fixture is an outbox and a node. The table's name is a keyword.
type fixture struct {
	*Outbox
	t   *testing.T
	ctx context.Context
	c   *client.Client
}

func newFixture(t *testing.T, d *dialect) *fixture {
	t.Parallel()
	box := newOutbox(t, d)
	return &fixture{box, t, t.Context(), logdtest.New(t, topic)}
}

func newOutbox(t *testing.T, d *dialect) *Outbox {
	empty := map[*dialect]func(*testing.T) sqltest.Database{sqlite: sqltest.SQLite, postgres: sqltest.Postgres}[d](t)
	box, err := open(t.Context(), empty.DB, Config{Table: "order"}, d)
	testkit.Check(t, err)
	return box
}

func forEachDatabase(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, newFixture(t, sqlite)) })
	t.Run("postgres", func(t *testing.T) { test(t, newFixture(t, postgres)) })
}

// another returns an outbox of the same name in another database.
func (f *fixture) another() *fixture { return &fixture{newOutbox(f.t, f.dialect), f.t, f.ctx, f.c} }

func (f *fixture) ok(err error) {
	f.t.Helper()
	testkit.Check(f.t, err)
}

func (f *fixture) run(statements ...string) {
	f.t.Helper()
	for _, statement := range statements {
		f.ok(f.exec(f.ctx, statement))
	}
}

func (f *fixture) transact(fn func(*sql.Tx) error) error {
	return sqlitecode.RetryWhileBusy(f.ctx, testkit.Patience, func() error {
		tx, err := f.db.Begin()
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := fn(tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}

func event(key string, n int) api.Draft {
	return api.Draft{Key: key, Value: []byte(strconv.Itoa(n)), JSON: true}
}

func (f *fixture) add(topic string, records ...api.Draft) {
	f.t.Helper()
	f.ok(f.transact(func(tx *sql.Tx) error { return f.Add(f.ctx, tx, topic, records...) }))
}

func (f *fixture) flush() {
	f.t.Helper()
	f.ok(f.Flush(f.ctx, f.c))
}

// relayed adds records and relays them.
func (f *fixture) relayed(records ...api.Draft) {
	f.t.Helper()
	f.add(topic, records...)
	f.flush()
}

func (f *fixture) status() Status { return testkit.Must(f.Status(f.ctx)) }

func (f *fixture) records(topic string) (records []api.Record) {
	f.t.Helper()
	for r, err := range f.c.Read(f.ctx, client.Query{Topic: topic}) {
		f.ok(err)
		records = append(records, r)
	}
	return records
}

// want compares a topic with keys that are followed by their values.
func (f *fixture) want(topic string, want ...string) {
	f.t.Helper()
	var got []string
	for _, r := range f.records(topic) {
		got = append(got, r.Key+string(r.Value))
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("%s holds %q, want %q", topic, got, want)
	}
}

// start runs a relay until stop is called or the test ends.
func (f *fixture) start(c *client.Client) (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var running sync.WaitGroup
	running.Go(func() { f.Relay(ctx, c) })
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	return stop
}

// interceptor passes calls on to a real node, through a function.
type interceptor struct {
	wire.Backend
	around func(req wire.Request, call func() (any, error)) (any, error)
}

func (i interceptor) Call(ctx context.Context, req wire.Request) (any, error) {
	return i.around(req, func() (any, error) { return i.Backend.Call(ctx, req) })
}

func (f *fixture) intercepted(around func(wire.Request, func() (any, error)) (any, error)) *client.Client {
	conn := (*rpc.Conn)(f.c).Through(func(b wire.Backend) wire.Backend { return interceptor{b, around} })
	f.t.Cleanup(conn.Close)
	return (*client.Client)(conn)
}

// freeze starts a step, and stops it just before or after its first call of op. wake lets
// it finish.
func (f *fixture) freeze(op *wire.Op, after bool) (wake func() error) {
	frozen, woken, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	wait := sync.OnceFunc(func() {
		close(frozen)
		select {
		case <-woken:
		case <-f.ctx.Done():
		}
	})
	r := f.newRelay(f.intercepted(func(req wire.Request, call func() (any, error)) (any, error) {
		if req.Op == op && after {
			defer wait()
		} else if req.Op == op {
			wait()
		}
		return call()
	}))
	go func() {
		_, err := r.step(f.ctx)
		done <- err
	}()
	testkit.Receive(f.t, frozen)
	return func() error {
		close(woken)
		return testkit.Receive(f.t, done)
	}
}

// backUpTables returns a function that makes an outbox's tables what this one's are now.
// New rows then get the ids that they would have got.
func (f *fixture) backUpTables() (restoreInto func(*fixture)) {
	s := testkit.Must(f.readState(f.ctx))
	rows := testkit.Must(f.readRows(f.ctx, s, maxBatchRows, true))
	return func(to *fixture) {
		to.run(`DELETE FROM "{table}"`)
		to.ok(to.exec(to.ctx, `UPDATE "{table}_state" SET identity = $1, batch = $2, batches = $3`, s.identity, s.batch, s.batches))
		insert := `INSERT INTO "{table}" (id, nonce, topic, key, record) VALUES ($1, $2, $3, $4, $5)`
		if to.dialect == postgres {
			insert = `INSERT INTO "{table}" (id, nonce, topic, key, record) OVERRIDING SYSTEM VALUE VALUES ($1, $2, $3, $4, $5)`
			to.run(`ALTER TABLE "{table}" DISABLE TRIGGER USER`)
			defer to.run(`ALTER TABLE "{table}" ENABLE TRIGGER USER`, `SELECT setval(pg_get_serial_sequence('"{table}"', 'id'), max(id)) FROM "{table}"`)
		}
		for _, r := range rows {
			to.ok(to.exec(to.ctx, insert, r.id, r.nonce, r.topic, r.key, string(r.record)))
		}
	}
}

// backUpLog returns a function that replaces the node with one that is as this one is now.
func (f *fixture) backUpLog() (restore func()) {
	var backup bytes.Buffer
	f.ok(f.c.Backup(f.ctx, &backup))
	return func() {
		dir := f.t.TempDir()
		testkit.Must(engine.Restore(f.ctx, &backup, replica.Config{Dir: dir}))
		node := testkit.Must(logd.Open(f.ctx, logd.Config{Dir: dir}))
		f.t.Cleanup(func() { f.ok(node.Close()) })
		f.c = node.Client()
	}
}
