package client_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

type (
	payment struct {
		Owner string
		Cents int
		Note  string `json:"note,omitempty"`
	}
	signal   struct{}
	envelope struct {
		At       time.Time
		Payments []payment
	}
	// migrating reads the field Amount as Cents.
	migrating struct{ Cents, Fee int }
)

func (payment) EventType() string { return "x" }
func (signal) EventType() string  { return "x" }

func (m *migrating) UnmarshalJSON(data []byte) error {
	var old struct{ Amount int }
	err := json.Unmarshal(data, &old)
	m.Cents = old.Amount
	return err
}

// eventDecodes reports whether a handler of T is given a value.
func eventDecodes[T client.Typed](e *env, value string, strict bool) bool {
	e = newEnv(e.T, e.c)
	cfg := reading(e.topic("t", 1))
	cfg.MaxAttempts = 1
	cfg.StrictDecoding = strict
	route := client.Route(e.c, e.name("r"), cfg, client.On(func(context.Context, *client.Tx, client.Event[T]) error { return nil }))
	defer e.run(route)()
	return route.Wait(e.ctx, e.append(cfg.Topics[0], api.Draft{Type: "x", Value: []byte(value)})) == nil
}

func rowDecodes[T any](e *env, value string, strict bool) bool {
	e = newEnv(e.T, e.c)
	table := client.NewTable[T](e.c, e.table("rows").Name())
	if strict {
		table = table.Strict()
	}
	e.append(table.Name(), api.Draft{Key: "k", Value: []byte(value)})
	_, _, err := table.Get(e.ctx, "k")
	_, inTx := e.c.Transact(e.ctx, func(tx *client.Tx) error { return table.In(tx).Update(e.ctx, "k", func(v T) T { return v }) })
	e.equal(inTx == nil, err == nil)
	return err == nil
}

func TestAValueOfAnotherShapeIsNotHandedOutAsZeros(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	for _, c := range []struct {
		value              string
		event, row, strict bool
	}{
		{`{"Owner":"ada","Cents":500}`, true, true, true},
		{`{"owner":"","cents":0}`, true, true, true},
		{`{"note":""}`, true, true, true},
		{`{}`, true, true, true},
		{`{"Cents":500}`, true, true, true},
		{`{"Owner":"ada","Cents":500,"Added":1}`, true, true, false},
		{`{"Owner":"","Cents":0,"Added":1}`, true, true, false},
		{`{"Owner":"ada","Amount":500}`, true, false, false},
		{`{"Amount":500}`, false, false, false},
		{`null`, false, false, false},
		{`{"Cents":500} x`, false, false, false},
	} {
		got := []bool{
			eventDecodes[payment](e, c.value, false), rowDecodes[payment](e, c.value, false),
			eventDecodes[payment](e, c.value, true), rowDecodes[payment](e, c.value, true),
		}
		if got[0] != c.event || got[1] != c.row || got[2] != c.strict || got[3] != c.strict {
			t.Errorf("%s decodes as an event, as a row, and strictly as each: %v", c.value, got)
		}
	}
	e.equal([]bool{
		eventDecodes[signal](e, `{"Added":1}`, false), eventDecodes[*payment](e, `{"Cents":0}`, false),
		rowDecodes[*payment](e, `null`, false), rowDecodes[migrating](e, `{"Amount":500}`, false),
		rowDecodes[map[string]int](e, `{"a":0}`, false), rowDecodes[envelope](e, `{"Payments":[{"Cents":1}]}`, false),
	}, []bool{true, true, true, true, true, true})
	e.equal([]bool{
		eventDecodes[*payment](e, `{"Amount":500}`, false),
		rowDecodes[envelope](e, `{"Payments":[{"Owner":"ada","Amount":500}]}`, false),
		rowDecodes[envelope](e, `{"When":"2026-01-01T00:00:00Z","Payments":[]}`, false),
	}, []bool{false, false, false})
}

func TestAStandardJSONNumberIsStoredAsANumber(t *testing.T) {
	t.Parallel()
	type total struct{ Cents json.Number }
	const row = `{"Cents":9007199254740993}`
	e := newEnv(t, embedded())
	table := client.NewTable[total](e.c, e.table("rows").Name())
	e.append(table.Name(), api.Draft{Key: "from", Value: []byte(row)})
	value, _, err := table.Get(e.ctx, "from")
	testkit.Check(t, err)
	testkit.Must(e.c.Transact(e.ctx, func(tx *client.Tx) error { return table.In(tx).Update(e.ctx, "to", func(total) total { return value }) }))
	stored, _, err := client.NewTable[json.RawMessage](e.c, table.Name()).Get(e.ctx, "to")
	testkit.Check(t, err)
	e.equal(string(stored), row)
}
