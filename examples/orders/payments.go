package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/logd/logd/client"
	"github.com/logd/logd/client/outbox"
)

// ledger stands in for a system that keeps its own truth in SQL, and tells the log through an
// outbox. It takes payments even while logd cannot be reached.
type ledger struct {
	db     *sql.DB
	outbox *outbox.Outbox
}

func openLedger(ctx context.Context, path string) (*ledger, error) {
	db, err := openSQLite(ctx, path, `CREATE TABLE IF NOT EXISTS payments (reference TEXT PRIMARY KEY, order_id TEXT NOT NULL)`)
	if err != nil {
		return nil, err
	}
	box, err := outbox.SQLite(ctx, db, outbox.Config{Topics: []string{paymentsTopic}})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return &ledger{db, box}, nil
}

// book stores a payment and its event, both or neither. A repeated reference changes nothing.
func (l *ledger) book(ctx context.Context, reference, order string) error {
	tx, err := l.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after the commit.
	result, err := tx.ExecContext(ctx, `INSERT INTO payments VALUES (?, ?) ON CONFLICT DO NOTHING`, reference, order)
	if err != nil {
		return err
	}
	if added, err := result.RowsAffected(); err != nil || added == 0 {
		return err
	}
	if err := l.outbox.Add(ctx, tx, paymentsTopic, client.NewEvent(order, Received{reference})); err != nil {
		return err
	}
	return tx.Commit()
}
