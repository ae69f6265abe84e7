package client

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/validate"
)

// handling describes a running handler. Its context carries it, so that the client's reads
// and writes with that context can join the handler's transaction.
type handling struct {
	def *definition
	// tx is nil if the handler writes to a SQL database or a view.
	tx *Tx
	// record is the one being handled, or the last of an [OnPage] handler's page.
	record atomic.Pointer[runner.Record]
}

type handlingKey struct{}

// handlerContext returns the context for handlers that write through sink.
func (def *definition) handlerContext(ctx context.Context, sink any) (context.Context, *handling) {
	h := &handling{def: def}
	if h.tx, _ = sink.(*Tx); h.tx != nil {
		h.tx.handling = h
	}
	return context.WithValue(ctx, handlingKey{}, h), h
}

// handlingOf returns nil unless ctx is a handler's.
func handlingOf(ctx context.Context) *handling {
	h, _ := ctx.Value(handlingKey{}).(*handling)
	return h
}

// Outside returns a context that ends with a handler's, and whose calls are no part
// of the handler's transaction. A write with it is committed at once, and again each
// time that the handler runs for the record: after a failure, and in a rebuild.
func Outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, handlingKey{}, (*handling)(nil))
}

func errCannotJoin(reason, way string) error {
	return api.ErrInvalid.Errorf("this write cannot be committed with its handler's record, since %s; %s, or pass client.Outside(ctx) to write each time that the handler runs", reason, way)
}

// join runs fn in the handler's transaction, under an idempotency key unless that is
// empty. If fn fails, its writes are undone.
func (h *handling) join(ctx context.Context, c *Client, key string, fn func(*Tx) error) (api.Committed, error) {
	switch tx := h.tx; {
	case tx == nil:
		return readOnly(ctx, c, fn, errCannotJoin("the projection's sink is not in logd", "append from a route, or from a projection into Tables"))
	case tx.client != c:
		return readOnly(ctx, c, fn, errCannotJoin("it is made by another client than the consumer's", "use the handler's tx"))
	case tx.ended.Load():
		return readOnly(ctx, c, fn, errCannotJoin("the handler has returned", "write before it does"))
	case key == "" || tx.replaying(): // A replay emits nothing, so there is nothing to repeat.
		return api.Committed{}, tx.nested(fn)
	default:
		return tx.nestedOnce(ctx, key, fn)
	}
}

// readOnly runs fn in a transaction of its own, and returns refusal if it writes.
func readOnly(ctx context.Context, c *Client, fn func(*Tx) error, refusal error) (api.Committed, error) {
	return c.transact(ctx, "", func(tx *Tx) error {
		if err := fn(tx); err != nil || tx.mark() == 0 {
			return err
		}
		return refusal
	})
}

// commit adds a commit's records and schedules to the handler's transaction.
func (h *handling) commit(ctx context.Context, c *Client, commit *api.Commit) error {
	switch {
	case len(commit.Conditions)+len(commit.Checkpoints)+len(commit.Acks) > 0:
		return errCannotJoin("it has conditions, checkpoints or acks of its own", "read and append in Transact")
	case commit.IdempotencyKey != "":
		return errCannotJoin("it has an idempotency key of its own", "leave that out, use TransactOnce")
	}
	return failed(h.join(ctx, c, "", func(tx *Tx) error {
		if err := tx.append(commit.Records); err != nil {
			return err
		}
		return tx.changeSchedules(commit.CancelSchedules, commit.Schedules...)
	}))
}

func (tx *Tx) replaying() bool {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	return tx.page != nil && tx.page.replaying
}

// nested runs fn, and undoes its writes if it fails.
func (tx *Tx) nested(fn func(*Tx) error) error {
	mark := tx.mark()
	err := fn(tx)
	if err != nil {
		tx.rollBack(mark)
	}
	return err
}

// nestedOnce is nested under an idempotency key, which it gives to the transaction's
// commit. A commit can have only one, so a page ends at the record that sets it.
func (tx *Tx) nestedOnce(ctx context.Context, key string, fn func(*Tx) error) (api.Committed, error) {
	tx.mu.Lock()
	mark, taken := len(tx.writes), tx.key
	tx.mu.Unlock()
	if taken == key {
		return api.Committed{Replayed: true}, nil
	}
	if first, found, err := tx.client.receipt(ctx, key); found || err != nil {
		return first, err
	}
	return api.Committed{}, tx.nested(func(tx *Tx) error {
		if err := fn(tx); err != nil {
			return err
		}
		tx.mu.Lock()
		defer tx.mu.Unlock()
		written := tx.writes[min(mark, len(tx.writes)):]
		switch {
		case len(written) == 0:
		case tx.page != nil && slices.ContainsFunc(written, func(w write) bool { return w.cell != nil && tx.page.owns(w.cell.key.topic) }):
			return validate.Invalid("idempotency_key", "a rebuild cannot know which keys were remembered, so it would give other rows; write the projection's tables outside TransactOnce")
		case tx.key != "":
			return errCannotJoin("that commit has an idempotency key already", "make both writes in one TransactOnce")
		default:
			tx.key, tx.keyFrom = key, mark
		}
		return nil
	})
}

// commitHandled sends a handler's commit. If another commit has taken its idempotency
// key meanwhile, that is a conflict: the handler's next run finds that commit's result.
func (c *Client) commitHandled(ctx context.Context, commit *api.Commit) (api.Committed, error) {
	result, err := c.conn().Commit(ctx, commit)
	if errors.Is(err, api.ErrIdempotencyMismatch) {
		if _, found, lookupErr := c.receipt(ctx, commit.IdempotencyKey); found || lookupErr != nil {
			err = api.ErrConflict.Errorf("%v", err)
		}
	}
	return result, err
}
