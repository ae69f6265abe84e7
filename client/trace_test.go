package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

// traced is an env whose client traces.
type traced struct {
	*env
	tracer trace.Tracer
	spans  *tracetest.SpanRecorder
}

// withTracing runs a test with an embedded client, and with one over HTTP.
func withTracing(t *testing.T, test func(e traced)) {
	t.Parallel()
	for _, mode := range []string{"embedded", "http"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			spans, quiet := tracetest.NewSpanRecorder(), slog.New(slog.DiscardHandler)
			provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
			node := testkit.Must(logd.Open(t.Context(), logd.Config{Dir: t.TempDir(), Logger: quiet, TracerProvider: provider}))
			server := httptest.NewServer(node.Handler())
			c := node.Client()
			if mode == "http" {
				c = testkit.Must(client.Connect(client.Config{Addrs: []string{server.URL}, Logger: quiet, TracerProvider: provider}))
			}
			t.Cleanup(func() {
				testkit.Check(t, errors.Join(c.Close(), node.Close()))
				server.Close()
			})
			test(traced{newEnv(t, c), provider.Tracer("test"), spans})
		})
	}
}

// request returns a context with a new trace.
func (e traced) request() (context.Context, trace.SpanContext) {
	ctx, span := e.tracer.Start(e.ctx, "request")
	return ctx, span.SpanContext().WithRemote(true)
}

func (e *env) matching(q client.Query) []api.Record { return testkit.Must(collect(e.c.Read(e.ctx, q))) }

func spanOf(r api.Record) trace.SpanContext { return client.Message{Record: r}.SpanContext() }

func TestAHandlersSpanLinksToTheAppendAndItsRecordsNameTheirCause(t *testing.T) {
	withTracing(t, func(e traced) {
		orders, jobs, mail := e.topic("orders", 1), e.topic("jobs", 1), e.topic("mail", 1)
		ctx, request := e.request()
		draft := api.Draft{Headers: map[string]string{"own": "1"}}
		last := testkit.Must(e.c.Append(ctx, orders, draft, api.Draft{Tags: []string{api.CorrelationTag("chosen")}}))
		e.equal(draft.Headers, map[string]string{"own": "1"})

		cfg := reading(orders)
		cfg.Start, cfg.Backoff = api.Earliest(), api.Backoff{Initial: time.Millisecond, Max: time.Millisecond}
		e.catchUp(client.Route(e.c, "route", cfg, client.OnRecord(func(_ context.Context, tx *client.Tx, m client.Message) error {
			if m.Position < last && m.Attempt == 1 {
				panic("not yet")
			}
			return tx.Append(jobs, api.Draft{})
		})))
		cfg.Topics = []string{jobs}
		e.catchUp(client.Work(e.c, "queue", cfg, client.OnRecord(func(ctx context.Context, _ *client.Tx, m client.Message) error {
			return errOf(e.c.Append(ctx, mail, api.Draft{Tags: m.Tags})) // The copied cause is replaced.
		})))

		spans := e.spans.Ended()
		e.equal([]any{len(spans), spans[0].Status().Code}, []any{5, codes.Error})
		for i, correlation := range []string{fmt.Sprint(orders, "/", last-1), "chosen"} {
			cause := e.matching(client.Query{Topic: orders})[i]
			e.equal(spanOf(cause), request)
			for _, topic := range []string{jobs, mail} {
				effects := e.matching(client.Query{Tags: []string{api.CauseTag(cause.Topic, cause.Position)}})
				e.equal(len(effects), 1)
				effect := effects[0]
				causeTopic, causePosition, _ := effect.Cause()
				e.equal([]any{effect.Topic, causeTopic, causePosition, effect.Correlation(), len(effect.Tags)}, []any{topic, cause.Topic, cause.Position, correlation, 2})
				handler := spans[slices.IndexFunc(spans, func(s sdktrace.ReadOnlySpan) bool { return s.SpanContext().SpanID() == spanOf(effect).SpanID() })]
				e.equal([]any{handler.Name(), handler.Parent().IsValid(), handler.Links()[0].SpanContext}, []any{"process " + cause.Topic, false, spanOf(cause)})
				cause = effect
			}
		}
	})
}

func TestAPageHandlersSpanLinksToEachAppend(t *testing.T) {
	withTracing(t, func(e traced) {
		in, out := e.topic("in", 1), e.topic("out", 1)
		for range 2 {
			ctx, _ := e.request()
			e.ok(errOf(e.c.Transact(ctx, func(tx *client.Tx) error { return tx.Append(in, api.Draft{}, api.Draft{}) })))
		}
		cfg := reading(in)
		cfg.Start = api.Earliest()
		e.catchUp(client.Route(e.c, "route", cfg, client.OnPage(func(_ context.Context, tx *client.Tx, page []client.Message) error {
			return tx.Append(out, api.Draft{}, page[1].Causes(api.Draft{}))
		})))
		e.equal(len(e.spans.Ended()[0].Links()), 2)
		written := e.matching(client.Query{Topic: out})
		_, cause, _ := written[1].Cause()
		e.equal([]any{spanOf(written[0]).IsValid(), len(written[0].Tags), cause}, []any{true, 0, e.matching(client.Query{Topic: in})[1].Position})
	})
}

func TestAProjectionsRowsAndReplaysAreNotTraced(t *testing.T) {
	withTracing(t, func(e traced) {
		topic, p := e.topic("t", 1), e.emitter()
		e.fill(topic, 4, 2)
		for version := 1; version <= 2; version++ {
			e.catchUp(p.define(version, reading(topic), client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
				return errors.Join(p.emit(ctx, tx, m), tx.Append(p.counts.Name(), api.Draft{Key: "appended", Value: []byte("1")}))
			})))
			for _, row := range e.matching(client.Query{Topic: p.counts.Name()}) {
				e.equal(len(row.Tags)+len(row.Headers), 0)
			}
			e.equal(len(e.spans.Ended()), 4)
		}
		for i, r := range e.matching(client.Query{Topic: topic}) {
			e.equal(e.matching(client.Query{Topic: p.out})[i].Tags[0], api.CauseTag(topic, r.Position))
		}
	})
}

func TestTracingNeverMakesAWriteFail(t *testing.T) {
	withTracing(t, func(e traced) {
		in, out := e.topic("in", 1), e.topic("out", 1)
		listed := api.Draft{Topic: in, HeaderList: []api.Header{{Name: "null"}}}
		var results []api.Committed
		for range 2 {
			ctx, _ := e.request()
			results = append(results, testkit.Must(e.c.Commit(ctx, api.Commit{IdempotencyKey: "k", Records: []api.Draft{listed}})))
		}
		e.equal([]any{results[1].Replayed, spanOf(e.matching(client.Query{Topic: in})[0]).IsValid()}, []any{true, true})

		full := api.Draft{Headers: map[string]string{"h": strings.Repeat("x", api.MaxHeaderBytes-1)}}
		for i := range api.MaxTags - 1 {
			full.Tags = append(full.Tags, fmt.Sprint(i))
		}
		cfg := reading(in)
		cfg.Start = api.Earliest()
		e.catchUp(client.Route(e.c, "route", cfg, client.OnRecord(func(ctx context.Context, tx *client.Tx, _ client.Message) (err error) {
			for range api.MaxCommitBytes / api.MaxValueBytes {
				err = errors.Join(err, tx.Append(out, api.Draft{Value: make([]byte, api.MaxValueBytes)}))
			}
			return errors.Join(err, errOf(e.c.Append(client.Outside(ctx), out, full)))
		})))
		written := e.matching(client.Query{Topic: out})
		e.equal([]any{len(written), written[0].Tags, len(written[0].Headers)}, []any{9, full.Tags, 1})
	})
}

func TestAClientThatDoesNotTraceAddsNoBytes(t *testing.T) {
	both(t, func(e *env) {
		in, out := e.topic("in", 1), e.topic("out", 1)
		ctx, _ := sdktrace.NewTracerProvider().Tracer("test").Start(e.ctx, "request")
		e.ok(errOf(e.c.Append(ctx, in, api.Draft{})))
		cfg := reading(in)
		cfg.Start = api.Earliest()
		e.catchUp(client.Route(e.c, e.name("route"), cfg, client.OnRecord(func(_ context.Context, tx *client.Tx, _ client.Message) error {
			return tx.Append(out, api.Draft{})
		})))
		records := e.matching(client.Query{Topics: []string{in, out}})
		e.equal(len(records), 2)
		for _, r := range records {
			e.equal(len(r.Tags)+len(r.Headers), 0)
		}
	})
}
