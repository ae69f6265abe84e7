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

// Table is a read-model topic whose values are Ts, stored as JSON. It is written
// in a transaction, through [Table.In]: by the projection that names it in
// [Tables], or else by anyone.
//
// A row may have fields that T lacks, or lack fields that T has. One that does both
// was written before or after a field was renamed, and reading it fails.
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

// NewTable returns a handle on a table. It creates nothing: a projection creates
// its own tables, and [Client.DeclareTopic] any other.
func NewTable[T any](c *Client, name string) *Table[T] { return &Table[T]{client: c, name: name} }

// Name returns the name of the table's topic.
func (t *Table[T]) Name() string { return t.name }

func (*Table[T]) isTable() {}

// After returns a handle whose reads first wait, for up to 5 seconds, until a
// projection has applied a position. It is [Consumer.Wait] without the extra round
// trip.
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

// Get returns a key's value, and whether it has one.
func (t *Table[T]) Get(ctx context.Context, key string) (value T, found bool, err error) {
	if tx := t.writer(ctx); tx != nil {
		return t.In(tx).Get(ctx, key)
	}
	if err := handlingOf(ctx).consult(ctx, t.name, false); err != nil {
		return value, false, err
	}
	r, err := decoded(wire.Latest.Call(ctx, t.client.conn(), &wire.LatestRequest{Topic: t.name, Key: key, Freshness: t.freshness}))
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
	if tx := t.writer(ctx); tx != nil {
		return t.In(tx).List(ctx, prefix)
	}
	return func(yield func(Row[T], error) bool) {
		for r, err := range listState(ctx, t.client.conn(), wire.StateRequest{Topic: t.name, Prefix: prefix, Freshness: t.freshness}) {
			if err != nil {
				yield(Row[T]{}, err)
			} else if !t.emit(r, yield) {
				return
			}
		}
	}
}

// writer returns the transaction of this table's projection, if ctx is that of one
// of its handlers. A read that went around it would miss the page's own writes.
func (t *Table[T]) writer(ctx context.Context) *Tx {
	if h := handlingOf(ctx); h != nil && h.tx != nil && h.tx.page != nil && h.tx.page.owns(t.name) && !h.tx.ended.Load() {
		return h.tx
	}
	return nil
}

func (t *Table[T]) emit(r api.Record, yield func(Row[T], error) bool) bool {
	value, err := t.decode(r.Key, r.Value)
	return yield(Row[T]{Key: r.Key, Value: value}, err) && err == nil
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
	data, err := t.tx.get(ctx, cellKey{t.table.name, key})
	if data == nil {
		return value, false, err
	}
	value, err = t.table.decode(key, data)
	return value, err == nil, err
}

// List yields the rows whose keys begin with prefix, in key order. The transaction
// will conflict with any change to the table.
func (t TableTx[T]) List(ctx context.Context, prefix string) iter.Seq2[Row[T], error] {
	return func(yield func(Row[T], error) bool) {
		if err := t.tx.state(ctx, t.table.name, prefix, func(r api.Record) bool { return t.table.emit(r, yield) }); err != nil {
			yield(Row[T]{}, err)
		}
	}
}

// Put sets a key's value. Only a transaction's last value for a key is stored.
func (t TableTx[T]) Put(key string, value T) error {
	data, err := json.Marshal(&value)
	switch {
	case err != nil:
		return validate.Invalid("value", "%T cannot be stored as JSON: %v", value, err)
	case len(data) > api.MaxValueBytes:
		return validate.TooLarge("value", len(data), api.MaxValueBytes, "bytes")
	}
	return t.write(key, data)
}

// Update replaces a key's value with what change makes of it. A key without a
// value starts from the zero T.
func (t TableTx[T]) Update(ctx context.Context, key string, change func(T) T) error {
	value, _, err := t.Get(ctx, key)
	if err != nil {
		return err
	}
	return t.Put(key, change(value))
}

// Delete removes a key.
func (t TableTx[T]) Delete(key string) error { return t.write(key, nil) }

func (t TableTx[T]) write(key string, state []byte) error {
	if err := t.check(key); err != nil {
		return err
	}
	t.tx.add(cellKey{t.table.name, key}, write{stored: state})
	return nil
}

func (t TableTx[T]) check(key string) error {
	if key == "" {
		return validate.Invalid("key", "a row of table %s needs one", t.table.name)
	}
	if err := validate.Text("key", key, api.MaxKeyBytes); err != nil {
		return err
	}
	return t.tx.usable()
}
