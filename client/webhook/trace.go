package webhook

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/tracing"
)

// setTraceHeaders makes the receiver's span a child of the handler's. If the route does not trace,
// the receiver continues the trace that appended the record.
func setTraceHeaders(ctx context.Context, h http.Header, m client.Message) {
	span := trace.SpanContextFromContext(ctx)
	if !span.IsValid() {
		span = m.SpanContext()
	}
	if span.IsValid() {
		for name, value := range tracing.Headers(span) {
			h.Set(name, value)
		}
	}
}
