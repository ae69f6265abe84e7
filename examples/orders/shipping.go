package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

const reviewAfter = 7 * 24 * time.Hour

// shippingQueue ships each paid order. It is a queue because orders do not depend on each
// other: any worker may take the next, and one that keeps failing becomes a dead
// letter without holding up the rest.
func (s *service) shippingQueue(labels string) *client.Consumer {
	cfg := client.ConsumerConfig{
		Topics:      []string{ordersTopic},
		Types:       []string{Paid{}.EventType()},
		Start:       api.Earliest(),
		Concurrency: 4,
	}
	return client.Work(s.log, "shipping", cfg,
		client.On(func(ctx context.Context, tx *client.Tx, e client.Event[Paid]) error {
			return s.ship(ctx, tx, labels, e)
		}))
}

func (s *service) ship(ctx context.Context, tx *client.Tx, labels string, e client.Event[Paid]) error {
	// The order may be erased while a worker has its job. Loading it makes the commit conflict
	// then, so the customer's name cannot return to the log.
	if order, _, err := s.orders.In(tx).Load(ctx, e.Key); err != nil || Paid(order.Placed) != e.Data {
		return err
	}
	tracking, err := printLabel(labels, e)
	if err != nil {
		return err
	}
	// Both are committed with the job's acknowledgement, so exactly once.
	return errors.Join(
		tx.Append(ordersTopic, client.NewEvent(e.Key, Shipped{Customer: e.Data.Customer, Carrier: "courier", Tracking: tracking})),
		tx.ScheduleAfter(ordersTopic, "review-"+e.Key, reviewAfter, client.NewEvent(e.Key, ReviewDue{e.Data.Customer})))
}

// printLabel stands in for a carrier. A job may run twice, so its second run must
// make the same label, and not another.
func printLabel(dir string, order client.Event[Paid]) (tracking string, _ error) {
	tracking = "T-" + order.Key
	label := fmt.Appendf(nil, "To: %s\nOrder %s: %d x %s\n", order.Data.Customer, order.Key, order.Data.Units, order.Data.Product)
	return tracking, os.WriteFile(filepath.Join(dir, tracking+".txt"), label, 0o600)
}
