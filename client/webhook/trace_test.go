package webhook

import (
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/tracing"
	"github.com/logd/logd/internal/testkit"
)

func TestAReceiverContinuesTheHandlersTraceOrElseTheRecords(t *testing.T) {
	t.Parallel()
	const appended, handled = "00-0123456789abcdef0123456789abcdef-0000000000000001-01", "00-0123456789abcdef0123456789abcdef-0000000000000002-01"
	headers := map[string]string{"traceparent": appended}
	got := route(t, Config{}, []api.Draft{{Headers: headers}, {}})
	if got[0].Header.Get("Traceparent") != appended || got[1].Header["Traceparent"] != nil {
		t.Errorf("got %v and %v", got[0].Header, got[1].Header)
	}
	ctx := trace.ContextWithSpanContext(t.Context(), tracing.Parse(handled, ""))
	d := testkit.Must(newDestination(Config{URL: "http://127.0.0.1"}))
	if h := testkit.Must(d.request(ctx, client.Message{Record: api.Record{Headers: headers}})).Header; h.Get("Traceparent") != handled {
		t.Errorf("got %v", h)
	}
}
