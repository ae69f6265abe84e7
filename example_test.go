package logd_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

type Deposited struct{ Cents int64 }

func (Deposited) EventType() string { return "deposited" }

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	dir, err := os.MkdirTemp("", "logd-example")
	check(err)
	defer os.RemoveAll(dir)

	node, err := logd.Open(ctx, logd.Config{Dir: dir}) // or client.Connect, to a cluster
	check(err)
	defer node.Close()
	c := node.Client()
	_, err = c.DeclareTopic(ctx, "accounts", api.TopicSettings{})
	check(err)

	table := client.NewTable[int64](c, "balances")
	balances := client.Project(c, "balances", client.Tables(table), client.ConsumerConfig{Topics: []string{"accounts"}},
		client.On(func(ctx context.Context, tx *client.Tx, e client.Event[Deposited]) error {
			return table.In(tx).Update(ctx, e.Key, func(cents int64) int64 { return cents + e.Data.Cents })
		}))
	go func() { _ = client.Run(ctx, balances) }() // in as many processes as you like

	position, err := c.Append(ctx, "accounts", client.NewEvent("account-7", Deposited{Cents: 500}))
	check(err)
	check(balances.Wait(ctx, position))
	fmt.Println(table.Get(ctx, "account-7"))
	// Output: 500 true <nil>
}
