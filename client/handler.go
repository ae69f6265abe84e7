package client

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
)

// Message is a record as a consumer is given it.
type Message struct {
	api.Record
	// Attempt is 1, plus the number of times that this record has failed or, in a
	// queue, timed out.
	Attempt int
	// Replay says that the consumer has passed this record before, and gets it
	// again because of a rebuild or a reset. It is not set for a record that a
	// projection skipped, or had no handler for.
	Replay bool
	// Epoch is that of the partition's lease. A later owner has a higher one, so
	// another system can use it to refuse a former owner. It is 0 without a lease.
	Epoch api.Epoch

	history string
}

// ID is the same on every delivery of a record, and differs between any two
// records, even across a restore from backup. Give it to a destination to
// deduplicate on.
func (m Message) ID() string { return m.history + "-" + strconv.FormatUint(uint64(m.Position), 10) }

func newMessage(r *runner.Record) Message {
	return Message{Record: r.Decode(), Attempt: r.Attempt, Replay: r.Replay, Epoch: r.Epoch, history: r.History}
}

// Event is a message with its value decoded.
type Event[T any] struct {
	Message
	Data T
}

// Handler handles some of a consumer's records. X is what it writes through: a
// [*Tx], or what the projection's [Sink] provides. A projection or route passes over a
// record that has no handler, and counts it. A queue keeps it for a worker that has one.
//
// An error or a panic is a failed attempt, and the record is tried again after the
// back-off. A handler should return soon after its context ends, which it does when
// the record is no longer this instance's to handle.
type Handler[X any] struct {
	recordType string
	typed      bool
	record     recordFunc[X]
	page       func(context.Context, X, []Message) error
}

type recordFunc[X any] func(ctx context.Context, tx X, m Message, strict bool) error

// On handles the records of T's type. One fails if its value is not a T, or has only
// fields that T lacks. A tombstone has the zero T. It also handles the old types that
// [Upcast] converts to T, and the event's Type and Value are then the converted ones.
func On[T Typed, X any](handle func(ctx context.Context, tx X, e Event[T]) error) Handler[X] {
	return Handler[X]{recordType: eventTypeOf[T](), typed: true, record: func(ctx context.Context, tx X, m Message, strict bool) (err error) {
		var data T
		if !m.Tombstone {
			if data, err = decodeValue[T](m.Value, strict); err != nil {
				return Unchanged(fmt.Errorf("decode the value as %T: %w", data, err))
			}
		}
		return handle(ctx, tx, Event[T]{m, data})
	}}
}

// OnRecord handles the records that no [On] handler of the consumer does.
func OnRecord[X any](handle func(ctx context.Context, tx X, m Message) error) Handler[X] {
	if handle == nil {
		return Handler[X]{}
	}
	return Handler[X]{record: func(ctx context.Context, tx X, m Message, _ bool) error { return handle(ctx, tx, m) }}
}

// OnPage handles a page of records at a time, and must be the consumer's only
// handler. When it fails, it is given smaller pages until a single record fails.
func OnPage[X any](handle func(ctx context.Context, tx X, page []Message) error) Handler[X] {
	return Handler[X]{page: handle}
}

// Transient marks a handler's error as not the record's fault, as when a database
// is down. The record is retried for as long as it takes, and never becomes poison
// or a dead letter. Errors from an unavailable or slow cluster, or from a refused
// token, are transient without this mark. Transient(nil) is nil.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return &runner.Transient{Err: err}
}

// RetryAfter marks a handler's error so that the record is not tried again before
// delay has passed. With a nil error it returns nil.
func RetryAfter(delay time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return &runner.Delayed{Err: err, Delay: delay}
}

// dispatcher gives records to a consumer's handlers.
type dispatcher[X any] struct {
	*definition
	byType map[string]recordFunc[X]
	other  recordFunc[X]
	page   func(context.Context, X, []Message) error
}

func newDispatcher[X any](def *definition, handlers []Handler[X]) (*dispatcher[X], error) {
	d := &dispatcher[X]{definition: def, byType: map[string]recordFunc[X]{}}
	if len(handlers) == 0 {
		return d, validate.Invalid("handlers", "give at least one, made by On, OnRecord or OnPage")
	}
	for _, h := range handlers {
		switch {
		case h.page != nil && len(handlers) > 1:
			return d, validate.Invalid("handlers", "an OnPage handler must be the only one")
		case h.page != nil:
			d.page = h.page
		case h.record == nil:
			return d, validate.Invalid("handlers", "one of them has no function")
		case h.typed && d.byType[h.recordType] != nil:
			return d, validate.Invalid("handlers", "type %q has two", h.recordType)
		case h.typed && len(def.cfg.Types) > 0 && !slices.Contains(def.cfg.Types, h.recordType):
			return d, validate.Invalid("handlers", "type %q has one, which would never run, since Types is %q; add the type there, and raise Version", h.recordType, def.cfg.Types)
		case h.typed:
			d.byType[h.recordType] = h.record
		case d.other != nil:
			return d, validate.Invalid("handlers", "there can be only one OnRecord handler")
		default:
			d.other = h.record
		}
	}
	d.addUpcasts(def.client.upcasters())
	return d, nil
}

// handle is a [runner.Handle].
func (d *dispatcher[X]) handle(ctx context.Context, tx X, records []runner.Record, next func(int) bool) (int, *runner.HandlerError) {
	ctx, h := d.handlerContext(ctx, tx)
	if d.page != nil && len(records) > 0 {
		next(0)
		n, err := d.handlePage(ctx, h, tx, records)
		if err != nil {
			return 0, &runner.HandlerError{Err: err, Located: n == 1}
		}
		return n, nil
	}
	reported := d.other != nil // whether the cluster knows of the records without a handler
	var f encoded.Fields
	for i := range records {
		if !next(i) {
			return i, nil
		}
		if h.record.Store(&records[i]); !reported && records[i].Body.Parse(&f) && d.byType[string(f.Type)] == nil {
			if err := d.reportUnhandled(ctx, records[i:]); err != nil {
				return i, &runner.HandlerError{Err: err, Located: true}
			}
			reported = true
		}
		if err := d.handleRecord(ctx, tx, &records[i]); err != nil {
			return i, &runner.HandlerError{Err: err, Located: true}
		}
	}
	return len(records), nil
}

// handlePage gives the page handler the first n records. It ends the page where Replay changes.
func (d *dispatcher[X]) handlePage(ctx context.Context, h *handling, tx X, records []runner.Record) (n int, err error) {
	page := make([]Message, 0, len(records))
	for ; n < len(records) && records[n].Replay == records[0].Replay; n++ {
		page = append(page, newMessage(&records[n]))
	}
	h.record.Store(&records[n-1])
	if d.traces(&page[0]) {
		var span trace.Span
		ctx, span = d.startPageSpan(ctx, page)
		defer endSpan(span, &err)
	}
	defer runner.Recover(d.log, &err)
	return n, d.page(ctx, tx, page)
}

func (d *dispatcher[X]) handleRecord(ctx context.Context, tx X, r *runner.Record) (err error) {
	m := newMessage(r)
	handle := d.byType[m.Type]
	if handle == nil {
		if handle = d.other; handle == nil {
			return nil
		}
	}
	if d.traces(&m) {
		var span trace.Span
		ctx, span = d.startRecordSpan(ctx, &m)
		defer endSpan(span, &err)
	}
	defer runner.Recover(d.log, &err)
	return handle(ctx, tx, m, d.cfg.StrictDecoding)
}
