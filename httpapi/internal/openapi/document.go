// Package openapi generates httpapi/openapi.json, which describes the HTTP API in OpenAPI
// 3.1. It is not part of the binary: go generate ./httpapi runs it.
//
// Routes and schemas come from the table of operations and the Go types of their
// messages. The descriptions of fields and constants come from their Go comments. Each
// operation's description and error codes are in operations.go.
package openapi

import (
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

type object = map[string]any

const introduction = `logd is a replicated event log and consumer engine. Any node answers any request.

- An unknown or repeated field or parameter is refused by name. A null field counts as left out.
- A refusal is an RFC 9457 problem document. Match on its code. Every code but outcome_unknown means that the write did not happen.
- Later releases may add operations, fields, error codes and values of enumerations. Ignore the fields that you do not know.`

// sources lists the packages that declare the types in the document.
var sources = []string{"api", "internal/protocol/*", "httpapi/internal/*"}

// Document returns the document. It reads comments from the repository at root.
func Document(root string) ([]byte, error) {
	var paths []string
	for _, pattern := range sources {
		matches, _ := filepath.Glob(filepath.Join(root, pattern, "*.go")) // The patterns are well formed.
		paths = append(paths, matches...)
	}
	comments, err := readComments(paths)
	if err != nil {
		return nil, err
	}
	b := &builder{comments: comments, schemas: object{}, responses: object{}, types: map[string]reflect.Type{}}
	routes := map[string]object{}
	for _, op := range httpops.All() {
		if routes[op.Path] == nil {
			routes[op.Path] = object{}
		}
		routes[op.Path][strings.ToLower(op.Method)] = b.operation(*op)
	}
	text, err := json.Marshal(struct {
		OpenAPI    string   `json:"openapi"`
		Info       object   `json:"info"`
		Tags       []object `json:"tags"`
		Paths      any      `json:"paths"`
		Components object   `json:"components"`
	}{
		OpenAPI: "3.1.0",
		Info:    object{"title": "logd", "version": "1", "description": introduction},
		Tags:    tags,
		Paths:   routes,
		Components: object{
			"schemas":   b.schemas,
			"responses": b.responses,
			"securitySchemes": object{"token": object{
				"type": "http", "scheme": "bearer",
				"description": "Needed only by a node that was started with --auth-file. An operation names the right that it asks for, on the topics that it touches.",
			}},
		},
	}, json.Deterministic(true), jsontext.WithIndent("  "))
	return append(text, '\n'), err
}

// builder collects the document's components.
type builder struct {
	comments           *comments
	schemas, responses object
	// types has the Go type behind each schema, to detect two types with one name.
	types map[string]reflect.Type
}

func (b *builder) operation(op wire.Op) object {
	n := notes[op.Name]
	if op.Name == wire.Commit.Name { // The table has the types of the binary encoding.
		op.In, op.Out = reflect.TypeFor[httpops.Commit](), reflect.TypeFor[httpops.Committed]()
	}
	layout := httpwire.LayoutOf(op.In, op.Method, op.Path)
	o := object{"operationId": op.Name, "summary": op.Summary, "description": n.text, "tags": []string{n.tag}, "security": []object{}}
	if op.Right != "" {
		o["security"] = []object{{"token": []wire.Right{op.Right}}, {}}
	}
	if n.anyToken {
		o["security"] = []object{{"token": []wire.Right{}}, {}}
	}

	var parameters []object
	for _, f := range layout.Path {
		parameters = append(parameters, b.parameter("path", f))
	}
	for _, f := range layout.Query {
		parameters = append(parameters, b.parameter("query", f))
	}
	for _, name := range n.headers {
		parameters = append(parameters, object{"name": name, "in": "header", "description": headers[name], "schema": object{"type": "string"}})
	}
	if len(parameters) > 0 {
		o["parameters"] = parameters
	}

	if op.Name == httpops.Append.Name {
		o["requestBody"] = b.appendBody()
	} else if len(layout.Body) > 0 {
		o["requestBody"] = object{
			"required": slices.ContainsFunc(layout.Body, func(f httpwire.Field) bool { return required(f, request) }),
			"content":  object{httpwire.JSONType: object{"schema": b.structure(op.In, layout.Body, request)}},
		}
	}

	responses := b.errorResponses(codes(&op, n))
	b.addSuccesses(responses, &op, n)
	o["responses"] = responses
	return o
}

func (b *builder) parameter(in string, f httpwire.Field) object {
	schema := b.field(f, parameter)
	if in == "path" && f.Type == reflect.TypeFor[string]() {
		schema["pattern"], schema["maxLength"] = "^[A-Za-z0-9][A-Za-z0-9._-]*$", api.MaxNameBytes
	}
	return object{"name": f.Name, "in": in, "required": in == "path" || required(f, parameter), "description": b.comments.field(f), "schema": schema}
}

func (b *builder) appendBody() object {
	one := b.schema(reflect.TypeFor[api.Draft](), request)
	event := object{"type": "object", "description": "A CloudEvent 1.0.", "required": []string{"specversion", "id", "source", "type"}}
	return object{"required": true, "content": object{
		httpwire.JSONType:                    object{"schema": object{"oneOf": []object{one, {"type": "array", "items": one}}}},
		ndjsonType:                           lines(one),
		"application/cloudevents+json":       object{"schema": event},
		"application/cloudevents-batch+json": object{"schema": object{"type": "array", "items": event}},
	}}
}

const ndjsonType = "application/x-ndjson"

// lines describes NDJSON, for which OpenAPI 3.1 has no keyword.
func lines(item object) object {
	return object{"schema": object{"type": "string", "description": "One JSON object on each line, as x-itemSchema describes."}, "x-itemSchema": item}
}

func (b *builder) addSuccesses(responses object, op *wire.Op, n note) {
	content := object{}
	ok := object{"description": "It succeeded.", "content": content}
	responses["200"] = ok
	switch op.Out {
	case reflect.TypeFor[wire.Stream]():
		for _, mediaType := range n.downloads {
			content[mediaType] = object{}
		}
		return
	case reflect.TypeFor[httpops.Event]():
		ok["description"] = "A stream of events, in the framing that Accept chooses."
		content[ndjsonType] = lines(b.event())
		content["text/event-stream"] = object{"schema": object{
			"type": "string", "description": "The default. Each is an Event, with its event field as its name, its cursor as its id, and the rest as its data.",
		}}
		return
	case reflect.TypeFor[encoded.Record]():
		position := object{"Logd-Position": object{"description": "The record's position, with application/octet-stream.", "schema": object{"type": "integer"}}}
		ok["description"], ok["headers"] = "The record or, with Accept: application/octet-stream, its exact value.", position
		content[wire.BytesType] = object{}
		if op.Name == wire.GetRecord.Name {
			responses["204"] = object{"description": "The exact value was asked for, and the record is a tombstone.", "headers": position}
		}
	case reflect.TypeFor[wire.PutTopicReply](), reflect.TypeFor[wire.DeclareReply]():
		ok["description"] = "It already existed, and now has these settings."
		responses["201"] = object{"description": "It was created.", "content": content}
	}
	content[httpwire.JSONType] = object{"schema": b.schema(op.Out, reply)}
}

// codes returns the codes that an operation is known to answer with.
func codes(op *wire.Op, n note) []api.Code {
	list := append([]api.Code{api.ErrInvalid, api.ErrTooLarge, api.ErrOverloaded, api.ErrUnavailable}, n.codes...)
	add := func(when bool, codes ...api.Code) {
		if when {
			list = append(list, codes...)
		}
	}
	_, waits := op.In.FieldByName("WaitFor")
	add(op.Right != "", api.ErrUnauthenticated, api.ErrForbidden)
	add(op.Retry != wire.RetryRead, api.ErrOutcomeUnknown, api.ErrDiskFull)
	add(strings.Contains(op.Path, "{topic}") && op.Method != http.MethodPut, api.ErrTopicNotFound)
	add(strings.Contains(op.Path, "{type}") && op.Method != http.MethodPut, api.ErrConsumerNotFound)
	add(waits, api.ErrPositionAhead, api.ErrConsumerNotFound, api.ErrWrongState, api.ErrFenced, api.ErrWaitTimeout)
	returnsRecords := []string{
		wire.Read.Name, wire.ReadAll.Name, wire.GetRecord.Name, wire.Latest.Name, wire.Lookup.Name, wire.Poll.Name, wire.Receive.Name, wire.DeadLetters.Name,
	}
	add(slices.Contains(returnsRecords, op.Name) || strings.HasPrefix(op.Name, "follow"), api.ErrArchiveUnavailable)
	namesRecords := []string{wire.ResumePastPoison.Name, wire.Skipped.Name, wire.DeadLetters.Name, wire.PurgeDeadLetters.Name, wire.Redrive.Name}
	add(slices.Contains(list, api.ErrPositionAhead) || slices.Contains(namesRecords, op.Name), api.ErrHistoryDiverged)
	return list
}

// errorResponses groups an operation's error codes by status. Operations with the same
// codes for a status share one component.
func (b *builder) errorResponses(codes []api.Code) object {
	content := object{httpwire.ProblemType: object{"schema": b.schema(problemType, reply)}}
	names, meanings := map[int][]string{}, map[int][]string{}
	for _, k := range b.comments.enums["api.Code"] {
		if code := api.Code(k.value); slices.Contains(codes, code) {
			status := httpwire.Status(code)
			names[status], meanings[status] = append(names[status], k.value), append(meanings[status], b.comments.constant(k))
		}
	}
	b.responses["other"] = object{"description": "Any other error.", "content": content}
	responses := object{"default": ref("responses", "other")}
	for status := range names {
		sent := object{httpwire.CodeHeader: object{"description": "The code again. An error from a proxy does not have it.", "required": true, "schema": object{"type": "string"}}}
		if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
			sent["Retry-After"] = object{"description": "Seconds to wait before a retry.", "schema": object{"type": "integer"}}
		}
		name := strings.Join(names[status], "-or-")
		b.responses[name] = object{"description": strings.Join(meanings[status], "\n\n"), "headers": sent, "content": content}
		responses[strconv.Itoa(status)] = ref("responses", name)
	}
	return responses
}
