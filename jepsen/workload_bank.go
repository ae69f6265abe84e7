package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// The bank moves money between the rows of a table in transactions, which also
// write a ledger, while the table is compacted and empty accounts are deleted.
var bankWorkload = workload{
	name: "bank", start: startBank, check: checkBank,
	quota: map[string]int{"bank.transfer": 20, "bank.audit": 20},
}

const (
	bankTable, bankLedger = "bank.accounts", "bank.ledger"
	bankAccounts          = 5
	// bankTotal is all in the first account at the start.
	bankTotal = 100
)

type bankTransfer struct {
	ID     string `json:"id"`
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int    `json:"amount"`
}

type bankFinal struct {
	Balances map[string]int `json:"balances"`
	Ledger   []entry        `json:"ledger"`
}

func account(i int) string { return fmt.Sprint("a", i) }

var errNoFunds = errors.New("the account has too little")

func startBank(ctx context.Context, r *run) (func(context.Context) error, error) {
	err := errors.Join(
		r.declare(ctx, api.TopicSettings{Kind: api.ReadModel, Partitions: 3, TombstoneRetention: new(time.Second)}, bankTable),
		r.declare(ctx, api.TopicSettings{}, bankLedger),
	)
	if err != nil {
		return nil, err
	}
	table := client.NewTable[int](r.client, bankTable)
	if _, err := r.client.Transact(ctx, func(tx *client.Tx) error { return table.In(tx).Put(account(0), bankTotal) }); err != nil {
		return nil, err
	}

	r.each("teller", 3, 80*time.Millisecond, func(ctx context.Context, p *process) {
		from := p.IntN(bankAccounts)
		v := bankTransfer{ID: p.newID(), From: account(from), To: account((from + 1 + p.IntN(bankAccounts-1)) % bankAccounts), Amount: 10 * (1 + p.IntN(2))}
		_ = p.record("bank.transfer", "", v, func() error {
			_, err := p.client.Transact(ctx, func(tx *client.Tx) error { return v.apply(ctx, tx, table.In(tx)) })
			return err
		})
	})
	r.each("auditor", 1, 100*time.Millisecond, func(ctx context.Context, p *process) {
		if p.oneIn(15) {
			p.compact(ctx, "bank.compact", bankTable)
		}
		balances := map[string]int{}
		_ = p.record("bank.audit", "", balances, func() error {
			if p.oneIn(2) {
				return listRows(ctx, table, balances)
			}
			_, err := p.client.Transact(ctx, func(tx *client.Tx) (err error) {
				for i := 0; i < bankAccounts && err == nil; i++ {
					balances[account(i)], _, err = table.In(tx).Get(ctx, account(i))
				}
				return err
			})
			return err
		})
	})

	return func(ctx context.Context) error {
		v := &bankFinal{Balances: map[string]int{}}
		return r.process("final").record("bank.final", "", v, func() error {
			return r.readStable(ctx, bankLedger, func(ledger []entry) error {
				v.Ledger = ledger
				return listRows(ctx, table, v.Balances)
			})
		})
	}, nil
}

func (t bankTransfer) apply(ctx context.Context, tx *client.Tx, accounts client.TableTx[int]) error {
	balance, _, err := accounts.Get(ctx, t.From)
	switch {
	case err != nil:
		return err
	case balance < t.Amount:
		return errNoFunds
	case balance == t.Amount:
		err = accounts.Delete(t.From)
	default:
		err = accounts.Put(t.From, balance-t.Amount)
	}
	if err == nil {
		err = accounts.Update(ctx, t.To, func(n int) int { return n + t.Amount })
	}
	if err != nil {
		return err
	}
	return tx.Append(bankLedger, draft("", "", t.ID, 0))
}

func listRows[T any](ctx context.Context, table *client.Table[T], into map[string]T) error {
	rows, err := collect(table.List(ctx, ""))
	for _, row := range rows {
		into[row.Key] = row.Value
	}
	return err
}

func checkBank(c *checker) {
	for _, audit := range opsOf[map[string]int](c, ok, "bank.audit") {
		total := 0
		for balance := range maps.Values(audit.v) {
			total += balance
		}
		if total != bankTotal {
			c.report("wrong-total", audit.op, "the accounts hold %d, not %d: %v", total, bankTotal, audit.v)
		}
	}
	final, found := finalOf[bankFinal](c, "bank.final")
	if !found {
		return
	}
	checkWrites(c, opsOf[entry](c, "", "bank.transfer"), final.op, final.v.Ledger)
	transfers := map[string]bankTransfer{}
	for _, t := range opsOf[bankTransfer](c, "", "bank.transfer") {
		transfers[t.v.ID] = t.v
	}
	want := map[string]int{account(0): bankTotal}
	for _, e := range final.v.Ledger {
		t := transfers[e.ID]
		want[t.From] -= t.Amount
		want[t.To] += t.Amount
		if want[t.From] < 0 {
			c.report("overdrawn", final.op, "%s at %d leaves %s with %d", e.ID, e.Position, t.From, want[t.From])
		}
	}
	maps.DeleteFunc(want, func(_ string, balance int) bool { return balance == 0 })
	if !maps.Equal(want, final.v.Balances) {
		c.report("wrong-balances", final.op, "the table has %v, and the ledger adds up to %v", final.v.Balances, want)
	}
}
