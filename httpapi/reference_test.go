package httpapi_test

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// wantFields checks that each JSON name within a type stands in the page as code.
func wantFields(t *testing.T, page string, typ reflect.Type) {
	for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
		typ = typ.Elem()
	}
	if typ.Kind() != reflect.Struct || typ == reflect.TypeFor[encoded.Outcomes]() {
		return
	}
	for f := range typ.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" && name != "-" && !regexp.MustCompile("[`{\\s]"+name+"[`,:}]").MatchString(page) {
			t.Errorf("the reference lacks the field %s of %s", name, typ)
		}
		if name != "" || f.Anonymous {
			wantFields(t, page, f.Type)
		}
	}
}

func TestTheReferenceHasEveryRouteAndField(t *testing.T) {
	page := readFile(t, "../docs/reference/http.md")
	for _, route := range httpapi.Routes() {
		if short := strings.Replace(route, "/v1/consumers/{type}/{name}", "…", 1); !strings.Contains(page, "`"+short+"`") {
			t.Errorf("the reference lacks `%s`", short)
		}
	}
	for _, op := range wire.Ops() {
		wantFields(t, page, op.In)
		wantFields(t, page, op.Out)
	}
}

func TestTheReferenceHasEveryCodeWithItsStatus(t *testing.T) {
	page := readFile(t, "../docs/reference/errors.md")
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(readFile(t, "../api/errors.go"), -1)
	if len(codes) == 0 {
		t.Fatal("found no codes")
	}
	for _, code := range codes {
		if row := fmt.Sprintf("| `%s` | %d |", code[1], httpwire.Status(api.Code(code[1]))); !strings.Contains(page, row) {
			t.Errorf("the reference lacks %s", row)
		}
	}
	wantFields(t, page, reflect.TypeFor[api.Error]())
}
