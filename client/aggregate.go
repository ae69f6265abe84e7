package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/unencodable"
	"github.com/logd/logd/internal/protocol/validate"
)

// AggregateConfig describes an aggregate. Only Topic is needed.
type AggregateConfig struct {
	// Topic is the events topic that holds each key's events.
	Topic string
	// Version defaults to 1. Raise it when a fold or an upcaster computes something else
	// than before, so that the earlier snapshots are not used. A change to the state's
	// fields, or to the set of event types, has that effect by itself.
	Version int
	// MaxAttempts is how often a decision may run before [Aggregate.Execute] gives up with
	// api.ErrConflict. It defaults to 50.
	MaxAttempts int
	// PartialHistory folds whatever events are still held, and uses no snapshots. Without
	// it, a load fails with api.ErrHistoryMissing if retention may have removed some.
	PartialHistory bool
}

// defaultDecisionAttempts takes about ten seconds to use up.
const defaultDecisionAttempts = 50

// Folder folds the events of one type into a state. [Fold] makes one.
type Folder[S any] struct {
	recordType string
	fold       func(state *S, value []byte) error
}

// Fold makes apply the way in which an event of T's type changes the state. Apply must depend
// on nothing but its arguments.
func Fold[S any, T Typed](apply func(state *S, event T)) Folder[S] {
	if apply == nil {
		return Folder[S]{}
	}
	return Folder[S]{eventTypeOf[T](), func(state *S, value []byte) error {
		event, err := decodeValue[T](value, false)
		if err != nil {
			return fmt.Errorf("decode the value as %T: %w", event, err)
		}
		apply(state, event)
		return nil
	}}
}

// Decision is a command. It returns the events that follow from a state, or an error to refuse.
// It may run more than once, so it should have no other effect.
type Decision[S any] = func(state S) ([]Typed, error)

// Aggregate folds each key's events into an S, which starts as the zero value and returns to
// it at a tombstone. It is safe for concurrent use.
//
// Loading a key stores a snapshot of it in the cluster now and then, so that the cost does not
// grow with its history. That needs an S that comes back from encoding/json unchanged, and the
// append right. Without either, loads are slower, but give the same state.
type Aggregate[S any] struct {
	client *Client
	name   string
	cfg    AggregateConfig
	folds  map[string]func(*S, []byte) error
	// shape describes the fields of S.
	shape string
	// err says what is wrong with the definition. Every call returns it.
	err error

	turns keyLocks
	// readOnly is set once the token has been refused a snapshot.
	readOnly atomic.Bool
	warnOnce sync.Once
}

// NewAggregate defines an aggregate, with a fold for each type of event that its keys have. An
// event of any other type fails the load, unless [Upcast] leads from it to one of them. The name
// keeps its snapshots apart from those of the topic's other aggregates.
func NewAggregate[S any](c *Client, name string, cfg AggregateConfig, folds ...Folder[S]) *Aggregate[S] {
	cfg.Version, cfg.MaxAttempts = cmp.Or(cfg.Version, 1), cmp.Or(cfg.MaxAttempts, defaultDecisionAttempts)
	a := &Aggregate[S]{client: c, name: name, cfg: cfg, folds: map[string]func(*S, []byte) error{}, shape: shapeOf(reflect.TypeFor[S](), nil)}
	var problems []error
	if err := cmp.Or(validate.Name("name", name), validate.Name("topic", cfg.Topic)); err != nil {
		problems = append(problems, err)
	}
	if cfg.Version < 0 {
		problems = append(problems, validate.Invalid("version", "it is negative; leave it 0 for the default"))
	}
	if cfg.MaxAttempts < 0 {
		problems = append(problems, validate.Invalid("max_attempts", "it is negative; leave it 0 for the default"))
	}
	if len(folds) == 0 {
		problems = append(problems, validate.Invalid("folds", "give at least one, made by Fold"))
	}
	for _, f := range folds {
		if f.fold == nil {
			problems = append(problems, validate.Invalid("folds", "one of them has no function"))
		} else if a.hasFold(f.recordType) {
			problems = append(problems, validate.Invalid("folds", "type %q has two", f.recordType))
		}
		a.folds[f.recordType] = f.fold
	}
	if err := errors.Join(problems...); err != nil {
		a.err = fmt.Errorf("define aggregate %q: %w", name, err)
	}
	return a
}

// Load returns a key's state, and its version: the position of its last event, or 0 if it has
// none. Give that to [Client.AppendAfter] as the expected version. With a handler's context, Load
// reads through the handler's transaction.
func (a *Aggregate[S]) Load(ctx context.Context, key string) (state S, version api.Position, err error) {
	_, err = a.client.Transact(ctx, func(tx *Tx) (err error) {
		state, version, err = a.In(tx).Load(ctx, key)
		return err
	})
	return state, version, err
}

// Execute loads a key, and appends the events that decide returns, provided that the key is
// unchanged. If it has changed, Execute starts again. The result's Last is the key's new version,
// or 0 if there were no events. An error from decide is returned as it is.
//
// Calls for one key take turns, so only other processes can cause a conflict. With a handler's
// context, Execute joins the handler's transaction, as [Client.Transact] does.
func (a *Aggregate[S]) Execute(ctx context.Context, key string, decide Decision[S]) (api.Committed, error) {
	return a.execute(ctx, key, decide, a.client.Transact)
}

// ExecuteOnce is [Aggregate.Execute] under an idempotency key, such as the command's ID. The rules
// are those of [Client.TransactOnce], so it must be unique among all keys and aggregates.
func (a *Aggregate[S]) ExecuteOnce(ctx context.Context, key, idempotencyKey string, decide Decision[S]) (api.Committed, error) {
	return a.execute(ctx, key, decide, func(ctx context.Context, fn func(*Tx) error) (api.Committed, error) {
		return a.client.TransactOnce(ctx, idempotencyKey, fn)
	})
}

func (a *Aggregate[S]) execute(ctx context.Context, key string, decide Decision[S], transact func(context.Context, func(*Tx) error) (api.Committed, error)) (api.Committed, error) {
	if handlingOf(ctx) == nil { // A handler commits later, so its turn would protect nothing.
		unlock, err := a.turns.lock(ctx, key)
		if err != nil {
			return api.Committed{}, err
		}
		defer unlock()
	}
	attempts := 0
	return transact(ctx, func(tx *Tx) error {
		if attempts++; attempts > a.cfg.MaxAttempts {
			err := api.ErrConflict.Errorf("key %q of topic %q changed during each of %d attempts; try again, or send its commands to one process", key, a.cfg.Topic, a.cfg.MaxAttempts)
			err.Topic, err.Key = a.cfg.Topic, key
			return err
		}
		return a.In(tx).Execute(ctx, key, decide)
	})
}

// In returns the aggregate as a transaction sees it. Use it to change several keys at once.
func (a *Aggregate[S]) In(tx *Tx) AggregateTx[S] { return AggregateTx[S]{a, tx} }

// AggregateTx is an aggregate in a transaction.
type AggregateTx[S any] struct {
	aggregate *Aggregate[S]
	tx        *Tx
}

// Load returns a key's state, with the transaction's own events folded in, and the version of
// what is stored. The transaction will conflict with any new record of the key.
func (t AggregateTx[S]) Load(ctx context.Context, key string) (state S, version api.Position, err error) {
	a := t.aggregate
	if a.err != nil {
		return state, 0, a.err
	}
	if key == "" {
		return state, 0, validate.Invalid("key", "aggregate %q needs one", a.name)
	}
	l := aggregateLoad[S]{Aggregate: a, tx: t.tx, key: key, upcasters: a.client.upcasters()}
	if err := l.run(ctx); err != nil {
		return state, 0, fmt.Errorf("load key %q of aggregate %q: %w", key, a.name, err)
	}
	return l.state, l.version, nil
}

// Execute loads a key, and adds the events that decide returns to the transaction. It refuses
// events that the aggregate cannot fold, since the key could then never be loaded again.
func (t AggregateTx[S]) Execute(ctx context.Context, key string, decide Decision[S]) error {
	a := t.aggregate
	state, _, err := t.Load(ctx, key)
	if err != nil {
		return err
	}
	events, err := decide(state)
	if err != nil {
		return err
	}
	records, err := newEvents(key, events)
	if err != nil {
		return err
	}
	for _, r := range records {
		if err := a.fold(&state, api.Record{Type: r.Type, Value: r.Value}, a.client.upcasters()); err != nil {
			return validate.Invalid("events", "aggregate %q could not load what was decided: %v", a.name, err)
		}
	}
	return t.tx.Append(a.cfg.Topic, records...)
}

func (a *Aggregate[S]) hasFold(recordType string) bool { return a.folds[recordType] != nil }

func (a *Aggregate[S]) fold(state *S, r api.Record, u *upcasters) error {
	if r.Tombstone {
		*state = *new(S)
		return nil
	}
	to, found := u.target(r.Type, a.hasFold)
	if !found {
		return fmt.Errorf("type %q has no fold; add a Fold, which may do nothing, or an Upcast", r.Type)
	}
	if err := u.upcast(&r, to, false); err != nil {
		return err
	}
	return a.folds[to](state, r.Value)
}

// AppendAfter appends events to a key at an expected version: it fails with api.ErrConflict if the
// key has a record after that position. With version 0, the key must be new. It returns the new
// version. In a handler, use [Aggregate.Execute] instead.
func (c *Client) AppendAfter(ctx context.Context, topic, key string, version api.Position, events ...Typed) (api.Position, error) {
	if key == "" {
		return 0, validate.Invalid("key", "it is empty, and only a key has a version")
	}
	if len(events) == 0 {
		return 0, validate.Invalid("events", "give at least one")
	}
	records, err := newEvents(key, events)
	if err == nil {
		records, err = withTopic(nil, topic, records)
	}
	if err != nil {
		return 0, err
	}
	result, err := c.Commit(ctx, api.Commit{Records: records, Conditions: []api.Condition{{Topic: topic, Key: key, After: version}}})
	return result.Last, err
}

func newEvents(key string, events []Typed) ([]api.Draft, error) {
	records := make([]api.Draft, len(events))
	for i, event := range events {
		if v := reflect.ValueOf(event); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil, validate.Invalid("events", "event %d is nil", i)
		}
		records[i] = NewEvent(key, event)
	}
	return records, unencodable.Check(records)
}
