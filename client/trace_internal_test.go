package client

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
)

func TestUnusedTracingAllocatesNothing(t *testing.T) {
	connect := func(provider trace.TracerProvider) *Client {
		c := (*Client)(rpc.New(rpc.Config{Nodes: make([]wire.Backend, 1), TracerProvider: provider}))
		t.Cleanup(c.conn().Close)
		return c
	}
	off, on := connect(nil), connect(noop.NewTracerProvider())
	plain := t.Context()
	inSpan := trace.ContextWithSpanContext(plain, trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}}))
	records := []api.Draft{{Topic: "t", Value: []byte("v")}}

	handlers := testkit.Must(newDispatcher(&definition{client: off}, []Handler[*Tx]{OnRecord(func(context.Context, *Tx, Message) error { return nil })}))
	record := &runner.Record{Record: encoded.Record{Body: encoded.Body{0}}}
	tx := newTx(off, nil)
	testkit.Check(t, tx.append(records))
	for name, step := range map[string]func(){
		"an append in a span, with tracing off": func() { off.stamped(inSpan, records) },
		"an append in no span, with tracing on": func() { on.stamped(plain, records) },
		"a transaction":                         func() { tx.origin.Store(off.origin(inSpan)); tx.stamp(&api.Commit{Records: records}) },
		"a handler":                             func() { testkit.Check(t, handlers.handleRecord(inSpan, tx, record)) },
	} {
		if n := testing.AllocsPerRun(10_000, step); n != 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
	if testing.AllocsPerRun(100, func() { on.stamped(inSpan, records) }) == 0 {
		t.Error("a stamp allocates nothing, so this test would not notice one")
	}
}
