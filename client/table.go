package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// Table is a read-model topic whose values are Ts, stored as JSON. Write to it in a
// transaction, through [Table.In]. If a projection names it in [Tables], only that
// projection may write to it.
//
// A row may have fields that T lacks, or lack fields that T has. If it does both, a field
// has probably been renamed, and reading the row fails.
type Table[T any] struct {
	client    *Client
	name      string
	freshness wire.Freshness
	strict    bool
}

// Row is a key of a [Table] with its value.
type Row[T any] struct {
	Key   string
	Value T
}

// NewTable returns a handle on a table, without creating its topic. A projection creates
// its own tables. Create any other with [Client.DeclareTopic], as an api.ReadModel.
func NewTable[T any](c *Client, name string) *Table[T] { return &Table[T]{client: c, name: name} }

// Name returns the name of the table's topic.
func (t *Table[T]) Name() string { return t.name }

func (*Table[T]) isTable() {}

// After returns a handle whose reads first wait, for up to 5 seconds, until a projection
// has applied a position. Use it to read your own writes. It does what [Consumer.Wait]
// does, without the extra round trip.
func (t *Table[T]) After(projection *Consumer, position api.Position) *Table[T] {
	after := *t
	after.freshness = wire.Freshness{WaitFor: projection.key.String(), MinPosition: position}
	return &after
}

// Strict returns a handle that fails to read a row with a field that T lacks.
func (t *Table[T]) Strict() *Table[T] {
	strict := *t
	strict.strict = true
	return &strict
}

// Get returns a key's value, and whether it has one. In a handler of the table's own
// projection, it reads through the handler's transaction, as List does.
func (t *Table[T]) Get(ctx context.Context, key string) (value T, found bool, err error) {
	if tx := t.handlerTx(ctx); tx != nil {
		return t.In(tx).Get(ctx, key)
	}
	r, err := t.client.latest(ctx, &wire.LatestRequest{Topic: t.name, Key: key, Freshness: t.freshness})
	if err == nil {
		value, err = t.decode(key, r.Value)
	} else if errors.Is(err, api.ErrKeyNotFound) {
		return value, false, nil
	}
	return value, err == nil, err
}

// List yields the rows whose keys begin with prefix, in key order, all as of one
// position. It ends after an error.
func (t *Table[T]) List(ctx context.Context, prefix string) iter.Seq2[Row[T], error] {
	if tx := t.handlerTx(ctx); tx != nil {
		return t.In(tx).List(ctx, prefix)
	}
	return t.rows(func(yield func(api.Record) bool) error {
		return t.client.state(ctx, wire.StateRequest{Topic: t.name, Prefix: prefix, Freshness: t.freshness}, yield)
	})
}

// handlerTx returns the handler's transaction if ctx is a handler of this table's
// projection, or else nil. A read outside that transaction would miss its uncommitted
// writes.
func (t *Table[T]) handlerTx(ctx context.Context) *Tx {
	if h := handlingOf(ctx); h != nil && h.tx != nil && h.tx.page != nil && h.tx.page.owns(t.name) && !h.tx.ended.Load() {
		return h.tx
	}
	return nil
}

// rows decodes the records that list yields. It ends after the first error.
func (t *Table[T]) rows(list func(yield func(api.Record) bool) error) iter.Seq2[Row[T], error] {
	return sequence(func(yield func(Row[T], error) bool) error {
		return list(func(r api.Record) bool {
			value, err := t.decode(r.Key, r.Value)
			return yield(Row[T]{Key: r.Key, Value: value}, err) && err == nil
		})
	})
}

func (t *Table[T]) decode(key string, data []byte) (value T, err error) {
	if value, err = decodeRow[T](data, t.strict); err != nil {
		return value, fmt.Errorf("decode key %q of table %s as %T: %w", key, t.name, value, err)
	}
	return value, nil
}

// In returns the table as a transaction sees it.
func (t *Table[T]) In(tx *Tx) TableTx[T] { return TableTx[T]{t, tx} }

// TableTx is a table in a transaction.
type TableTx[T any] struct {
	table *Table[T]
	tx    *Tx
}

// Get returns a key's value, and whether it has one. The transaction will conflict
// with any change to the key.
func (t TableTx[T]) Get(ctx context.Context, key string) (value T, found bool, err error) {
	if err := t.check(key); err != nil {
		return value, false, err
	}
	data, err := t.tx.get(ctx, topicKey{t.table.name, key})
	if data == nil {
		return value, false, err
	}
	value, err = t.table.decode(key, data)
	return value, err == nil, err
}

// List yields the rows whose keys begin with prefix, in key order. The transaction
// will conflict with any change to the table.
func (t TableTx[T]) List(ctx context.Context, prefix string) iter.Seq2[Row[T], error] {
	return t.table.rows(func(yield func(api.Record) bool) error { return t.tx.state(ctx, t.table.name, prefix, yield) })
}

// Put sets a key's value. The key must not be empty. Only a transaction's last value for a
// key is stored.
func (t TableTx[T]) Put(key string, value T) error {
	data, err := encodeRow(value)
	switch {
	case err != nil:
		return validate.Invalid("value", "%T cannot be stored as JSON: %v", value, err)
	case len(data) > api.MaxValueBytes:
		return validate.TooLarge("value", len(data), api.MaxValueBytes, "bytes")
	}
	return t.write(key, data)
}

func encodeRow[T any](value T) ([]byte, error) {
	if data, ok := encodeInteger(&value); ok {
		return data, nil
	}
	return json.Marshal(new(value)) // Only this copy escapes to the heap.
}

// Update replaces a key's value with change(value). A key without a value starts from the
// zero T. The transaction will conflict with any other change to the key.
func (t TableTx[T]) Update(ctx context.Context, key string, change func(T) T) error {
	value, _, err := t.Get(ctx, key)
	if err != nil {
		return err
	}
	return t.Put(key, change(value))
}

// Delete removes a key, by writing a tombstone.
func (t TableTx[T]) Delete(key string) error { return t.write(key, nil) }

func (t TableTx[T]) write(key string, state []byte) error {
	if err := t.check(key); err != nil {
		return err
	}
	t.tx.add(topicKey{t.table.name, key}, write{stored: state})
	return nil
}

func (t TableTx[T]) check(key string) error {
	if key == "" {
		return validate.Invalid("key", "a row of table %s needs one", t.table.name)
	}
	if err := validate.Key("key", key); err != nil {
		return err
	}
	return t.tx.usable()
}
