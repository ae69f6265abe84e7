package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// Placed is an order's first event.
type Placed struct {
	Customer string `json:"customer"`
	Product  string `json:"product"`
	Units    int    `json:"units"`
}

// Shipped is an order's second event.
type Shipped struct {
	Customer string `json:"customer"`
	Tracking string `json:"tracking"`
}

// These names are stored, so they must stay the same if the Go types are renamed.

func (Placed) EventType() string  { return "placed" }
func (Shipped) EventType() string { return "shipped" }

var (
	errOutOfStock = errors.New("out of stock")
	errIDTaken    = errors.New("another order has this ID")
)

// placeOrder takes the units from the stock and records the order, both or neither.
// If another transaction changes the order or the product first, the function runs
// again, so no unit is sold twice, however many instances there are.
//
// The caller picks the ID, so it can repeat a request whose answer it never got.
func (s *service) placeOrder(ctx context.Context, id string, order Placed) (api.Position, error) {
	var earlier api.Position
	committed, err := s.log.Transact(ctx, func(tx *client.Tx) error {
		for record, err := range tx.Read(ctx, client.Query{Topic: ordersTopic, Key: id, Limit: 1}) {
			if err != nil {
				return err
			}
			var first Placed
			if err := json.Unmarshal(record.Value, &first); err != nil {
				return err
			}
			if first != order {
				return errIDTaken
			}
			earlier = record.Position
			return nil
		}

		stock := s.stock.In(tx)
		left, _, err := stock.Get(ctx, order.Product)
		if err != nil {
			return err
		}
		if left < order.Units {
			return fmt.Errorf("%w: %d left of %s", errOutOfStock, left, order.Product)
		}
		if err := stock.Put(order.Product, left-order.Units); err != nil {
			return err
		}
		return tx.Append(ordersTopic, client.NewEvent(id, order))
	})
	return max(earlier, committed.Last), err
}

// setStock records how many units of a product are in stock.
func (s *service) setStock(ctx context.Context, product string, units int) error {
	_, err := s.log.Transact(ctx, func(tx *client.Tx) error {
		return s.stock.In(tx).Put(product, units)
	})
	return err
}
