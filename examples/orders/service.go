package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

const (
	// ordersTopic holds what has happened to each order, keyed by the order's ID.
	ordersTopic = "orders"
	// stockTopic holds the units left of each product.
	stockTopic = "stock"
)

type service struct {
	log       *client.Client
	stock     *client.Table[int]
	history   *history
	consumers []*client.Consumer
}

// newService declares what it needs, which is harmless to repeat. The caller runs
// the consumers.
func newService(ctx context.Context, c *client.Client, dir string) (*service, error) {
	labels, outbox := filepath.Join(dir, "labels"), filepath.Join(dir, "outbox")
	for _, path := range []string{labels, outbox} {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, err
		}
	}
	for topic, kind := range map[string]api.TopicKind{ordersTopic: api.Events, stockTopic: api.ReadModel} {
		if _, err := c.DeclareTopic(ctx, topic, api.TopicSettings{Kind: kind}); err != nil {
			return nil, fmt.Errorf("declare the topic %s: %w", topic, err)
		}
	}
	history, err := openHistory(ctx, c, filepath.Join(dir, "history.db"))
	if err != nil {
		return nil, err
	}
	return &service{
		log:       c,
		stock:     client.NewTable[int](c, stockTopic),
		history:   history,
		consumers: []*client.Consumer{history.projection, shippingQueue(c, labels), mailRoute(c, outbox)},
	}, nil
}

func (s *service) close() error { return s.history.db.Close() }
