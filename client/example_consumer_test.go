package client_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// start runs consumers in the background until stop is called.
func start(ctx context.Context, consumers ...*client.Consumer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error)
	go func() { done <- client.Run(ctx, consumers...) }()
	return func() {
		cancel()
		check(<-done)
	}
}

func ExampleProject() {
	ctx, c, closeNode := open("accounts")
	defer closeNode()

	table := client.NewTable[int64](c, "balances")
	balances := client.Project(c, "balances", client.Tables(table),
		client.ConsumerConfig{Topics: []string{"accounts"}},
		client.On(func(ctx context.Context, tx *client.Tx, e client.Event[Deposited]) error {
			return table.In(tx).Update(ctx, e.Key, func(n int64) int64 { return n + e.Data.Cents })
		}),
		client.On(func(ctx context.Context, tx *client.Tx, e client.Event[Withdrawn]) error {
			return table.In(tx).Update(ctx, e.Key, func(n int64) int64 { return n - e.Data.Cents })
		}))

	running, stop := context.WithCancel(ctx)
	done := make(chan error)
	go func() { done <- client.Run(running, balances) }()

	position, err := c.Append(ctx, "accounts",
		client.NewEvent("account-7", Deposited{500}),
		client.NewEvent("account-7", Withdrawn{200}))
	check(err)
	check(balances.Wait(ctx, position))
	fmt.Println(table.Get(ctx, "account-7"))

	stop()
	check(<-done)
	// Output: 300 true <nil>
}

func ExampleInMemory() {
	ctx, c, closeNode := open("accounts")
	defer closeNode()

	view := client.NewView(func() map[string]int64 { return map[string]int64{} })
	deposits := client.Project(c, "deposits", client.InMemory(view),
		client.ConsumerConfig{Topics: []string{"accounts"}},
		client.On(func(_ context.Context, cents map[string]int64, e client.Event[Deposited]) error {
			cents[e.Key] += e.Data.Cents
			return nil
		}))
	defer start(ctx, deposits)()

	position, err := c.Append(ctx, "accounts", client.NewEvent("account-7", Deposited{500}))
	check(err)
	check(deposits.Wait(ctx, position))
	view.Read(func(cents map[string]int64) { fmt.Println(cents) })
	// Output: map[account-7:500]
}

func ExampleOwnWrites() {
	ctx, c, closeNode := open("articles")
	defer closeNode()
	position, err := c.Append(ctx, "articles", api.Draft{Key: "go"}, api.Draft{Key: "go"})
	check(err)

	dropIndex := func(context.Context) error { return nil }
	search := client.Project(c, "search", client.OwnWrites(dropIndex),
		client.ConsumerConfig{Topics: []string{"articles"}},
		client.OnPage(func(_ context.Context, _ *client.Tx, page []client.Message) error {
			fmt.Println("index", len(page), "articles in one request")
			return nil
		}))
	defer start(ctx, search)()
	check(search.Wait(ctx, position))
	// Output: index 2 articles in one request
}

func ExampleRoute() {
	ctx, c, closeNode := open("accounts")
	defer closeNode()
	calls := 0
	sendMail := func(_ context.Context, _, to string) error {
		if calls++; calls == 1 {
			return errors.New("the mail server is down")
		}
		fmt.Println("mail to", to)
		return nil
	}

	receipts := client.Route(c, "receipts",
		client.ConsumerConfig{Topics: []string{"accounts"}, Start: api.Earliest(), Backoff: api.Backoff{Initial: 10 * time.Millisecond}},
		client.On(func(ctx context.Context, _ *client.Tx, e client.Event[Deposited]) error {
			return client.Transient(sendMail(ctx, e.ID(), e.Key))
		}))
	defer start(ctx, receipts)()

	position, err := c.Append(ctx, "accounts", client.NewEvent("account-7", Deposited{500}))
	check(err)
	check(receipts.Wait(ctx, position))
	// Output: mail to account-7
}

type Uploaded struct{ Width int }

func (Uploaded) EventType() string { return "uploaded" }

type Resized struct{ Width int }

func (Resized) EventType() string { return "resized" }

func ExampleWork() {
	ctx, c, closeNode := open("uploads", "thumbnails")
	defer closeNode()

	resize := client.Work(c, "resize",
		client.ConsumerConfig{Topics: []string{"uploads"}, Start: api.Earliest(), Concurrency: 4, MaxAttempts: 1},
		client.On(func(_ context.Context, tx *client.Tx, e client.Event[Uploaded]) error {
			if e.Data.Width == 0 {
				return errors.New("not an image")
			}
			return tx.Append("thumbnails", client.NewEvent(e.Key, Resized{e.Data.Width / 10}))
		}))
	defer start(ctx, resize)()

	position, err := c.Append(ctx, "uploads", client.NewEvent("cat.png", Uploaded{640}), client.NewEvent("cat.txt", Uploaded{}))
	check(err)
	check(resize.Wait(ctx, position))
	thumbnail, err := c.Latest(ctx, "thumbnails", "cat.png")
	check(err)
	fmt.Println(string(thumbnail.Value))

	for letter, err := range resize.DeadLetters(ctx) {
		check(err)
		fmt.Println(letter.Record.Key, letter.Error)
	}
	// Output:
	// {"Width":64}
	// cat.txt not an image
}

func ExampleClient_Join() {
	ctx, c, closeNode := open("clicks")
	defer closeNode()
	_, err := c.Append(ctx, "clicks", api.Draft{Key: "home"}, api.Draft{Key: "cart"})
	check(err)

	group, err := c.Join(ctx, "audit", client.ConsumerConfig{Topics: []string{"clicks"}}, client.CommitManually)
	check(err)
	defer group.Close()

	messages, err := group.Poll(ctx, 10*time.Second)
	check(err)
	for _, m := range messages {
		fmt.Println(m.Key)
	}
	check(group.Commit(ctx))
	// Output:
	// home
	// cart
}

func ExampleConsumer_ResumePastPoison() {
	ctx, c, closeNode := open("accounts")
	defer closeNode()
	strict := client.Route(c, "strict", client.ConsumerConfig{Topics: []string{"accounts"}, Start: api.Earliest(), MaxAttempts: 1},
		client.OnRecord(func(context.Context, *client.Tx, client.Message) error { return errors.New("no such account") }))
	defer start(ctx, strict)()
	position, err := c.Append(ctx, "accounts", client.NewEvent("account-0", Deposited{1}))
	check(err)
	fmt.Println(api.CodeOf(strict.Wait(ctx, position)))

	consumer := c.Consumer(api.Route, "strict")
	report, err := consumer.Report(ctx)
	check(err)
	if halt := report.Halt; halt != nil && halt.Reason == api.HaltPoison {
		fmt.Println("skipping", halt.Position, "after:", halt.Error)
		check(consumer.ResumePastPoison(ctx, halt.Position))
	}
	// Output:
	// wrong_state
	// skipping 1 after: no such account
}
