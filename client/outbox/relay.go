package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/rpc"
)

// Relay appends the outbox's records and deletes their rows, until ctx ends. Any number of
// relays may run, and any may crash or freeze. When idle, it looks for rows ten times a
// second, and sooner after an [Outbox.Add] in this process.
//
// It outlasts every failure: it writes the error to the client's logger and to
// [Status.RelayError], and tries again. A row that is refused stays in the table with the
// reason, and is retried at intervals that grow to about a minute. Only the later rows of
// its key wait for it.
//
// The client needs the append right on the records' topics, and the read and append rights
// on [Config.ProgressTopic]. If that is missing, it needs the admin right to create it.
func (o *Outbox) Relay(ctx context.Context, c *client.Client) {
	r := o.newRelay(c)
	for idle, failures := 0, 0; ctx.Err() == nil; {
		began := time.Now()
		result, err := r.step(ctx)
		if err != nil {
			r.report(ctx, err)
			rpc.Sleep(ctx, rpc.Backoff(firstFailurePause, maxFailurePause, failures))
			failures++
			continue
		}
		switch failures = 0; result {
		case worked:
			idle = 0
		case overtaken: // Racing the other relay would only repeat its work.
			rpc.Sleep(ctx, maxIdlePause)
		case foundNothing:
			least := min(max(firstIdlePause, idleFactor*time.Since(began)), maxFailurePause)
			rpc.Sleep(ctx, least)
			select {
			case <-time.After(rpc.Backoff(firstIdlePause, maxIdlePause, idle) - least):
				idle++
			case <-o.added:
				idle = 0
			case <-ctx.Done():
			}
		}
	}
}

// Flush relays until the table is empty. It returns the first failure instead of trying
// again, and an error if only refused rows and those behind them remain. It suits tests and
// short programs, and may run beside other relays.
func (o *Outbox) Flush(ctx context.Context, c *client.Client) error {
	for r := o.newRelay(c); ; {
		if result, err := r.step(ctx); err != nil {
			return o.named(err)
		} else if result != foundNothing {
			continue
		}
		switch status, err := o.Status(ctx); {
		case err != nil || status.Rows == 0:
			return err
		case status.Refused > 0:
			return o.named(fmt.Errorf("%d of the %d rows that remain were refused; %s", status.Refused, status.Rows, status.Refusal))
		}
	}
}

// relay holds nothing that a guarantee depends on. [progress] gives the protocol.
type relay struct {
	*Outbox
	client *client.Client
	log    *slog.Logger
	// limit is the most rows in the next batch. It follows the size of the last one, so that
	// large rows are not fetched in vain, and halves to find a row that logd refuses.
	limit int
	// After a step that retried rows, the next leaves them out, so that no number of refused
	// rows can starve the others. The two kinds of step swap limit and otherLimit.
	skipRetries bool
	otherLimit  int
	// checked is when the database and logd last agreed.
	checked time.Time
}

func (o *Outbox) newRelay(c *client.Client) *relay {
	return &relay{Outbox: o, client: c, log: (*rpc.Conn)(c).Logger().With("outbox", o.cfg.Table), limit: maxBatchRows, otherLimit: maxBatchRows}
}

type stepResult int

const (
	worked stepResult = iota
	foundNothing
	// overtaken means that another relay appended a batch during this step.
	overtaken
)

// withoutValues keeps a relay's commits out of its caller's handler and trace.
type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

// step relays at most one batch.
func (r *relay) step(ctx context.Context) (stepResult, error) {
	ctx, cancel := context.WithTimeout(withoutValues{ctx}, stepTimeout)
	defer cancel()
	s, err := r.readState(ctx)
	if err != nil {
		return 0, err
	}
	rows, err := r.readRows(ctx, s, r.limit, !r.skipRetries)
	if err != nil {
		return 0, err
	}
	if r.skipRetries || slices.ContainsFunc(rows, func(r row) bool { return r.retried }) {
		defer func() { r.skipRetries, r.limit, r.otherLimit = !r.skipRetries, r.otherLimit, r.limit }()
	}
	switch {
	case len(rows) == 0 && r.skipRetries:
		return worked, nil
	case len(rows) == 0 && s.failure == "" && time.Since(r.checked) < checkInterval:
		return foundNothing, nil
	}
	p, err := r.readProgress(ctx, r.client, s)
	if err == nil {
		err = r.divergence(ctx, s, p)
	}
	switch {
	case err != nil:
		return 0, err
	case p.Previous == s.batch:
		return worked, r.settle(ctx, p)
	case p.position == 0 && s.batches == 0:
		return r.send(ctx, s, p, nil)
	case p.Batch != s.batch:
		return overtaken, nil
	}
	if r.checked = time.Now(); s.failure != "" && len(rows) == 0 {
		return foundNothing, r.storeFailure(ctx, "")
	} else if len(rows) == 0 {
		return foundNothing, nil
	}
	for i := range rows {
		rows[i].refusal = r.decode(&rows[i])
	}
	ready, err := r.setAside(ctx, rows)
	if err != nil || len(ready) == 0 {
		return worked, err
	}
	return r.send(ctx, s, p, ready)
}

// send appends rows as the batch after p, and deletes them.
func (r *relay) send(ctx context.Context, s state, p progress, rows []row) (stepResult, error) {
	next, err := r.appendBatch(ctx, r.client, s, p.position, rows)
	switch api.CodeOf(err) {
	case api.ErrConflict:
		return overtaken, nil
	case api.ErrInvalid, api.ErrTooLarge, api.ErrTopicNotFound, api.ErrForbidden, api.ErrWrongState:
		if refusal, ok := errors.AsType[*api.Error](err); ok && len(rows) > 0 && refusal.Topic != r.cfg.ProgressTopic {
			return worked, r.blame(ctx, rows, refusal)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("append a batch: %w", err)
	}
	if len(rows) > 0 {
		r.limit = min(2*len(rows), maxBatchRows)
	}
	return worked, r.settle(ctx, next)
}

// blame sets aside the rows that made logd refuse a batch. If the refusal does not say
// which they are, it halves the next batch.
func (r *relay) blame(ctx context.Context, rows []row, refusal *api.Error) error {
	found := false
	for i := range rows {
		if len(rows) == 1 || rows[i].topic == refusal.Topic {
			rows[i].refusal, found = refusal, true
		}
	}
	if !found {
		r.limit = len(rows) / 2
	} else if refusal.Topic != "" {
		r.limit = min(2*r.limit, maxBatchRows)
	}
	_, err := r.setAside(ctx, rows)
	return err
}

// setAside postpones the refused rows of a batch, and returns those that may be appended.
func (r *relay) setAside(ctx context.Context, rows []row) ([]row, error) {
	ready, refused := withoutRefused(rows)
	byReason := map[string][]row{}
	for _, row := range refused {
		reason := row.refusal.Error()
		byReason[reason] = append(byReason[reason], row)
	}
	for reason, rows := range byReason {
		r.log.Warn("outbox rows were refused, and hold up their keys", "rows", len(rows), "first_id", rows[0].id, "topic", rows[0].topic, "error", reason)
		if err := r.postpone(ctx, rows, reason); err != nil {
			return nil, err
		}
	}
	return ready, nil
}

// report publishes a step's failure, unless the relay is stopping.
func (r *relay) report(ctx context.Context, failure error) {
	if ctx.Err() != nil {
		return
	}
	r.log.Error("the outbox's relay failed, and will try again", "error", failure)
	ctx, cancel := context.WithTimeout(ctx, maxFailurePause)
	defer cancel()
	_ = r.storeFailure(ctx, failure.Error()) // The database may be what failed.
}
