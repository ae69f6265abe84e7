package client_test

import (
	"context"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// Transfer asks to move money between two accounts. Its record's key is the transfer's ID.
type Transfer struct {
	From, To string
	Cents    int64
}

// Debit, Credit and Refund are commands for the accounts. The others are their answers.
type (
	Payment struct {
		Transfer string
		Cents    int64
	}
	Debit          Payment
	Credit         Payment
	Refund         Payment
	Debited        Payment
	Credited       Payment
	CreditDeclined Payment
	// Abort asks an account to decline a credit, unless it has made it.
	Abort Payment
)

// Overdue is a timer.
type Overdue struct{}

func (Transfer) EventType() string       { return "transfer" }
func (Debit) EventType() string          { return "debit" }
func (Credit) EventType() string         { return "credit" }
func (Refund) EventType() string         { return "refund" }
func (Debited) EventType() string        { return "debited" }
func (Credited) EventType() string       { return "credited" }
func (CreditDeclined) EventType() string { return "credit-declined" }
func (Abort) EventType() string          { return "abort" }
func (Overdue) EventType() string        { return "overdue" }

func ExampleNewSaga() {
	ctx, c, closeNode := open("transfers", "accounts", "commands")
	defer closeNode()
	const timeout = 10 * time.Millisecond

	type process = client.Process[Transfer]
	transfers := client.NewSaga(c, "transfer",
		client.ConsumerConfig{Topics: []string{"transfers", "accounts"}, Start: api.Earliest()},
		client.StartOn(client.ByKey, func(_ context.Context, p *process, e client.Event[Transfer]) error {
			p.State = e.Data
			return p.Append("commands", client.NewEvent(p.State.From, Debit{p.Key, p.State.Cents}))
		}),
		client.ContinueOn(func(e client.Event[Debited]) string { return e.Data.Transfer },
			func(_ context.Context, p *process, e client.Event[Debited]) error {
				if err := p.SetTimer(e.Time.Add(timeout), Overdue{}); err != nil {
					return err
				}
				return p.Append("commands", client.NewEvent(p.State.To, Credit{p.Key, p.State.Cents}))
			}),
		client.ContinueOn(func(e client.Event[Credited]) string { return e.Data.Transfer },
			func(_ context.Context, p *process, _ client.Event[Credited]) error {
				p.End()
				return nil
			}),
		client.OnTimer(func(_ context.Context, p *process, _ client.Event[Overdue]) error {
			return p.Append("commands", client.NewEvent(p.State.To, Abort{p.Key, p.State.Cents}))
		}),
		client.ContinueOn(func(e client.Event[CreditDeclined]) string { return e.Data.Transfer },
			func(_ context.Context, p *process, _ client.Event[CreditDeclined]) error {
				p.End()
				return p.Append("commands", client.NewEvent(p.State.From, Refund{p.Key, p.State.Cents}))
			}))
	defer start(ctx, transfers.Consumer)()

	_, err := c.Append(ctx, "transfers", client.NewEvent("t1", Transfer{From: "ada", To: "bob", Cents: 500}))
	check(err)

	// This stands in for the accounts. Bob's does not answer the credit.
	answers := map[string]client.Typed{"debit": Debited{"t1", 500}, "abort": CreditDeclined{"t1", 500}}
	for command, err := range c.Follow(ctx, client.Query{Topic: "commands", Limit: 4}) {
		check(err)
		fmt.Println(command.Type, command.Key)
		if answer := answers[command.Type]; answer != nil {
			_, err := c.Append(ctx, "accounts", client.NewEvent(command.Key, answer))
			check(err)
		}
	}
	// Output:
	// debit ada
	// credit bob
	// abort bob
	// refund ada
}
