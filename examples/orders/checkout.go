package main

import (
	"context"
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// overdue is the timer of an order that waits for its payment.
type overdue struct{}

func (overdue) EventType() string { return "overdue" }

// waiting is the state of such an order. It has no personal data, so an erasure need not reach it.
type waiting struct {
	Deadline time.Time `json:"deadline"`
}

// checkoutSaga cancels an order unless it is paid in time. It sees an order's payments and its
// timer in one order, so exactly one of them wins.
func (s *service) checkoutSaga(payWithin time.Duration) *client.Saga[waiting] {
	type process = client.Process[waiting]
	cfg := client.ConsumerConfig{
		Topics:       []string{ordersTopic, paymentsTopic},
		Types:        []string{Placed{}.EventType(), Received{}.EventType(), overdue{}.EventType(), api.ErasedType},
		Start:        api.Earliest(),
		Distribution: api.Partitioned, // Every record has its order's ID as its key.
	}
	return client.NewSaga(s.log, "checkout", cfg,
		client.StartOn(client.ByKey, func(_ context.Context, p *process, e client.Event[Placed]) error {
			p.State.Deadline = e.Time.Add(payWithin)
			return p.SetTimer(p.State.Deadline, overdue{})
		}),
		client.OnTimer(func(ctx context.Context, p *process, _ client.Event[overdue]) error {
			p.End()
			return s.cancelOrder(ctx, p.Tx, p.Key)
		}),
		// Unlike ContinueOn, this also runs for a payment that comes too late, or twice.
		client.StartOn(client.ByKey, func(ctx context.Context, p *process, e client.Event[Received]) error {
			p.End()
			err := s.orders.In(p.Tx).Execute(ctx, p.Key, pay)
			if errors.Is(err, errNotOpen) {
				return p.Append(paymentsTopic, client.NewEvent(p.Key, RefundDue(e.Data)))
			}
			return err
		}),
		client.EndOnErase[waiting]())
}
