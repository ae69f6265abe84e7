package client

import (
	"context"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/tracing"
)

// maxPageLinks bounds the links of an [OnPage] handler's span. It is the SDK's default limit.
const maxPageLinks = 128

// SpanContext returns the span that appended the record. It is not valid if the record has no
// trace context. A handler's span links to it already, so it is for a [Group]'s own spans.
func (m Message) SpanContext() trace.SpanContext { return tracing.SpanOf(m.Headers) }

// Causes returns d with m as its cause, and with m's correlation unless it has its own. With a
// [Config.TracerProvider], this is done for all that an [On] or [OnRecord] handler appends. An
// [OnPage] handler or a [Group] calls it, since only they know which record led to d.
func (m Message) Causes(d api.Draft) api.Draft {
	return tracing.Stamp(tracing.WithCause(context.Background(), m.Record), []api.Draft{d})[0]
}

// origin returns what to stamp on the records that are written with ctx, or nil.
func (c *Client) origin(ctx context.Context) *tracing.Origin {
	if c.conn().Tracer() == nil {
		return nil
	}
	return tracing.OriginOf(ctx)
}

// stamped returns records itself, or copies that carry the origin of ctx.
func (c *Client) stamped(ctx context.Context, records []api.Draft) []api.Draft {
	if c.conn().Tracer() == nil {
		return records
	}
	return tracing.Stamp(ctx, records)
}

// traces reports whether a handler gets a span for m. A projection's replay gets none: it emits
// nothing, and would link to every trace in its history.
func (def *definition) traces(m *Message) bool {
	return def.client.conn().Tracer() != nil && (!m.Replay || def.declaration.Type != api.Projection)
}

// startRecordSpan starts the span of a record's handler, whose writes the record then causes.
func (def *definition) startRecordSpan(ctx context.Context, m *Message) (context.Context, trace.Span) {
	return def.startSpan(tracing.WithCause(ctx, m.Record), "process "+m.Topic, []Message{*m},
		attribute.String("messaging.destination.name", m.Topic),
		attribute.String("messaging.destination.partition.id", strconv.Itoa(m.Partition)),
		attribute.String("messaging.message.id", m.ID()),
		attribute.String("messaging.message.conversation_id", m.Correlation()),
		attribute.Int64("logd.position", int64(m.Position)),
		attribute.String("logd.type", m.Type),
		attribute.Int("logd.attempt", m.Attempt))
}

func (def *definition) startPageSpan(ctx context.Context, page []Message) (context.Context, trace.Span) {
	return def.startSpan(ctx, "process", page, attribute.Int("messaging.batch.message_count", len(page)))
}

// startSpan starts a trace of its own, linked to those of the messages, and makes it the origin of
// what the handler appends. A record may be handled days after its append, and many times.
func (def *definition) startSpan(ctx context.Context, name string, messages []Message, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	var links []trace.Link
	for i := 0; i < len(messages) && len(links) < maxPageLinks; i++ {
		// The records of one commit are neighbours, and have the same span.
		if span := messages[i].SpanContext(); span.IsValid() && (links == nil || !span.Equal(links[len(links)-1].SpanContext)) {
			links = append(links, trace.Link{SpanContext: span})
		}
	}
	ctx, span := def.client.conn().Tracer().Start(ctx, name,
		trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(links...), trace.WithAttributes(attributes...),
		trace.WithAttributes(
			attribute.String("messaging.system", "logd"),
			attribute.String("messaging.operation.name", "process"),
			attribute.String("messaging.operation.type", "process"),
			attribute.String("messaging.consumer.group.name", def.declaration.String())))
	if tx := handlingOf(ctx).tx; tx != nil {
		tx.origin.Store(tracing.OriginOf(ctx))
	}
	return ctx, span
}

// endSpan is deferred with a pointer to the handler's result.
func endSpan(span trace.Span, err *error) {
	if *err != nil {
		span.RecordError(*err)
		span.SetStatus(codes.Error, (*err).Error())
	}
	span.End()
}

// appended is a record of a transaction. It is stamped at the commit, when the room is known.
type appended struct {
	api.Draft
	origin *tracing.Origin
}

// stamp stamps the records of the transaction's commit, which are its writes in order, less the
// replaced rows, and then its schedules. A projection's rows get no stamp, so a rebuild gives the same ones. The caller
// holds tx.mu.
func (tx *Tx) stamp(commit *api.Commit) {
	if tx.client.conn().Tracer() == nil {
		return
	}
	records, room, next := commit.Records, roomIn(commit), 0
	for i, w := range tx.writes {
		if _, ok := tx.draft(i); !ok {
			continue
		}
		if w.record != nil && (tx.page == nil || !tx.page.owns(w.record.Topic)) {
			w.record.origin.Stamp(&records[next], &room)
		}
		next++
	}
	origins := map[api.ScheduleKey]*tracing.Origin{}
	for _, w := range tx.writes {
		if w.schedule != nil {
			origins[w.schedule.ScheduleKey] = w.schedule.origin
		}
	}
	for i := range commit.Schedules {
		origins[commit.Schedules[i].ScheduleKey].Stamp(&commit.Schedules[i].Record, &room)
	}
}

// stampedSchedules returns a commit's schedules, or copies whose records carry the origin of ctx.
func (c *Client) stampedSchedules(ctx context.Context, commit *api.Commit) []api.Schedule {
	if len(commit.Schedules) == 0 || c.conn().Tracer() == nil {
		return commit.Schedules
	}
	set, origin, room := slices.Clone(commit.Schedules), tracing.OriginOf(ctx), roomIn(commit)
	for i := range set {
		origin.Stamp(&set[i].Record, &room)
	}
	return set
}

// roomIn returns how many bytes stamps may add to a commit.
func roomIn(commit *api.Commit) int {
	room := tracing.Room(commit.Records)
	for _, s := range commit.Schedules {
		room -= len(s.Name) + tracing.Room(nil) - tracing.Room([]api.Draft{s.Record})
	}
	for _, key := range commit.CancelSchedules {
		room -= len(key.Name)
	}
	return room
}
