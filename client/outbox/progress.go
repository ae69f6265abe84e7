package outbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// progress describes an outbox's last batch. It is committed together with the batch's
// records, on the condition that the progress before it is still the latest. The batches
// therefore form one chain, however many relays run and however late they are.
//
// The database's state names the last batch whose rows it has deleted. A relay appends
// only if that is the end of the chain, so it appends no row twice. If it is the one
// before, the relay deletes the last batch's rows first. Anything else means that one side
// has lost history.
//
// The first batch has no rows. Its condition, that there is no progress, would hold again
// if the progress topic were deleted.
type progress struct {
	// Batch is a random name, and Previous is the name of the batch before.
	Batch    string `json:"batch"`
	Previous string `json:"previous"`
	Batches  int64  `json:"batches"`
	Rows     rowSet `json:"rows"`

	// position is 0 if the outbox has no progress.
	position api.Position
}

// readProgress creates the progress topic if it is missing.
func (o *Outbox) readProgress(ctx context.Context, c *client.Client, s state) (p progress, err error) {
	record, err := c.Latest(ctx, o.cfg.ProgressTopic, s.identity)
	switch {
	case err == nil:
		p.position, err = record.Position, json.Unmarshal(record.Value, &p)
	case errors.Is(err, api.ErrKeyNotFound):
		err = nil
	case errors.Is(err, api.ErrTopicNotFound):
		_, err = c.DeclareTopic(ctx, o.cfg.ProgressTopic, api.TopicSettings{Kind: api.ReadModel})
	}
	if err != nil {
		return p, fmt.Errorf("read the progress in the read model %q: %w", o.cfg.ProgressTopic, err)
	}
	return p, nil
}

// appendBatch commits rows as the batch that follows the state s. The error is
// api.ErrConflict if after is no longer the position of the progress.
func (o *Outbox) appendBatch(ctx context.Context, c *client.Client, s state, after api.Position, rows []row) (progress, error) {
	next := progress{Batch: rand.Text(), Previous: s.batch, Batches: s.batches + 1, Rows: setOf(rows)}
	value, err := json.Marshal(next)
	if err != nil {
		return next, err
	}
	records := make([]api.Draft, 0, len(rows)+1)
	for _, r := range rows {
		records = append(records, r.draft)
	}
	_, err = c.Commit(ctx, api.Commit{
		Records:    append(records, api.Draft{Topic: o.cfg.ProgressTopic, Key: s.identity, Value: value, JSON: true}),
		Conditions: []api.Condition{{Topic: o.cfg.ProgressTopic, Key: s.identity, After: after}},
	})
	return next, err
}

// divergence returns api.ErrHistoryDiverged if the chain neither ends at the state s, nor
// one batch after it. p must have been read after s.
func (o *Outbox) divergence(ctx context.Context, s state, p progress) error {
	if p.Batch == s.batch || p.Previous == s.batch || p.position == 0 && s.batches == 0 {
		return nil
	}
	// Other relays may just have moved on since s was read.
	if now, err := o.readState(ctx); err != nil || now.batch != s.batch {
		return err
	}
	cause := "logd was restored, is another cluster or has lost the progress topic, so it may lack records whose rows are deleted"
	if p.Batches > s.batches {
		cause = "the database was restored or is a copy, so its older rows may have been appended already"
	}
	return api.ErrHistoryDiverged.Errorf("the database is at batch %d, and logd's batch %d does not continue it: %s. Nothing is relayed until Resume is called; see docs/guides/outbox.md#restores",
		s.batches, p.Batches, cause)
}

// Resume lets the relays continue after api.ErrHistoryDiverged, and otherwise does nothing.
// They then append every row that is in the table, so first delete those that logd has.
// The outbox gets a new identity, which also separates a copy from its original.
func (o *Outbox) Resume(ctx context.Context, c *client.Client) error {
	return o.named(o.resume(withoutValues{ctx}, c))
}

func (o *Outbox) resume(ctx context.Context, c *client.Client) error {
	s, err := o.readState(ctx)
	if err != nil {
		return err
	}
	p, err := o.readProgress(ctx, c, s)
	if err != nil {
		return err
	}
	if err := o.divergence(ctx, s, p); !errors.Is(err, api.ErrHistoryDiverged) {
		return err
	}
	// An empty batch fences any relay that read this progress before the restore. A conflict
	// means that another batch has done so.
	if p.position != 0 {
		end := state{identity: s.identity, batch: p.Batch, batches: p.Batches}
		if _, err := o.appendBatch(ctx, c, end, p.position, nil); err != nil && !errors.Is(err, api.ErrConflict) {
			return err
		}
	}
	return o.exec(ctx, `UPDATE "{table}_state" SET identity = $1, batch = $2, batches = 0, error = NULL WHERE batch = $3`, rand.Text(), rand.Text(), s.batch)
}
