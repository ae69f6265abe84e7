package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite" // The driver.

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/sqlsink"
	"github.com/logd/logd/internal/sys/child"
)

const (
	consumerTTL = 2 * time.Second
	// consumeCommand makes this program a consumer process.
	consumeCommand = "consume"
	// wholeKey is the row that every record changes, whatever its partition.
	wholeKey = "*"
)

// fold is a row of a projection: how many records it has taken in, and a hash of
// them that depends on their order.
type fold struct {
	Count int    `json:"count"`
	Hash  uint32 `json:"hash"`
}

func (f fold) with(position api.Position, ordered bool) fold {
	if !ordered {
		return fold{f.Count + 1, f.Hash + uint32(position)}
	}
	h := fnv.New32a()
	fmt.Fprint(h, f.Hash, " ", position)
	return fold{f.Count + 1, h.Sum32()}
}

// projection is one of those that each consumer process runs.
type projection struct {
	name         string
	inSQL        bool
	distribution api.Distribution
}

var projections = []projection{
	{"table-partitioned", false, api.Partitioned},
	{"table-single", false, api.SingleOwner},
	{"sqlite-partitioned", true, api.Partitioned},
	{"sqlite-single", true, api.SingleOwner},
}

// next returns a row after one more record. Only a single owner promises an order across
// keys.
func (p projection) next(key string, row fold, position api.Position) fold {
	return row.with(position, key != wholeKey || p.distribution == api.SingleOwner)
}

// The consumers that append a record to a topic of their own for each that they handle.
var (
	echoRoute, echoQueue = api.ConsumerKey{Type: api.Route, Name: "route"}, api.ConsumerKey{Type: api.Queue, Name: "worker"}
	echoConsumers        = []string{projections[0].name, projections[1].name, echoRoute.Name, echoQueue.Name}
)

func echoTopic(consumer string) string { return consumer + ".echo" }

func echo(consumer string) func(context.Context, *client.Tx, client.Message) error {
	return func(_ context.Context, tx *client.Tx, m client.Message) error {
		return tx.Append(echoTopic(consumer), draft("", "", entryOf(m.Record).ID, 0))
	}
}

func consumerConfig() client.ConsumerConfig {
	return client.ConsumerConfig{
		Topics: []string{eventTopic}, Start: api.Earliest(),
		MaxAttempts: unlimitedAttempts, Backoff: api.Backoff{Initial: 10 * time.Millisecond, Max: 200 * time.Millisecond},
	}
}

func (p projection) open(dir string) (*sql.DB, error) {
	return openSQLite(filepath.Join(dir, p.name+".db"))
}

func openSQLite(path string) (*sql.DB, error) {
	return sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(2000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
}

func (p projection) define(c *client.Client, dir string) (*client.Consumer, error) {
	cfg := consumerConfig()
	cfg.Distribution, cfg.LeaseTTL, cfg.PageSize = p.distribution, consumerTTL, 50
	if !p.inSQL {
		table := client.NewTable[fold](c, p.name)
		return client.Project(c, p.name, client.Tables(table), cfg, client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
			for _, key := range []string{m.Key, wholeKey} {
				if err := table.In(tx).Update(ctx, key, func(row fold) fold { return p.next(key, row, m.Position) }); err != nil {
					return err
				}
			}
			return echo(p.name)(ctx, tx, m)
		})), nil
	}
	db, err := p.open(dir)
	if err != nil {
		return nil, err
	}
	sink := sqlsink.SQLite(db, sqlsink.Config{Reset: func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "DELETE FROM folds")
		return err
	}})
	return client.Project(c, p.name, sink, cfg, client.OnRecord(func(ctx context.Context, tx *sql.Tx, m client.Message) error {
		for _, key := range []string{m.Key, wholeKey} {
			var row fold
			err := tx.QueryRowContext(ctx, "SELECT count, hash FROM folds WHERE key = ?", key).Scan(&row.Count, &row.Hash)
			if err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
			row = p.next(key, row, m.Position)
			if _, err := tx.ExecContext(ctx, "REPLACE INTO folds VALUES (?, ?, ?)", key, row.Count, row.Hash); err != nil {
				return err
			}
		}
		return nil
	})), nil
}

func foldConsumers(c *client.Client, dir string) ([]*client.Consumer, error) {
	routeConfig, queueConfig := consumerConfig(), consumerConfig()
	routeConfig.LeaseTTL, queueConfig.AckTimeout = consumerTTL, consumerTTL
	consumers := []*client.Consumer{
		client.Route(c, echoRoute.Name, routeConfig, client.OnRecord(echo(echoRoute.Name))),
		client.Work(c, echoQueue.Name, queueConfig, client.OnRecord(echo(echoQueue.Name))),
	}
	for _, p := range projections {
		consumer, err := p.define(c, dir)
		if err != nil {
			return nil, err
		}
		consumers = append(consumers, consumer)
	}
	return consumers, nil
}

// consume is the whole of a consumer process.
func consume(ctx context.Context, dir, addrs string) error {
	var p plan
	if err := readJSON(filepath.Join(dir, planFile), &p); err != nil {
		return err
	}
	c, err := client.Connect(client.Config{Addrs: strings.Split(addrs, ",")})
	if err != nil {
		return err
	}
	defer c.Close()
	running, ctx := errgroup.WithContext(ctx)
	for _, w := range p.workloads() {
		if w.beside != nil {
			running.Go(func() error { return w.beside(ctx, c, dir) })
		}
		if w.consumers == nil {
			continue
		}
		consumers, err := w.consumers(c, dir)
		if err != nil {
			return err
		}
		running.Go(func() error { return client.Run(ctx, consumers...) })
	}
	return running.Wait()
}

// consumerProcess runs the consumers of all the workloads. Faults end it and start it again.
type consumerProcess struct {
	*child.Process
	run           *run
	name, logFile string
	// stopping says that a fault has sent it SIGTERM.
	stopping bool
}

func (r *run) startConsumers() error {
	if !slices.ContainsFunc(r.plan.workloads(), hasConsumers) {
		return nil
	}
	return errors.Join(r.addConsumer(), r.addConsumer())
}

func (r *run) addConsumer() error {
	name := fmt.Sprint("c", len(r.consumers)+1)
	c := &consumerProcess{run: r, name: name, logFile: filepath.Join(r.dir, name+".log")}
	r.consumers = append(r.consumers, c)
	return c.start()
}

func (c *consumerProcess) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c.stopping = false
	c.Process, err = c.run.children.Start(child.Command(cmp.Or(c.run.consumer, self), consumeCommand, c.run.dir, strings.Join(c.run.gatewayAddrs(), ",")), c.logFile)
	return err
}
