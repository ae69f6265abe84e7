//go:build !race

package contract

import (
	"fmt"
	"go/constant"
	"go/types"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/logd/logd/internal/testkit"
)

func TestTheDocumentIsValidOpenAPI31(t *testing.T) {
	doc := load(t, document(t))
	if err := doc.Validate(t.Context(), openapi3.EnableSchemaFormatValidation()); err != nil || doc.OpenAPI != "3.1.0" {
		t.Errorf("version %s: %v", doc.OpenAPI, err)
	}
}

func TestTheDocumentDescribesEverything(t *testing.T) {
	doc := load(t, document(t))
	for _, item := range doc.Paths.Map() {
		for _, op := range item.Operations() {
			if op.Summary == "" || op.Description == "" || doc.Tags.Get(op.Tags[0]) == nil {
				t.Errorf("httpapi/internal/openapi/operations.go lacks the operation %s", op.OperationID)
			}
			for _, p := range op.Parameters {
				if p.Value.Description == "" {
					t.Errorf("the parameter %s of %s needs a comment in Go", p.Value.Name, op.OperationID)
				}
			}
		}
	}
	for name, s := range doc.Components.Schemas {
		for field, p := range s.Value.Properties {
			if p.Value.Description == "" {
				t.Errorf("the field %s of %s needs a comment in Go", field, name)
			}
		}
	}
}

func TestTheDocumentsEnumerationsHaveEveryConstant(t *testing.T) {
	doc := load(t, document(t))
	scope := exports(t, "api").Scope()
	checked := 0
	for _, name := range scope.Names() {
		c, ok := scope.Lookup(name).(*types.Const)
		if !ok || c.Val().Kind() != constant.String {
			continue
		}
		// The kinds of start are spelled as words, fields and parameters.
		if named, ok := c.Type().(*types.Named); ok && named.Obj().Name() != "StartKind" {
			checked++
			if s := doc.Components.Schemas[named.Obj().Name()]; s == nil || !slices.Contains(s.Value.Enum, any(constant.StringVal(c.Val()))) {
				t.Errorf("the document's enumerations lack api.%s", name)
			}
		}
	}
	if checked == 0 {
		t.Error("found no constants")
	}
}

func TestTheValidatorRefusesWhatTheDocumentDoesNotDeclare(t *testing.T) {
	v := newValidator(t)
	for _, c := range [][2]string{
		{"PUT /v1/topics/t", `{"retention":{"max_age":"1h","extra":1}}`},
		{"PUT /v1/topics/t", `{"kind":"other"}`},
		{"PUT /v1/topics/t", `{"partitions":0}`},
		{"POST /v1/topics/t/records", `{"value":1,"tombstone":true}`},
		{"POST /v1/consumers/group/g/poll", `{}`},
		{"GET /v1/topics/t/records?extra=1", ""},
		{"GET /v1/topics/t/seek", ""},
	} {
		if v.request(testkit.Must(v.find(c[0], c[1])), c[1]) == nil {
			t.Errorf("it took %s %s", c[0], c[1])
		}
	}

	const page = `{"records":[{"position":1,"topic":"t","partition":0,"time":"2026-01-05T10:00:00Z","value":1}],"next":1,"cursor":"c","caught_up":true,"head":1}`
	const problem = `{"title":"Not Found","status":404,"code":"topic_not_found","detail":"d"}`
	const event = `{"event":"end","cursor":"c","next":1,"head":1}`
	for _, c := range []struct {
		path, mediaType, body string
		status                int
		faults                [][2]string
	}{
		{"records", "json", page, 200, [][2]string{{`"head"`, `"extra":1,"head"`}, {`"value"`, `"extra":1,"value"`}, {`"next":1,`, ""}, {"true", "1"}, {"T10", " 10"}}},
		{"records", "problem+json", problem, 404, [][2]string{{"topic_not", "key_not"}, {`"detail"`, `"extra":1,"detail"`}}},
		{"follow", "x-ndjson", event, 200, [][2]string{{"end", "other"}, {`"head"`, `"extra":1,"head"`}}},
	} {
		verdict := func(body string) error {
			header := http.Header{"Content-Type": {"application/" + c.mediaType}, "Logd-Code": {"topic_not_found"}}
			return v.reply(testkit.Must(v.find(fmt.Sprintf("GET /v1/topics/t/%s", c.path), "")), c.status, header, []byte(body))
		}
		if err := verdict(c.body); err != nil {
			t.Errorf("%s: %v", c.body, err)
		}
		for _, fault := range c.faults {
			if body := strings.Replace(c.body, fault[0], fault[1], 1); verdict(body) == nil {
				t.Errorf("it took %s", body)
			}
		}
	}
}
