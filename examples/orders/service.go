package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

const (
	// ordersTopic holds what has happened to each order, keyed by the order's ID.
	ordersTopic = "orders"
	// paymentsTopic holds the money that has arrived for each order, or must go back.
	paymentsTopic = "payments"
	// stockTopic holds the units left of each product.
	stockTopic = "stock"
)

type service struct {
	log       *client.Client
	orders    *client.Aggregate[Order]
	stock     *client.Table[int]
	history   *history
	ledger    *ledger
	consumers []*client.Consumer
}

// newService declares what it needs, which is harmless to repeat. The caller runs
// the consumers, and the ledger's relay.
func newService(ctx context.Context, c *client.Client, cfg config) (_ *service, err error) {
	labels, mail := filepath.Join(cfg.dir, "labels"), filepath.Join(cfg.dir, "mail")
	if err := errors.Join(os.MkdirAll(labels, 0o700), os.MkdirAll(mail, 0o700), registerUpcasts(c)); err != nil {
		return nil, err
	}
	for topic, kind := range map[string]api.TopicKind{ordersTopic: api.Events, paymentsTopic: api.Events, stockTopic: api.ReadModel} {
		if _, err := c.DeclareTopic(ctx, topic, api.TopicSettings{Kind: kind}); err != nil {
			return nil, fmt.Errorf("declare the topic %s: %w", topic, err)
		}
	}
	s := &service{log: c, orders: newOrders(c), stock: client.NewTable[int](c, stockTopic)}
	if s.history, err = openHistory(ctx, c, filepath.Join(cfg.dir, "history.db")); err != nil {
		return nil, err
	}
	if s.ledger, err = openLedger(ctx, filepath.Join(cfg.dir, "ledger.db")); err != nil {
		return nil, errors.Join(err, s.history.db.Close())
	}
	s.consumers = []*client.Consumer{s.history.projection, s.checkoutSaga(cfg.payWithin).Consumer, s.shippingQueue(labels), mailRoute(c, mail)}
	return s, nil
}

func (s *service) close() error { return errors.Join(s.history.db.Close(), s.ledger.db.Close()) }

func openSQLite(ctx context.Context, path, schema string) (*sql.DB, error) {
	// With these settings, readers and the writer do not block each other.
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)")
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return db, nil
}
