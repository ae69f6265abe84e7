package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/outbox"
)

// The outbox workload commits or rolls back SQLite transactions that add a record, under
// a key for each writer. Both consumer processes relay them.
var outboxWorkload = workload{
	name: "outbox", start: startOutbox, check: checkOutbox, beside: relayOutbox,
	quota: map[string]int{"outbox.add": 50},
}

const outboxTopic = "outbox"

var errRolledBack = errors.New("it was rolled back on purpose")

func openOutbox(ctx context.Context, dir string) (*sql.DB, *outbox.Outbox, error) {
	db, err := openSQLite(filepath.Join(dir, "outbox.db"))
	if err != nil {
		return nil, nil, err
	}
	box, err := outbox.SQLite(ctx, db, outbox.Config{})
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return db, box, nil
}

func relayOutbox(ctx context.Context, c *client.Client, dir string) error {
	db, box, err := openOutbox(ctx, dir)
	if err != nil {
		return err
	}
	box.Relay(ctx, c)
	return db.Close()
}

func startOutbox(ctx context.Context, r *run) (func(context.Context) error, error) {
	db, box, err := openOutbox(ctx, r.dir)
	if err != nil {
		return nil, err
	}
	r.onClose(db.Close)
	if err := r.declare(ctx, api.TopicSettings{Partitions: 2}, outboxTopic); err != nil {
		return nil, err
	}
	r.each("outbox-writer", 3, 60*time.Millisecond, func(ctx context.Context, p *process) {
		v := entry{ID: p.newID(), Key: p.name}
		_ = p.record("outbox.add", "", v, func() error {
			// A context that ended during the commit would leave its outcome unknown.
			ctx := context.WithoutCancel(ctx)
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			if err = box.Add(ctx, tx, outboxTopic, draft("", v.Key, v.ID, 0)); err == nil && p.oneIn(5) {
				err = errRolledBack
			}
			if err != nil {
				return errors.Join(err, tx.Rollback())
			}
			return tx.Commit()
		})
	})
	return func(ctx context.Context) error {
		if status, err := box.Status(ctx); err != nil || status.Rows > 0 {
			return errors.Join(err, fmt.Errorf("the outbox has %+v", status))
		}
		return r.readFinal(ctx, "outbox.final", outboxTopic)
	}, nil
}

func checkOutbox(c *checker) {
	final, found := finalOf[[]entry](c, "outbox.final")
	if !found {
		return
	}
	adds := opsOf[entry](c, "", "outbox.add")
	byID, latest := checkWrites(c, adds, final.op, final.v), map[string]entry{}
	for _, add := range adds {
		e, there := byID[add.v.ID]
		if !there {
			continue
		}
		if earlier := latest[add.v.Key]; e.Position < earlier.Position {
			c.report("disorder", add.op, "%s is at %d, before %s at %d", e.ID, e.Position, earlier.ID, earlier.Position)
		}
		latest[add.v.Key] = e
	}
}
