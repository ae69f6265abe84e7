package httpapi

import (
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/internal/protocol/tracing"
)

// origin returns the request's trace context, or nil. One that is malformed or repeated is ignored,
// as W3C Trace Context asks.
func (x *exchange) origin() *tracing.Origin {
	parents := x.r.Header["Traceparent"]
	if len(parents) != 1 {
		return nil
	}
	span := tracing.Parse(parents[0], strings.Join(x.r.Header["Tracestate"], ","))
	return tracing.OriginOf(trace.ContextWithSpanContext(x.r.Context(), span))
}
