package client

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// Consumer is a handle on a projection, route, group or queue. Its operations act
// on the consumer as a whole, wherever its instances run. One that does not fit
// the consumer's state fails with api.ErrWrongState, and names the way out.
type Consumer struct {
	client *Client
	key    api.ConsumerKey
	// def is nil unless this process defined it.
	def *definition
}

// Consumer returns a handle on a consumer, which need not be defined in this
// process.
func (c *Client) Consumer(consumerType api.ConsumerType, name string) *Consumer {
	key := api.ConsumerKey{Type: consumerType, Name: name}
	if defined, ok := c.conn().Defined().Load(key); ok {
		return defined.(*Consumer)
	}
	return &Consumer{client: c, key: key}
}

// Consumers reports on the cluster's consumers and this client's in-memory
// projections, sorted by type, then name.
func (c *Client) Consumers(ctx context.Context) ([]api.Report, error) {
	list, err := wire.ListConsumers.Call(ctx, c.conn(), &wire.Empty{})
	if err != nil {
		return nil, err
	}
	reports := list.Consumers
	for i := range reports {
		c.Consumer(reports[i].Type, reports[i].Name).addReadModelCount(ctx, &reports[i])
	}
	for _, defined := range c.conn().Defined().Range {
		if consumer := defined.(*Consumer); consumer.def.inMemory != nil {
			report, err := consumer.Report(ctx)
			if err != nil {
				return nil, err
			}
			reports = append(reports, report)
		}
	}
	slices.SortStableFunc(reports, func(a, b api.Report) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
	})
	return reports, nil
}

// Instances lists the processes that run consumers, with their partitions.
func (c *Client) Instances(ctx context.Context) ([]api.Instance, error) {
	list, err := value(wire.ListInstances.Call(ctx, c.conn(), &wire.Empty{}))
	return list.Instances, err
}

// Key returns the consumer's type and name.
func (c *Consumer) Key() api.ConsumerKey { return c.key }

func (c *Consumer) backend() wire.Backend {
	if c.def != nil && c.def.inMemory != nil {
		return c.def.inMemory
	}
	return c.client.conn()
}

// Declare creates or updates a consumer that this process has defined, without
// running it. [Run] does so too; call Declare to have it done by a certain moment.
func (c *Consumer) Declare(ctx context.Context) error {
	if err := c.runnable(); err != nil {
		return err
	}
	_, err := wire.Declare.Call(ctx, c.backend(), &c.def.declaration)
	return err
}

// Report describes the consumer's state and progress.
func (c *Consumer) Report(ctx context.Context) (api.Report, error) {
	report, err := value(wire.GetConsumer.Call(ctx, c.backend(), &c.key))
	if err == nil {
		c.addReadModelCount(ctx, &report)
	}
	return report, err
}

// addReadModelCount counts the rows in a SQL sink, which only this process can reach.
func (c *Consumer) addReadModelCount(ctx context.Context, report *api.Report) {
	if c.def == nil || c.def.count == nil {
		return
	}
	count, err := c.def.count(ctx)
	if err != nil {
		c.def.log.Warn("could not count the read models", "error", err)
		return
	}
	report.ReadModels = count
}

// Pause stops the consumer at the next record. If wait is positive, it then waits
// that long for every instance to commit what it has done, or else fails with
// api.ErrWaitTimeout and leaves the consumer paused.
func (c *Consumer) Pause(ctx context.Context, wait time.Duration) error {
	return failed(wire.Pause.Call(ctx, c.backend(), &wire.PauseRequest{ConsumerKey: c.key, Wait: wait}))
}

// Resume ends a pause, or tries the poison record again.
func (c *Consumer) Resume(ctx context.Context) error {
	return failed(wire.Resume.Call(ctx, c.backend(), &c.key))
}

// ResumePastPoison skips the record that the consumer is halted on, which must be
// the one at position.
func (c *Consumer) ResumePastPoison(ctx context.Context, position api.Position) error {
	return failed(wire.ResumePastPoison.Call(ctx, c.backend(), &wire.PastPoisonRequest{ConsumerKey: c.key, Position: position}))
}

// ResumePastGap goes on without the records that were removed before the consumer
// read them.
func (c *Consumer) ResumePastGap(ctx context.Context) error {
	return failed(wire.ResumePastGap.Call(ctx, c.backend(), &c.key))
}

// Reset moves checkpoints, also while instances run. It returns the report as it is
// after the move. A dry run returns the same report, and moves nothing.
func (c *Consumer) Reset(ctx context.Context, reset api.Reset) (api.Report, error) {
	return value(wire.Reset.Call(ctx, c.backend(), &wire.ResetRequest{ConsumerKey: c.key, Reset: reset}))
}

// Rebuild starts replaying a projection from the start.
func (c *Consumer) Rebuild(ctx context.Context, rebuild api.Rebuild) error {
	return failed(wire.Rebuild.Call(ctx, c.backend(), &wire.RebuildRequest{ConsumerKey: c.key, Rebuild: rebuild}))
}

// Delete removes the consumer and its checkpoints. Running instances stand idle
// until it is declared again. A projection of that name will not emit again for the
// records that this one applied.
func (c *Consumer) Delete(ctx context.Context) error {
	return failed(wire.DeleteConsumer.Call(ctx, c.backend(), &c.key))
}

// Skipped yields the records that the consumer passed without applying, by
// position.
func (c *Consumer) Skipped(ctx context.Context) iter.Seq2[api.SkippedRecord, error] {
	return paginate(c.key, func(req *wire.ListRequest) ([]api.SkippedRecord, bool, error) {
		list, err := value(wire.Skipped.Call(ctx, c.backend(), req))
		if n := len(list.Skipped); n > 0 {
			req.After = list.Skipped[n-1].Position
		}
		return list.Skipped, list.More, err
	})
}

// DeadLetters yields a queue's dead letters, by position.
func (c *Consumer) DeadLetters(ctx context.Context) iter.Seq2[api.DeadLetter, error] {
	return paginate(c.key, func(req *wire.ListRequest) (letters []api.DeadLetter, more bool, err error) {
		list, err := value(wire.DeadLetters.Call(ctx, c.backend(), req))
		for _, l := range list.DeadLetters {
			letters = append(letters, api.DeadLetter{Attempts: l.Attempts, Error: l.Error, Time: l.Time, Record: l.Record.Decode()})
			req.After = l.Record.Position
		}
		return letters, list.More, err
	})
}

// Redrive delivers the dead letters at the given positions again, and returns how
// many. An empty list names none, but with no list, or a nil one, it takes them all.
func (c *Consumer) Redrive(ctx context.Context, positions ...api.Position) (int, error) {
	return c.changeDeadLetters(ctx, wire.Redrive, positions)
}

// PurgeDeadLetters deletes the dead letters at the given positions, and returns how
// many. It refuses a nil list, so that one which came out empty never deletes them all.
func (c *Consumer) PurgeDeadLetters(ctx context.Context, positions ...api.Position) (int, error) {
	if positions == nil {
		return 0, validate.Invalid("positions", "none is given; to delete every dead letter, call PurgeAllDeadLetters")
	}
	return c.changeDeadLetters(ctx, wire.PurgeDeadLetters, positions)
}

// PurgeAllDeadLetters deletes every dead letter, and returns how many.
func (c *Consumer) PurgeAllDeadLetters(ctx context.Context) (int, error) {
	return c.changeDeadLetters(ctx, wire.PurgeDeadLetters, nil)
}

func (c *Consumer) changeDeadLetters(ctx context.Context, op wire.Typed[wire.DeadLettersRequest, wire.Count], positions []api.Position) (int, error) {
	if positions != nil && len(positions) == 0 {
		return 0, nil
	}
	n, err := value(op.Call(ctx, c.backend(), &wire.DeadLettersRequest{ConsumerKey: c.key, Positions: positions}))
	return n.Count, err
}

// failed returns only the error of a call.
func failed[T any](_ T, err error) error { return err }

// paginate yields the items of every page. Each call of page must advance the request.
func paginate[T any](key api.ConsumerKey, page func(*wire.ListRequest) (items []T, more bool, err error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		req := wire.ListRequest{ConsumerKey: key}
		for {
			items, more, err := page(&req)
			if err != nil {
				var zero T
				yield(zero, err)
				return
			}
			if slices.ContainsFunc(items, func(item T) bool { return !yield(item, nil) }) || !more {
				return
			}
		}
	}
}
