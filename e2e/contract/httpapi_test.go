//go:build !race

package contract

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/logd/logd/internal/testkit/baseline"
)

func TestTheHTTPAPIMatchesItsBaseline(t *testing.T) {
	baseline.Check(t, "testdata/http-api.txt", httpFacts(load(t, document(t))))
}

// listing collects the facts of package baseline.
type listing []string

func (l *listing) add(subject, format string, args ...any) {
	*l = append(*l, subject+": "+fmt.Sprintf(format, args...))
}

// httpFacts lists what a program, or a client generated from the document, can rely
// on. Which codes each operation answers with is not among that.
func httpFacts(doc *openapi3.T) []string {
	var l listing
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			l.operation(method+" "+path, op)
		}
	}
	for name, s := range doc.Components.Schemas {
		subject, value := "schema "+name, s.Value
		for field, p := range value.Properties {
			l.add(subject, "field %s %s", field, shape(p))
		}
		for _, field := range value.Required {
			if closed := value.AdditionalProperties.Has != nil; closed { // Only a request's are.
				l.add(subject, "demands %s", field)
			} else {
				l.add(subject, "always has %s", field)
			}
		}
		for _, choice := range value.Enum {
			l.add(subject, "value %v", choice)
		}
		for _, form := range value.OneOf {
			l.add(subject, "form %s", shape(form))
		}
		if value.Type != nil {
			l.add(subject, "type %s", strings.Join(value.Type.Slice(), " or "))
		}
	}
	return l
}

func (l *listing) operation(subject string, op *openapi3.Operation) {
	l.add(subject, "operation %s", op.OperationID)
	for _, way := range *op.Security {
		if rights, ok := way["token"]; ok {
			l.add(subject, "demands a token with %v", rights)
		}
	}
	for _, p := range op.Parameters {
		l.add(subject, "%s %s %s", p.Value.In, p.Value.Name, shape(p.Value.Schema))
		if p.Value.Required && p.Value.In != "path" {
			l.add(subject, "demands %s %s", p.Value.In, p.Value.Name)
		}
	}
	if body := op.RequestBody; body != nil {
		for mediaType, media := range body.Value.Content {
			l.add(subject, "takes %s %s", mediaType, shape(media.Schema))
		}
		if body.Value.Required {
			l.add(subject, "demands a body")
		}
	}
	for status, response := range op.Responses.Map() {
		if status[0] != '2' {
			continue
		}
		for mediaType, media := range response.Value.Content {
			l.add(subject, "gives %s %s %s", status, mediaType, shape(media.Schema))
		}
		for name := range response.Value.Headers {
			l.add(subject, "gives %s with the header %s", status, name)
		}
	}
}

func shape(ref *openapi3.SchemaRef) string {
	if ref == nil {
		return "bytes"
	} else if ref.Ref != "" {
		return schemaName(ref.Ref)
	}
	s := ref.Value
	var forms []string
	for _, form := range s.OneOf {
		forms = append(forms, shape(form))
	}
	text := strings.Join(append(forms, s.Type.Slice()...), " or ")
	if text == "" {
		text = "any"
	}
	for _, inner := range []*openapi3.SchemaRef{s.Items, s.AdditionalProperties.Schema} {
		if inner != nil {
			text += " of " + shape(inner)
		}
	}
	if s.Format != "" {
		text += " " + s.Format
	}
	if s.Min != nil {
		text += fmt.Sprintf(" from %v", *s.Min)
	}
	if s.Pattern != "" {
		text += " like " + s.Pattern
	}
	if len(s.Enum) > 0 {
		text += fmt.Sprintf(" in %v", s.Enum)
	}
	if len(s.Required) > 0 {
		text += fmt.Sprintf(" with %v", s.Required)
	}
	return text
}

func TestABreakOfTheHTTPAPIIsCaught(t *testing.T) {
	text := document(t)
	before := httpFacts(load(t, text))
	schema := func(doc *openapi3.T, name string) *openapi3.Schema { return doc.Components.Schemas[name].Value }
	word := openapi3.NewStringSchema().NewRef()
	for name, c := range map[string]struct {
		breaks bool
		change func(*openapi3.T)
	}{
		"a route goes":            {true, func(d *openapi3.T) { d.Paths.Value("/v1/tokens/{name}").Delete = nil }},
		"a parameter goes":        {true, func(d *openapi3.T) { d.Paths.Value("/v1/backup").Get.Parameters = nil }},
		"a parameter is demanded": {true, func(d *openapi3.T) { d.Paths.Value("/v1/backup").Get.Parameters[0].Value.Required = true }},
		"a probe needs a token":   {true, func(d *openapi3.T) { d.Paths.Value("/readyz").Get.Security = d.Paths.Value("/metrics").Get.Security }},
		"a field goes":            {true, func(d *openapi3.T) { delete(schema(d, "Page").Properties, "ended") }},
		"a field changes type":    {true, func(d *openapi3.T) { schema(d, "Page").Properties["head"] = word }},
		"a reply may lack one":    {true, func(d *openapi3.T) { schema(d, "Page").Required = nil }},
		"a request needs one":     {true, func(d *openapi3.T) { schema(d, "PollRequest").Required = []string{"instance", "host"} }},
		"a value goes":            {true, func(d *openapi3.T) { schema(d, "Code").Enum = slices.Delete(schema(d, "Code").Enum, 0, 1) }},
		"a field comes":           {false, func(d *openapi3.T) { schema(d, "Page").Properties["extra"] = word }},
		"a request needs less":    {false, func(d *openapi3.T) { schema(d, "PollRequest").Required = nil }},
		"a route comes":           {false, func(d *openapi3.T) { d.Paths.Set("/v1/extra", d.Paths.Value("/v1/receipt")) }},
	} {
		doc := load(t, text)
		c.change(doc)
		wantChange(t, name, c.breaks, before, httpFacts(doc))
	}
}

func wantChange(t *testing.T, name string, breaks bool, before, after []string) {
	t.Helper()
	if breaking, compatible := baseline.Compare(before, after); (len(breaking) > 0) != breaks || len(breaking)+len(compatible) == 0 {
		t.Errorf("%s: got the breaks %q, and the compatible changes %q", name, breaking, compatible)
	}
}
