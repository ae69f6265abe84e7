// Package tracing stamps records with their origin: W3C trace context in headers, and a cause and
// a correlation in tags, so that the tag index finds a record's effects.
//
// A stamp never makes a write fail. What would pass a limit is left out, and idempotency keys
// ignore stamps.
package tracing

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/api"
)

// eventPrefix begins the names of the headers in which a CloudEvent has its own trace context.
const eventPrefix = "ce-"

// Origin is where a write comes from. A nil Origin stamps nothing.
type Origin struct {
	// context holds the headers of the trace context, if there is one.
	context []api.Header
	cause
}

// cause holds the tags for the records that one record causes, or none.
type cause struct{ causeTag, correlationTag string }

type causeKey struct{}

// WithCause returns a context whose writes are caused by r.
func WithCause(ctx context.Context, r api.Record) context.Context {
	return context.WithValue(ctx, causeKey{}, cause{api.CauseTag(r.Topic, r.Position), api.CorrelationTag(r.Correlation())})
}

// OriginOf returns the span and the cause of ctx, or nil if it has neither.
func OriginOf(ctx context.Context) *Origin {
	cause, caused := ctx.Value(causeKey{}).(cause)
	span := trace.SpanContextFromContext(ctx)
	if !caused && !span.IsValid() {
		return nil
	}
	o := &Origin{cause: cause}
	headers := Headers(span)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		o.context = append(o.context, api.Header{Name: name, Value: []byte(headers[name])})
	}
	return o
}

// Headers returns the headers that carry a span's context. There are none unless it is valid.
func Headers(span trace.SpanContext) map[string]string {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), headers)
	return headers
}

// Parse returns the span that a traceparent and a tracestate describe. It is not valid if parent
// is empty or malformed.
func Parse(parent, state string) trace.SpanContext {
	if parent == "" {
		return trace.SpanContext{}
	}
	headers := propagation.MapCarrier{api.TraceParentHeader: parent, api.TraceStateHeader: state}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), headers))
}

// SpanOf returns the span that a record's headers name. A CloudEvent's own comes first.
func SpanOf(headers map[string]string) trace.SpanContext {
	if span := Parse(headers[eventPrefix+api.TraceParentHeader], headers[eventPrefix+api.TraceStateHeader]); span.IsValid() {
		return span
	}
	return Parse(headers[api.TraceParentHeader], headers[api.TraceStateHeader])
}

// Stamp returns copies of one commit's records, stamped with the origin of ctx. If ctx has none,
// it returns records itself.
func Stamp(ctx context.Context, records []api.Draft) []api.Draft {
	o := OriginOf(ctx)
	if o == nil {
		return records
	}
	records = slices.Clone(records)
	room := Room(records)
	for i := range records {
		o.Stamp(&records[i], &room)
	}
	return records
}

// Room returns how many bytes a commit of these records has left for stamps.
func Room(records []api.Draft) int {
	room := api.MaxCommitBytes
	for i := range records {
		d := &records[i]
		room -= len(d.Key) + len(d.Type) + len(d.Value) + headerBytes(d)
		for _, tag := range d.Tags {
			room -= len(tag)
		}
	}
	return room
}

func headerBytes(d *api.Draft) (size int) {
	if len(d.HeaderList) == 0 {
		for name, value := range d.Headers {
			size += len(name) + len(value)
		}
	}
	return size + listBytes(d.HeaderList)
}

func listBytes(headers []api.Header) (size int) {
	for _, h := range headers {
		size += max(len(h.Name)+len(h.Value), 1)
	}
	return size
}

// Stamp adds the origin to d, and takes the bytes from room. It gives d new tags and headers, and
// does not change the old ones.
func (o *Origin) Stamp(d *api.Draft, room *int) {
	if o != nil {
		o.stampCause(d, room)
		o.stampContext(d, room)
	}
}

// stampCause keeps a correlation that d has. It replaces a cause, which a handler that copies its
// record's tags would otherwise pass on.
func (o *Origin) stampCause(d *api.Draft, room *int) {
	if o.causeTag == "" {
		return
	}
	tags := append(make([]string, 0, len(d.Tags)+2), d.Tags...)
	tags = append(slices.DeleteFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, api.CauseTagPrefix) }), o.causeTag)
	if !slices.ContainsFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, api.CorrelationTagPrefix) }) {
		tags = append(tags, o.correlationTag)
	}
	if size := len(o.causeTag) + len(o.correlationTag); len(tags) <= api.MaxTags && size <= *room {
		d.Tags, *room = tags, *room-size
	}
}

// stampContext keeps a trace context that d has.
func (o *Origin) stampContext(d *api.Draft, room *int) {
	size := listBytes(o.context)
	if size == 0 || size > min(*room, api.MaxHeaderBytes-headerBytes(d)) ||
		hasHeader(d, api.TraceParentHeader) || hasHeader(d, api.TraceStateHeader) || hasHeader(d, eventPrefix+api.TraceParentHeader) {
		return
	}
	*room -= size
	if len(d.HeaderList) > 0 {
		if d.HeaderList = slices.Concat(d.HeaderList, o.context); len(d.Headers) == 0 {
			return
		}
	}
	headers := make(map[string]string, len(d.Headers)+len(o.context))
	maps.Copy(headers, d.Headers)
	for _, h := range o.context {
		headers[h.Name] = string(h.Value)
	}
	d.Headers = headers
}

func hasHeader(d *api.Draft, name string) bool {
	_, ok := d.Headers[name]
	return ok || slices.ContainsFunc(d.HeaderList, func(h api.Header) bool { return h.Name == name })
}
