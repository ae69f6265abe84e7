package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

type Deposited struct{ Cents int64 }

func (Deposited) EventType() string { return "deposited" }

type Withdrawn struct{ Cents int64 }

func (Withdrawn) EventType() string { return "withdrawn" }

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// open returns the client of a new embedded node that has the given topics.
func open(topics ...string) (ctx context.Context, c *client.Client, closeNode func()) {
	ctx = context.Background()
	dir, err := os.MkdirTemp("", "logd-example")
	check(err)
	node, err := logd.Open(ctx, logd.Config{Dir: dir, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	for _, topic := range topics {
		_, err := node.Client().DeclareTopic(ctx, topic, api.TopicSettings{})
		check(err)
	}
	return ctx, node.Client(), func() { check(errors.Join(node.Close(), os.RemoveAll(dir))) }
}

func ExampleConnect() {
	addrs := cluster().Addrs()

	c, err := client.Connect(client.Config{Addrs: addrs})
	check(err)
	defer c.Close()

	view, err := c.Cluster(context.Background())
	check(err)
	fmt.Println(len(view.Members), "nodes")
	// Output: 3 nodes
}

func ExampleClient_Append() {
	ctx, c, closeNode := open()
	defer closeNode()

	_, err := c.DeclareTopic(ctx, "accounts", api.TopicSettings{})
	check(err)
	position, err := c.Append(ctx, "accounts",
		client.NewEvent("account-7", Deposited{500}),
		client.NewEvent("account-7", Withdrawn{200}))
	check(err)

	for r, err := range c.Read(ctx, client.Query{Topic: "accounts", Key: "account-7"}) {
		check(err)
		fmt.Println(r.Position, r.Type, string(r.Value))
	}
	fmt.Println("last:", position)
	// Output:
	// 1 deposited {"Cents":500}
	// 2 withdrawn {"Cents":200}
	// last: 2
}

func ExampleClient_Commit() {
	ctx, c, closeNode := open("users")
	defer closeNode()

	for range 2 {
		_, err := c.Commit(ctx, api.Commit{
			Records:    []api.Draft{{Topic: "users", Key: "ada", Value: []byte("signed up")}},
			Conditions: []api.Condition{{Topic: "users", Key: "ada", After: 0}}, // a new key
		})
		fmt.Println("taken:", errors.Is(err, api.ErrConflict))
	}
	// Output:
	// taken: false
	// taken: true
}

func ExampleClient_Follow() {
	ctx, c, closeNode := open("chat")
	defer closeNode()
	say := func(text string) {
		_, err := c.Append(ctx, "chat", api.Draft{Value: []byte(text)})
		check(err)
	}

	say("hello")
	for r, err := range c.Follow(ctx, client.Query{Topic: "chat", OnCaughtUp: func() { say("bye") }}) {
		check(err)
		if fmt.Println(string(r.Value)); string(r.Value) == "bye" {
			break
		}
	}
	// Output:
	// hello
	// bye
}

func ExampleClient_Subscribe() {
	ctx, c, closeNode := open("prices")
	defer closeNode()
	quote := func(price string) {
		_, err := c.Append(ctx, "prices", api.Draft{Value: []byte(price)})
		check(err)
	}

	quote("41")
	query := client.Query{Topic: "prices", Limit: 1, OnCaughtUp: func() { quote("42") }}
	for r, err := range c.Subscribe(ctx, query) {
		if _, skipped := errors.AsType[*client.SkipError](err); skipped {
			continue
		}
		check(err)
		fmt.Println(string(r.Value))
	}
	// Output: 42
}

func ExampleClient_Transact() {
	ctx, c, closeNode := open()
	defer closeNode()

	_, err := c.DeclareTopic(ctx, "wallets", api.TopicSettings{Kind: api.ReadModel})
	check(err)
	wallets := client.NewTable[int64](c, "wallets")
	_, err = c.Transact(ctx, func(tx *client.Tx) error { return wallets.In(tx).Put("ada", 100) })
	check(err)

	for range 2 {
		_, err = c.Transact(ctx, func(tx *client.Tx) error {
			cents, _, err := wallets.In(tx).Get(ctx, "ada")
			if err != nil {
				return err
			}
			if cents < 70 {
				return errors.New("too little money")
			}
			return errors.Join(
				wallets.In(tx).Put("ada", cents-70),
				wallets.In(tx).Update(ctx, "bob", func(n int64) int64 { return n + 70 }))
		})
		fmt.Println(err)
	}
	for row, err := range wallets.List(ctx, "") {
		check(err)
		fmt.Println(row.Key, row.Value)
	}
	// Output:
	// <nil>
	// too little money
	// ada 30
	// bob 70
}

type Enrolled struct{}

func (Enrolled) EventType() string { return "enrolled" }

// Tags carry a rule that spans keys: a course has two seats.
func ExampleClient_Transact_tags() {
	ctx, c, closeNode := open("enrolments")
	defer closeNode()

	for _, student := range []string{"ada", "bob", "cy"} {
		_, err := c.Transact(ctx, func(tx *client.Tx) error {
			taken := 0
			for _, err := range tx.Read(ctx, client.Query{Topic: "enrolments", Tags: []string{"course:go"}}) {
				if err != nil {
					return err
				}
				taken++
			}
			if taken >= 2 {
				return errors.New("the course is full")
			}
			return tx.Append("enrolments", client.NewEvent(student, Enrolled{}, "course:go"))
		})
		fmt.Println(student, err)
	}
	// Output:
	// ada <nil>
	// bob <nil>
	// cy the course is full
}
