package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

const (
	// maxConflictPause bounds the pause after a conflict, unless a run takes a long time
	// itself.
	maxConflictPause = 250 * time.Millisecond
	// maxAbortedRuns is how often a transaction is run again because compaction removed
	// what it was reading. One that is always that slow would never finish.
	maxAbortedRuns = 3
)

// Transact runs fn and commits its writes, provided that nothing it read has changed. If
// something has, fn runs again after a short random pause, until ctx ends. So fn should
// have no effects outside tx. If fn returns an error, nothing is written and Transact
// returns that error. If fn writes nothing, the result is zero.
//
// With a handler's context, Transact joins the handler's transaction: fn runs once, its
// writes are committed with the handler's, and the result is zero. A handler that writes
// to a SQL database or a view has no such transaction, so there fn may only read. See
// [Outside].
func (c *Client) Transact(ctx context.Context, fn func(tx *Tx) error) (api.Committed, error) {
	if h := handlingOf(ctx); h != nil {
		return h.join(ctx, c, "", fn)
	}
	return c.transact(ctx, "", fn)
}

// TransactOnce is [Client.Transact] under an idempotency key. If a transaction with this
// key has written within api.IdempotencyWindow, it returns that one's result, marked
// Replayed, and does not run fn. The key of a transaction that writes nothing is not
// remembered.
//
// In a handler, the key applies to the handler's whole commit. So each record can use only
// one key, and fn may not write the projection's tables.
func (c *Client) TransactOnce(ctx context.Context, key string, fn func(tx *Tx) error) (api.Committed, error) {
	if key == "" {
		return api.Committed{}, validate.Invalid("idempotency_key", "it is empty; give one, or use Transact")
	}
	if h := handlingOf(ctx); h != nil {
		return h.join(ctx, c, key, fn)
	}
	if first, found, err := c.receipt(ctx, key); found || err != nil {
		return first, err
	}
	wrote := false
	result, err := c.transact(ctx, key, func(tx *Tx) error {
		err := fn(tx)
		wrote = tx.mark() > 0
		return err
	})
	if (err != nil || !wrote) && !rpc.IsRetryable(err) && ctx.Err() == nil {
		// A concurrent call with the same key may have committed first. Then this commit
		// was refused, or fn saw the other's records and wrote nothing.
		first, found, lookupErr := c.receipt(ctx, key)
		if found || lookupErr != nil {
			return first, lookupErr
		}
	}
	return result, err
}

// receipt looks up the result that is remembered for an idempotency key.
func (c *Client) receipt(ctx context.Context, key string) (first api.Committed, found bool, err error) {
	first, err = value(wire.GetReceipt.Call(ctx, c.conn(), &wire.ReceiptRequest{Key: key}))
	if errors.Is(err, api.ErrKeyNotFound) {
		return first, false, nil
	}
	first.Replayed = err == nil
	return first, err == nil, err
}

func (c *Client) transact(ctx context.Context, key string, fn func(*Tx) error) (api.Committed, error) {
	return c.runWithRetries(ctx, func(tx *Tx) (api.Committed, error) {
		if err := fn(tx); err != nil || tx.abortCause() != nil {
			return api.Committed{}, callbackError{err}
		}
		commit := tx.commit()
		if len(commit.Records) == 0 && !changesSchedules(&commit) {
			return api.Committed{}, nil
		}
		commit.IdempotencyKey = key
		return c.conn().Commit(ctx, &commit)
	})
}

// callbackError wraps an error from the user's function, which is never retried, even if
// it is a conflict.
type callbackError struct{ err error }

func (d callbackError) Error() string { return fmt.Sprint(d.err) }

// runWithRetries calls run with a new transaction, again and again while it is aborted by
// a read or ends in a conflict.
func (c *Client) runWithRetries(ctx context.Context, run func(*Tx) (api.Committed, error)) (api.Committed, error) {
	for conflicts, aborts := 0, 0; ; {
		began := time.Now()
		tx := newTx(c, nil)
		tx.origin.Store(c.origin(ctx))
		result, err := func() (api.Committed, error) {
			defer tx.end()
			return run(tx)
		}()
		// Check that run did not commit: a read that it left running may abort tx
		// afterwards.
		if abortCause := tx.abortCause(); abortCause != nil && errors.As(err, new(callbackError)) {
			if aborts++; aborts > maxAbortedRuns {
				return api.Committed{}, fmt.Errorf("the transaction ran %d times, and each time compaction removed what it was reading: %w", aborts, abortCause)
			}
			continue
		}
		if own, ok := errors.AsType[callbackError](err); ok {
			return api.Committed{}, own.err
		}
		if !errors.Is(err, api.ErrConflict) {
			return result, err
		}
		// Each conflict suggests more contenders, so spread the retries over twice as many
		// run times.
		took := time.Since(began)
		if !rpc.Sleep(ctx, rpc.Jitter(took+1, max(maxConflictPause, 4*took), conflicts)) {
			return api.Committed{}, fmt.Errorf("%w, after %w", ctx.Err(), err)
		}
		conflicts++
	}
}
