package httpapi_test

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestTheManualMapsEveryGroupOfRoutes(t *testing.T) {
	groupsIn := func(text string) []string {
		groups := regexp.MustCompile(`/v1/\w+`).FindAllString(text, -1)
		slices.Sort(groups)
		return slices.Compact(groups)
	}
	named, served := groupsIn(testkit.Read("docs/reference/http.md")), groupsIn(strings.Join(httpapi.Routes(), " "))
	if !slices.Equal(named, served) {
		t.Errorf("the manual names\n%q\nand the node serves\n%q", named, served)
	}
}

func TestTheManualHasEveryCodeWithItsStatus(t *testing.T) {
	page := testkit.Read("docs/reference/errors.md")
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(testkit.Read("api/errors.go"), -1)
	if len(codes) == 0 {
		t.Fatal("found no codes")
	}
	for _, code := range codes {
		if row := fmt.Sprintf("| `%s` | %d |", code[1], httpwire.Status(api.Code(code[1]))); !strings.Contains(page, row) {
			t.Errorf("the manual lacks %s", row)
		}
	}
}

// The manual lists no fields, and refers to the OpenAPI document for them.
func TestTheOpenAPIDocumentHasEveryField(t *testing.T) {
	documented := map[string]bool{}
	collectFieldNames(documented, plain.As[any](startNode(t).Do("GET /openapi.json", "")))
	for _, op := range wire.Ops() {
		wantFields(t, documented, op.In)
		wantFields(t, documented, op.Out)
	}
	wantFields(t, documented, reflect.TypeFor[api.Error]())
}

// collectFieldNames adds each property and parameter in a part of an OpenAPI document.
func collectFieldNames(names map[string]bool, part any) {
	switch part := part.(type) {
	case []any:
		for _, item := range part {
			collectFieldNames(names, item)
		}
	case map[string]any:
		if parameter, ok := part["name"].(string); ok && part["in"] != nil {
			names[parameter] = true
		}
		properties, _ := part["properties"].(map[string]any)
		for name := range properties {
			names[name] = true
		}
		for _, child := range part {
			collectFieldNames(names, child)
		}
	}
}

// wantFields checks that each JSON name within a type is documented.
func wantFields(t *testing.T, documented map[string]bool, typ reflect.Type) {
	for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
		typ = typ.Elem()
	}
	if typ.Kind() != reflect.Struct || typ == reflect.TypeFor[encoded.Outcomes]() {
		return
	}
	for f := range typ.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" && name != "-" && !documented[name] {
			t.Errorf("the document lacks the field %s of %s", name, typ)
		}
		if name != "" || f.Anonymous {
			wantFields(t, documented, f.Type)
		}
	}
}
