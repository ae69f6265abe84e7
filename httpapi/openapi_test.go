package httpapi_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/testkit/plain"
)

// Package e2e/contract checks what the document says of them.
func TestTheOpenAPIDocumentHasExactlyTheRoutes(t *testing.T) {
	var documented []string
	for path, methods := range plain.As[struct{ Paths map[string]map[string]any }](startNode(t).Do("GET /openapi.json", "")).Paths {
		for method := range methods {
			documented = append(documented, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(documented)
	if served := slices.Sorted(slices.Values(httpapi.Routes())); !slices.Equal(documented, served) {
		t.Errorf("the document has\n%q\nand the node serves\n%q", documented, served)
	}
}
