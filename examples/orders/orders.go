package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// Order is what an order's events add up to. The zero Order does not exist.
type Order struct {
	Placed
	// Open is set until the order is paid or cancelled.
	Open bool
}

func newOrders(c *client.Client) *client.Aggregate[Order] {
	return client.NewAggregate(c, "order", client.AggregateConfig{Topic: ordersTopic},
		client.Fold(func(o *Order, e Placed) { o.Placed, o.Open = e, true }),
		client.Fold(func(o *Order, _ Paid) { o.Open = false }),
		client.Fold(func(o *Order, _ Cancelled) { o.Open = false }),
		client.Fold(func(o *Order, _ Shipped) { o.Open = false }),
		client.Fold(func(*Order, ReviewDue) {}))
}

var (
	errOutOfStock = errors.New("out of stock")
	errIDTaken    = errors.New("another order has this ID")
	errNotOpen    = errors.New("the order is not waiting for a payment")
)

// pay is a decision: it needs no log, so it is easy to test.
func pay(o Order) ([]client.Typed, error) {
	if !o.Open {
		return nil, errNotOpen
	}
	return []client.Typed{Paid(o.Placed)}, nil
}

// placeOrder takes the units from the stock and records the order, both or neither.
// If another transaction changes the order or the product first, the function runs
// again, so no unit is sold twice, however many instances there are.
//
// The caller picks the ID, so it can repeat a request whose answer it never got.
func (s *service) placeOrder(ctx context.Context, id string, placed Placed) (api.Position, error) {
	var earlier api.Position
	committed, err := s.log.Transact(ctx, func(tx *client.Tx) (err error) {
		var order Order
		switch order, earlier, err = s.orders.In(tx).Load(ctx, id); {
		case err != nil || order.Placed == placed:
			return err
		case order != Order{}:
			return errIDTaken
		}
		if err := s.addStock(ctx, tx, placed.Product, -placed.Units); err != nil {
			return err
		}
		return tx.Append(ordersTopic, client.NewEvent(id, placed))
	})
	return max(earlier, committed.Last), err
}

// cancelOrder gives an open order's units back to the stock.
func (s *service) cancelOrder(ctx context.Context, tx *client.Tx, id string) error {
	return s.orders.In(tx).Execute(ctx, id, func(o Order) ([]client.Typed, error) {
		if !o.Open {
			return nil, nil
		}
		return []client.Typed{Cancelled{o.Customer}}, s.addStock(ctx, tx, o.Product, o.Units)
	})
}

// eraseOrder cancels an order if it is open, and removes it from the log for good, with its
// pending reminder. The saga and the history drop their copies when they meet its tombstone.
func (s *service) eraseOrder(ctx context.Context, id string) (api.Erasure, error) {
	if _, err := s.log.Transact(ctx, func(tx *client.Tx) error { return s.cancelOrder(ctx, tx, id) }); err != nil {
		return api.Erasure{}, err
	}
	return s.log.Erase(ctx, ordersTopic, id, client.EraseOptions{})
}

func (s *service) addStock(ctx context.Context, tx *client.Tx, product string, units int) error {
	stock := s.stock.In(tx)
	left, _, err := stock.Get(ctx, product)
	if err != nil {
		return err
	}
	if left+units < 0 {
		return fmt.Errorf("%w: %d left of %s", errOutOfStock, left, product)
	}
	return stock.Put(product, left+units)
}

// setStock records how many units of a product are in stock.
func (s *service) setStock(ctx context.Context, product string, units int) error {
	_, err := s.log.Transact(ctx, func(tx *client.Tx) error {
		return s.stock.In(tx).Put(product, units)
	})
	return err
}
