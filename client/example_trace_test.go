package client_test

import (
	"context"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

func Example_tracing() {
	addrs, provider := cluster().Addrs(), sdktrace.NewTracerProvider()
	c, err := client.Connect(client.Config{Addrs: addrs, TracerProvider: provider})
	check(err)
	defer c.Close()
	ctx, stop := context.WithCancel(context.Background())
	for _, topic := range []string{"payments", "receipts"} {
		_, err := c.DeclareTopic(ctx, topic, api.TopicSettings{})
		check(err)
	}
	receipts := client.Route(c, "receipts", client.ConsumerConfig{Topics: []string{"payments"}, Start: api.Earliest()},
		client.OnRecord(func(_ context.Context, tx *client.Tx, m client.Message) error {
			return tx.Append("receipts", api.Draft{Key: m.Key})
		}))
	done := make(chan error)
	go func() { done <- client.Run(ctx, receipts) }()
	defer func() { stop(); check(<-done) }()

	request, span := provider.Tracer("shop").Start(ctx, "pay")
	position, err := c.Append(request, "payments", client.NewEvent("account-7", Deposited{Cents: 500}, api.CorrelationTag("order-17")))
	span.End()
	check(err)
	check(receipts.Wait(ctx, position))

	for r, err := range c.Read(ctx, client.Query{Tags: []string{api.CauseTag("payments", position)}}) {
		check(err)
		fmt.Println(r.Topic, r.Correlation())
	}
	// Output: receipts order-17
}
