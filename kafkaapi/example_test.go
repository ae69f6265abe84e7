package kafkaapi_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

type Placed struct{ Total int }

func (Placed) EventType() string { return "placed" }

// A projection runs over what a Kafka client produces, and the client consumes what it appends.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir := must(os.MkdirTemp("", "logd"))
	defer os.RemoveAll(dir)
	node := must(logd.Open(ctx, logd.Config{Dir: dir, KafkaListen: "127.0.0.1:0"}))
	defer node.Close()
	c := node.Client()
	must(c.DeclareTopic(ctx, "orders", api.TopicSettings{}))
	must(c.DeclareTopic(ctx, "invoices", api.TopicSettings{}))

	totals := client.NewTable[int](c, "totals")
	billing := client.Project(c, "billing", client.Tables(totals), client.ConsumerConfig{Topics: []string{"orders"}},
		client.On(func(ctx context.Context, tx *client.Tx, e client.Event[Placed]) error {
			if err := totals.In(tx).Update(ctx, e.Key, func(total int) int { return total + e.Data.Total }); err != nil {
				return err
			}
			return tx.Append("invoices", api.Draft{Key: e.Key, Type: "issued", Value: fmt.Append(nil, e.Data.Total)})
		}))
	go func() { _ = client.Run(ctx, billing) }()

	kafka := must(kgo.NewClient(kgo.SeedBrokers(node.KafkaAddr()), kgo.ConsumeTopics("invoices")))
	defer kafka.Close()
	must(kafka.ProduceSync(ctx, &kgo.Record{
		Topic: "orders", Key: []byte("ada"), Value: []byte(`{"Total":42}`), Headers: []kgo.RecordHeader{{Key: "type", Value: []byte("placed")}},
	}).First())
	for _, r := range kafka.PollFetches(ctx).Records() {
		fmt.Printf("%s %s: %s at offset %d\n", r.Key, r.Headers[0].Value, r.Value, r.Offset)
	}
	// Output: ada issued: 42 at offset 0
}
