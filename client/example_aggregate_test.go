package client_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/logdtest"
)

type Account struct{ Cents int64 }

func newAccounts(c *client.Client) *client.Aggregate[Account] {
	return client.NewAggregate(c, "account", client.AggregateConfig{Topic: "accounts"},
		client.Fold(func(a *Account, e Deposited) { a.Cents += e.Cents }),
		client.Fold(func(a *Account, e Withdrawn) { a.Cents -= e.Cents }))
}

var ErrOverdrawn = errors.New("too little money")

func withdraw(cents int64) client.Decision[Account] {
	return func(a Account) ([]client.Typed, error) {
		if a.Cents < cents {
			return nil, ErrOverdrawn
		}
		return []client.Typed{Withdrawn{cents}}, nil
	}
}

func ExampleAggregate() {
	ctx, c, closeNode := open("accounts")
	defer closeNode()
	_, err := c.Append(ctx, "accounts", client.NewEvent("account-7", Deposited{500}))
	check(err)

	accounts := newAccounts(c)
	_, err = accounts.Execute(ctx, "account-7", withdraw(200))
	check(err)
	account, version, err := accounts.Load(ctx, "account-7")
	check(err)
	fmt.Println(account.Cents, version)

	_, err = accounts.Execute(ctx, "account-7", withdraw(400))
	fmt.Println(err)
	// Output:
	// 300 2
	// too little money
}

func ExampleClient_AppendAfter() {
	ctx, c, closeNode := open("accounts")
	defer closeNode()

	version, err := c.AppendAfter(ctx, "accounts", "account-7", 0, Deposited{500})
	check(err)
	for range 2 {
		_, err = c.AppendAfter(ctx, "accounts", "account-7", version, Withdrawn{500})
		fmt.Println(errors.Is(err, api.ErrConflict))
	}
	// Output:
	// false
	// true
}

// docs/guides/aggregates.md quotes this test.
func TestWithdrawals(t *testing.T) {
	accounts := newAccounts(logdtest.New(t, "accounts"))
	logdtest.Given(t, accounts, Deposited{500}).When(withdraw(200)).Then(Withdrawn{200}).ThenState(Account{300})
	logdtest.Given(t, accounts).When(withdraw(1)).ThenFails(ErrOverdrawn)
}

type DepositedEuros struct{ Euros int64 }

func (DepositedEuros) EventType() string { return "deposited-euros" }

func ExampleUpcast() {
	ctx, c, closeNode := open("accounts")
	defer closeNode()
	position, err := c.Append(ctx, "accounts", client.NewEvent("account-7", DepositedEuros{5}))
	check(err)
	record, err := c.Record(ctx, "accounts", position)
	check(err)

	check(client.Upcast(c, func(old DepositedEuros) (Deposited, error) {
		return Deposited{Cents: old.Euros * 100}, nil
	}))
	deposit, ok, err := client.Decode[Deposited](c, record)
	check(err)
	fmt.Println(deposit.Cents, ok)
	// Output: 500 true
}
