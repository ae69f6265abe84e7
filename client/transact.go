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
	// maxRerunPause bounds the pause before a transaction runs again, unless one
	// run takes longer than that.
	maxRerunPause = 250 * time.Millisecond
	// maxOutdatedRuns is how often a transaction may be overtaken by compaction. One
	// that always takes that long would never finish.
	maxOutdatedRuns = 3
)

// Transact runs fn and commits what it appended, provided that nothing it read has
// changed. If something has, fn runs again, until ctx ends; so it should have no
// effects outside tx. If fn returns an error, nothing is written.
//
// With a handler's context it joins the handler's transaction: fn runs once, its
// writes are committed with the handler's, and the result is zero. A handler of a SQL
// database or a view has no such transaction, and there fn may only read. See [Outside].
func (c *Client) Transact(ctx context.Context, fn func(tx *Tx) error) (api.Committed, error) {
	if h := handlingOf(ctx); h != nil {
		return h.join(ctx, c, "", fn)
	}
	return c.transact(ctx, "", fn)
}

// TransactOnce is [Client.Transact] under an idempotency key. If a transaction
// with this key has written within api.IdempotencyWindow, it returns that one's
// result, marked Replayed, and does not run fn.
//
// In a handler, the key stands for the handler's whole commit. So a record can use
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
	result, err := c.transact(ctx, key, fn)
	if result.Last == 0 && !rpc.IsRetryable(err) && ctx.Err() == nil {
		// A twin may have got there first. Then the key was refused, or fn saw the
		// twin's records and declined.
		first, found, unread := c.receipt(ctx, key)
		if found || unread != nil {
			return first, unread
		}
	}
	return result, err
}

func (c *Client) receipt(ctx context.Context, key string) (first api.Committed, found bool, err error) {
	first, err = value(wire.GetReceipt.Call(ctx, c.conn(), &wire.ReceiptRequest{Key: key}))
	if errors.Is(err, api.ErrKeyNotFound) {
		return first, false, nil
	}
	first.Replayed = err == nil
	return first, err == nil, err
}

func (c *Client) transact(ctx context.Context, key string, fn func(*Tx) error) (api.Committed, error) {
	return c.rerun(ctx, func(tx *Tx) (api.Committed, error) {
		if err := fn(tx); err != nil || tx.spoiled() != nil {
			return api.Committed{}, declined{err}
		}
		commit := tx.commit()
		if len(commit.Records) == 0 {
			return api.Committed{}, nil
		}
		commit.IdempotencyKey = key
		return c.conn().Commit(ctx, &commit)
	})
}

// declined carries a function's own error, which is no reason to run it again
// even if it is a conflict.
type declined struct{ err error }

func (d declined) Error() string { return fmt.Sprint(d.err) }

// rerun calls run with a new transaction until that is neither outdated nor in
// conflict.
func (c *Client) rerun(ctx context.Context, run func(*Tx) (api.Committed, error)) (api.Committed, error) {
	for conflicts, outdated := 0, 0; ; {
		began := time.Now()
		tx := newTx(c, nil)
		result, err := func() (api.Committed, error) {
			defer tx.end()
			return run(tx)
		}()
		// A read that the function left running may spoil it after it was committed.
		if spoiled := tx.spoiled(); spoiled != nil && errors.As(err, new(declined)) {
			if outdated++; outdated > maxOutdatedRuns {
				return api.Committed{}, fmt.Errorf("the transaction ran %d times, and each time compaction removed what it was reading: %w", outdated, spoiled)
			}
			continue
		}
		if own, ok := errors.AsType[declined](err); ok {
			return api.Committed{}, own.err
		}
		if !errors.Is(err, api.ErrConflict) {
			return result, err
		}
		// Contenders spread out over as many run times as there seem to be of them.
		took := time.Since(began)
		if !rpc.Sleep(ctx, rpc.Jitter(took+1, max(maxRerunPause, 4*took), conflicts)) {
			return api.Committed{}, fmt.Errorf("%w, after %w", ctx.Err(), err)
		}
		conflicts++
	}
}
