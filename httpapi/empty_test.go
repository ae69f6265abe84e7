package httpapi_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func TestAnEmptyParameterIsRefusedUnlessItAsksForAFirstPage(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	requests := []string{"GET /v1/topics/t/follow?key", "GET /v1/follow?topic", "GET /v1/topics/t/subscribe?key"}
	names := strings.NewReplacer("{topic}", "m", "{type}", "queue", "{name}", "q", "{position}", "1", "{profile}", "heap")
	for _, op := range wire.Ops() {
		for _, p := range httpwire.LayoutOf(op.In, op.Method, op.Path).Query {
			if request := op.Method + " " + names.Replace(op.Path) + "?" + p.Name; p.Name == "cursor" || p.Name == "after_key" {
				n.Do(request+"=", "").OK()
			} else if !p.Base64 { // No text is the base64 of the empty key.
				requests = append(requests, request)
			}
		}
	}
	for _, request := range requests {
		_, name, _ := strings.Cut(request, "?")
		resp, err := n.Send(t.Context(), request+"=", nil)
		testkit.Check(t, err)
		if _ = resp.Body.Close(); resp.StatusCode != http.StatusBadRequest {
			t.Errorf("%s= got %d", request, resp.StatusCode)
		} else if p := n.Do(request+"=", "").Refused(400, "invalid"); p.Field != name || !strings.Contains(p.Detail, "empty") {
			t.Errorf("%s= got %+v", request, p)
		}
	}
	n.Do("GET /v1/topics/t/records?key", "").Refused(400, "invalid")
	n.Append("t", lines(2, `{"value":%d}`))
	wantPositions(t, "a switch needs no value", n.Page("t", "reverse").Records, 2, 1)
}

func TestAnEmptyFilterInABodyIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Do("PUT /v1/consumers/group/g", `{"topics":["t"]}`).OK()
	n.Do("PUT /v1/consumers/queue/q", `{"topics":["t"]}`).OK()
	for _, c := range []struct{ path, body, field string }{
		{"/v1/consumers/group/g/reset", `{"to":"latest","topic":""}`, "topic"},
		{"/v1/consumers/group/g/release", `{"instance":"a","leases":[]}`, "leases"},
		{"/v1/consumers/queue/q/redrive", `{"positions":[]}`, "positions"},
		{"/v1/consumers/queue/q/redrive", `{"positions":null}`, "positions"},
		{"/v1/consumers/queue/q/redrive", `{"as_of":null}`, "as_of"},
		{"/v1/consumers/group/g/reset", `{"to":"latest","preview":""}`, "preview"},
		{"/v1/consumers/group/g/reset", `{"to":"latest","preview":null}`, "preview"},
		{"/v1/consumers/group/g/reset", `{"to":"latest","topic":null}`, "topic"},
		{"/v1/consumers/group/g/reset", `{"to":"latest","topic":"t","partition":null}`, "partition"},
		{"/v1/cluster/transfer", `{"to":""}`, "to"},
		{"/v1/commit", `{"records":[{"topic":"t","value":1}],"conditions":[{"topic":"t","after":0,"key":""}]}`, "key"},
	} {
		if p := n.Do("POST "+c.path, c.body).Refused(400, "invalid"); !strings.HasSuffix(p.Field, c.field) || !strings.Contains(p.Detail, "empty") {
			t.Errorf("%s to %s got %+v", c.body, c.path, p)
		}
	}
}
