package openapi

import (
	"bytes"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/testkit"
)

var rewrite = flag.Bool("rewrite", false, "write httpapi/openapi.json")

func TestTheDocumentIsCurrent(t *testing.T) {
	path, want := testkit.Path("httpapi/openapi.json"), testkit.Must(Document(testkit.Path(".")))
	if *rewrite {
		testkit.Check(t, os.WriteFile(path, want, 0o644))
	}
	if !bytes.Equal(testkit.Must(os.ReadFile(path)), want) {
		t.Error("httpapi/openapi.json is out of date; run go generate ./httpapi")
	}
}

type schema struct {
	Description string            `json:"description"`
	Enum        []string          `json:"enum"`
	Properties  map[string]schema `json:"properties"`
}

func schemas(t *testing.T) map[string]schema {
	var doc struct {
		Components struct {
			Schemas map[string]schema `json:"schemas"`
		} `json:"components"`
	}
	testkit.Check(t, json.Unmarshal(testkit.Must(Document(testkit.Path("."))), &doc))
	return doc.Components.Schemas
}

func TestDescriptionsComeFromCommentsWithJSONNames(t *testing.T) {
	all := schemas(t)
	for _, c := range []struct{ schema, field, want string }{
		{"DeclareRequest", "on_poison", "`on_poison` applies to a record that has failed `max_attempts` times. It defaults to `halt`."},
		{"BackoffInput", "max", "The default is 1m."},
		{"ResetRequest", "preview", "fails with `conflict` if"},
		{"Record", "event_time", "The producer's time."},
		{"Record", "position", "the one sequence that all topics share."},
		{"PollRequest", "limit", "The default is 500"},
	} {
		testkit.WantText(t, all[c.schema].Properties[c.field].Description, c.want)
	}
	for name, s := range all {
		for field, p := range s.Properties {
			if strings.ContainsAny(p.Description, "[\n") || strings.Contains(p.Description, "api.") {
				t.Errorf("%s.%s still reads as Go: %s", name, field, p.Description)
			}
		}
	}
}

func TestEveryCodeHasAMeaningAndAStatus(t *testing.T) {
	codes := schemas(t)["Code"]
	for _, code := range httpwire.Codes() {
		testkit.WantText(t, codes.Description, "`"+string(code)+"`: ")
	}
	if len(codes.Enum) != len(httpwire.Codes()) {
		t.Errorf("package api has %q, and these have a status: %q", codes.Enum, httpwire.Codes())
	}
}

func TestNotesAndOperationsMatch(t *testing.T) {
	for _, op := range httpops.All() {
		if notes[op.Name].text == "" {
			t.Errorf("%s has no note", op.Name)
		}
	}
	if len(notes) != len(httpops.All()) {
		t.Errorf("there are %d notes for %d operations", len(notes), len(httpops.All()))
	}
}
