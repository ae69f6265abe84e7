package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/sqlsink"
)

// history answers a question that the log has no index for: what has a customer
// ordered? Its database holds nothing that the log does not, so it can be deleted.
type history struct {
	db         *sql.DB
	projection *client.Consumer
}

const schema = `
CREATE TABLE IF NOT EXISTS orders (
	id       TEXT PRIMARY KEY,
	position INTEGER NOT NULL,
	customer TEXT NOT NULL,
	product  TEXT NOT NULL,
	units    INTEGER NOT NULL,
	status   TEXT NOT NULL DEFAULT 'placed'
);
CREATE INDEX IF NOT EXISTS orders_by_customer ON orders (customer, position);
CREATE TABLE IF NOT EXISTS identity AS SELECT lower(hex(randomblob(6))) AS id;`

func openHistory(ctx context.Context, c *client.Client, path string) (*history, error) {
	db, err := openSQLite(ctx, path, schema)
	if err != nil {
		return nil, err
	}
	// Instances of one projection divide its records among themselves, which suits a shared
	// database. Each SQLite file needs every record, so each has its own projection.
	var id string
	if err := db.QueryRowContext(ctx, `SELECT id FROM identity`).Scan(&id); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}

	// The checkpoint is committed in the handlers' transaction, so each event takes
	// effect exactly once.
	sink := sqlsink.SQLite(db, sqlsink.Config{Tables: []string{"orders"}})
	setStatus := func(ctx context.Context, tx *sql.Tx, order, status string) error {
		_, err := tx.ExecContext(ctx, `UPDATE orders SET status = ? WHERE id = ?`, status, order)
		return err
	}
	projection := client.Project(c, "history-"+id, sink, client.ConsumerConfig{Topics: []string{ordersTopic}},
		client.On(func(ctx context.Context, tx *sql.Tx, e client.Event[Placed]) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO orders (id, position, customer, product, units) VALUES (?, ?, ?, ?, ?)`,
				e.Key, e.Position, e.Data.Customer, e.Data.Product, e.Data.Units)
			return err
		}),
		client.On(func(ctx context.Context, tx *sql.Tx, e client.Event[Shipped]) error {
			return setStatus(ctx, tx, e.Key, fmt.Sprintf("shipped by %s as %s", e.Data.Carrier, e.Data.Tracking))
		}),
		client.On(func(ctx context.Context, tx *sql.Tx, e client.Event[Paid]) error {
			return setStatus(ctx, tx, e.Key, "paid")
		}),
		client.On(func(ctx context.Context, tx *sql.Tx, e client.Event[Cancelled]) error {
			return setStatus(ctx, tx, e.Key, "cancelled")
		}),
		client.OnErase(func(ctx context.Context, tx *sql.Tx, m client.Message) error {
			_, err := tx.ExecContext(ctx, `DELETE FROM orders WHERE id = ?`, m.Key)
			return err
		}))
	// Run would declare it too, but a request may wait for it before that.
	if err := projection.Declare(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &history{db: db, projection: projection}, nil
}

type orderRow struct {
	ID      string `json:"id"`
	Product string `json:"product"`
	Units   int    `json:"units"`
	Status  string `json:"status"`
}

// latestOrders returns up to 100, newest first. They reflect at least the log up to
// a position, so that a caller sees its own writes.
func (h *history) latestOrders(ctx context.Context, customer string, seen api.Position) ([]orderRow, error) {
	if seen > 0 {
		if err := h.projection.Wait(ctx, seen); err != nil {
			return nil, err
		}
	}
	rows, err := h.db.QueryContext(ctx,
		`SELECT id, product, units, status FROM orders WHERE customer = ? ORDER BY position DESC LIMIT 100`, customer)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	orders := []orderRow{}
	for rows.Next() {
		var o orderRow
		if err := rows.Scan(&o.ID, &o.Product, &o.Units, &o.Status); err != nil {
			return nil, err
		}
		orders = append(orders, o)
	}
	return orders, rows.Err()
}
