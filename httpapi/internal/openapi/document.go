// Package openapi describes the HTTP API in OpenAPI 3.1.
//
// Routes, parameters and schemas come from the table of operations and the types
// of its messages. Only the prose and each operation's error codes are kept here,
// in operations.go and glossary.go, and a test finds what is missing from them.
package openapi

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

type object = map[string]any

const introduction = `logd is a replicated event log and consumer engine. Any node answers any request.

- An unknown or repeated field or parameter is refused by name. A null field counts as left out.
- A refusal is an RFC 9457 problem document. Match on its code. Every code but outcome_unknown means that the write did not happen.
- Later releases may add operations, fields, error codes and values of enumerations. Ignore the fields that you do not know.`

// Document returns the document for the table of operations and for others, which
// stand for the routes that are not in it.
func Document(others ...*wire.Op) []byte {
	b := build(others)
	text, err := json.MarshalIndent(struct {
		OpenAPI    string   `json:"openapi"`
		Info       object   `json:"info"`
		Tags       []object `json:"tags"`
		Paths      any      `json:"paths"`
		Components object   `json:"components"`
	}{
		OpenAPI: "3.1.0",
		Info:    object{"title": "logd", "version": "1", "description": introduction},
		Tags:    tags,
		Paths:   b.paths,
		Components: object{
			"schemas": b.schemas,
			"securitySchemes": object{"token": object{
				"type": "http", "scheme": "bearer",
				"description": "Needed only by a node that was started with --auth-file. An operation names the right that it asks for, on the topics that it touches.",
			}},
		},
	}, "", "  ")
	if err != nil {
		panic(err) // It holds only maps, lists and scalars.
	}
	return append(text, '\n')
}

type builder struct {
	paths   map[string]object
	schemas map[string]object
	// sources has the type behind each schema.
	sources map[string]reflect.Type
}

func build(others []*wire.Op) *builder {
	b := &builder{paths: map[string]object{}, schemas: map[string]object{}, sources: map[string]reflect.Type{}}
	for _, op := range append(wire.Ops(), others...) {
		if b.paths[op.Path] == nil {
			b.paths[op.Path] = object{}
		}
		b.paths[op.Path][strings.ToLower(op.Method)] = b.operation(*op)
	}
	return b
}

func (b *builder) operation(op wire.Op) object {
	n := notes[op.Name]
	if op.Name == wire.Commit.Name { // The row's types are those of the binary encoding.
		op.In, op.Out = reflect.TypeFor[api.Commit](), reflect.TypeFor[api.Committed]()
	}
	layout := httpwire.LayoutOf(op.In, op.Method, op.Path)
	inPath, inQuery, inBody := layout.Path, layout.Query, layout.Body
	o := object{"operationId": op.Name, "summary": op.Summary, "description": n.text, "tags": []string{n.tag}, "security": []object{}}
	if op.Right != "" {
		o["security"] = []object{{"token": []wire.Right{op.Right}}, {}}
	}
	if n.anyToken {
		o["security"] = []object{{"token": []wire.Right{}}, {}}
	}

	var parameters []object
	for _, f := range inPath {
		parameters = append(parameters, b.parameter("path", f))
	}
	for _, f := range inQuery {
		parameters = append(parameters, b.parameter("query", f))
	}
	if n.header != "" {
		parameters = append(parameters, object{"name": n.header, "in": "header", "description": headers[n.header], "schema": object{"type": "string"}})
	}
	if len(parameters) > 0 {
		o["parameters"] = parameters
	}

	if op.Name == "append" {
		o["requestBody"] = b.appendBody()
	} else if len(inBody) > 0 {
		o["requestBody"] = object{
			"required": slices.ContainsFunc(inBody, func(f httpwire.Field) bool { return required(f, request) }),
			"content":  object{httpwire.JSONType: object{"schema": b.structure(op.In, inBody, request)}},
		}
	}

	responses := b.refusals(codes(&op, n))
	b.addSuccesses(responses, &op, n)
	o["responses"] = responses
	return o
}

func (b *builder) parameter(in string, f httpwire.Field) object {
	schema := b.field(f, parameter)
	if in == "path" && f.Type == reflect.TypeFor[string]() {
		schema["pattern"], schema["maxLength"] = "^[A-Za-z0-9][A-Za-z0-9._-]*$", api.MaxNameBytes
	}
	return object{"name": f.Name, "in": in, "required": in == "path" || required(f, parameter), "description": describe(f), "schema": schema}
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

// lines describes NDJSON, for which OpenAPI 3.1 has no words of its own.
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
	case reflect.TypeFor[Event]():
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
			responses["204"] = object{"description": "Its exact value was asked for, and it is a tombstone.", "headers": position}
		}
	case reflect.TypeFor[wire.PutTopicReply](), reflect.TypeFor[wire.DeclareReply]():
		ok["description"] = "It existed, and has the settings now."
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
	namesRecords := []*wire.Op{wire.ResumePastPoison.Op, wire.Skipped.Op, wire.DeadLetters.Op, wire.PurgeDeadLetters.Op, wire.Redrive.Op}
	add(slices.Contains(list, api.ErrPositionAhead) || slices.Contains(namesRecords, op), api.ErrHistoryDiverged)
	slices.Sort(list)
	return slices.Compact(list)
}

func (b *builder) refusals(codes []api.Code) object {
	content := object{httpwire.ProblemType: object{"schema": b.schema(reflect.TypeFor[httpwire.Problem](), reply)}}
	byStatus := map[int][]string{}
	for _, code := range codes {
		status := httpwire.Status(code)
		byStatus[status] = append(byStatus[status], "`"+string(code)+"`: "+meanings[code])
	}
	responses := object{"default": object{"description": "Any other refusal.", "content": content}}
	for status, lines := range byStatus {
		sent := object{"Logd-Code": object{"description": "The code again. A proxy's refusal does not have it.", "required": true, "schema": object{"type": "string"}}}
		if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
			sent["Retry-After"] = object{"description": "Seconds to wait before a retry.", "schema": object{"type": "integer"}}
		}
		responses[strconv.Itoa(status)] = object{"description": strings.Join(lines, "\n\n"), "headers": sent, "content": content}
	}
	return responses
}
