//go:build !race

package contract

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// serve opens a node until the test ends.
func serve(t *testing.T, cfg logd.Config) (*logd.Node, *plain.API) {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	node, err := logd.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(node.Handler())
	t.Cleanup(func() {
		if err := node.Close(); err != nil {
			t.Error(err)
		}
		server.Close()
	})
	return node, plain.New(t, server.URL)
}

func document(t *testing.T) []byte {
	_, node := serve(t, logd.Config{Dir: t.TempDir()})
	return node.Do("GET /openapi.json", "").OK().Body
}

func load(t *testing.T, text []byte) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData(text)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

// validator checks exchanges against the document. It is stricter than the
// document, which lets a later release add fields and codes to a reply.
type validator struct {
	doc    *openapi3.T
	router routers.Router
}

func newValidator(t *testing.T) *validator {
	doc := load(t, document(t))
	for _, s := range doc.Components.Schemas {
		if s.Value.Type.Is("object") {
			s.Value.AdditionalProperties.Has = new(false)
		}
	}
	return &validator{doc, testkit.Must(gorillamux.NewRouter(doc))}
}

func init() {
	for _, mediaType := range []string{"application/x-ndjson", "text/event-stream"} {
		openapi3filter.RegisterBodyDecoder(mediaType, openapi3filter.FileBodyDecoder)
	}
	for _, mediaType := range []string{"application/cloudevents+json", "application/cloudevents-batch+json"} {
		openapi3filter.RegisterBodyDecoder(mediaType, openapi3filter.JSONBodyDecoder)
	}
}

// find takes a request as package plain does.
func (v *validator) find(request, body string, headers ...string) (*openapi3filter.RequestValidationInput, error) {
	method, target, _ := strings.Cut(request, " ")
	req := httptest.NewRequest(method, target, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	route, variables, err := v.router.FindRoute(req)
	return &openapi3filter.RequestValidationInput{
		Request: req, Route: route, PathParams: variables,
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc},
	}, err
}

func (v *validator) request(in *openapi3filter.RequestValidationInput, body string) error {
	op := in.Route.Operation
	for name := range in.Request.URL.Query() {
		if op.Parameters.GetByInAndName("query", name) == nil {
			return fmt.Errorf("the parameter %s is not declared", name)
		}
	}
	if err := openapi3filter.ValidateRequest(context.Background(), in); err != nil || body == "" {
		return err
	}
	if op.RequestBody == nil {
		return errors.New("no body is declared")
	}
	return v.lines(op.RequestBody.Value.Content.Get(in.Request.Header.Get("Content-Type")), []byte(body))
}

func (v *validator) reply(in *openapi3filter.RequestValidationInput, status int, header http.Header, body []byte) error {
	declared := in.Route.Operation.Responses.Value(strconv.Itoa(status))
	if declared == nil {
		return fmt.Errorf("the status %d is not declared", status)
	}
	var problem plain.Problem
	if status >= http.StatusBadRequest && (json.Unmarshal(body, &problem) != nil || !strings.Contains(*declared.Value.Description, "`"+problem.Code+"`")) {
		return fmt.Errorf("the code %q is not declared", problem.Code)
	}
	err := openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: in, Status: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)),
	})
	if err != nil || len(body) == 0 {
		return err
	}
	return v.lines(declared.Value.Content.Get(header.Get("Content-Type")), body)
}

// lines checks each line of a body, if its media type has a schema for them.
func (v *validator) lines(media *openapi3.MediaType, body []byte) error {
	if media == nil {
		return errors.New("the media type is not declared")
	}
	item, ok := media.Extensions["x-itemSchema"].(map[string]any)
	if !ok {
		return nil
	}
	schema := v.doc.Components.Schemas[schemaName(item["$ref"].(string))].Value
	for line := range bytes.Lines(body) {
		var value any
		if err := json.Unmarshal(line, &value); err != nil {
			return err
		}
		if err := schema.VisitJSON(value, openapi3.EnableJSONSchema2020()); err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}
	return nil
}

func schemaName(ref string) string { return strings.TrimPrefix(ref, "#/components/schemas/") }
