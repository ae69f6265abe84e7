package auth_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/auth"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// attempt calls an operation on the topic b.events, or on its queue.
func attempt(ctx context.Context, b wire.Backend, op *wire.Op) error {
	in := reflect.New(op.In)
	set := func(field string, value any) {
		if f := in.Elem().FieldByName(field); f.IsValid() {
			f.Set(reflect.ValueOf(value))
		}
	}
	set("Name", "b.events")
	set("Type", api.Queue)
	set("Topic", "b.events")
	set("Topics", only("b.events"))
	set("Instances", []wire.KeptInstance{{ConsumerKey: api.ConsumerKey{Type: api.Queue, Name: "b.events"}}})
	set("Profile", "heap")
	set("Import", "monday")
	set("Retention", api.Retention{MaxBytes: new(int64(1 << 40))})
	if batch, ok := in.Interface().(*encoded.Batch); ok {
		batch.Add(&api.Commit{Records: []api.Draft{{Topic: "b.events", Value: []byte("1")}}})
	}
	req := wire.Request{Op: op, In: in.Interface()}
	if op.Streams() {
		return b.Download(ctx, req, io.Discard)
	}
	_, err := b.Call(ctx, req)
	return err
}

func TestEveryOperationIsRefusedWithoutTheRightToken(t *testing.T) {
	n := startNode(t)
	all, theirs, others := only("*"), only("b.*"), only("a.*", "b", "b.events.x", "b.events.*")
	enough := map[wire.Right]wire.Backend{
		wire.RightRead:    n.as(api.Rights{Read: theirs}),
		wire.RightAppend:  n.as(api.Rights{Append: only("b.events")}),
		wire.RightConsume: n.as(api.Rights{Consume: theirs}),
		wire.RightAdmin:   n.as(api.Rights{Admin: theirs}),
		wire.RightMonitor: n.as(api.Rights{Monitor: true}),
	}
	// Each has every right that does not include the one that it is listed under.
	lacking := map[wire.Right]wire.Backend{
		wire.RightRead:    n.as(api.Rights{Append: all, Monitor: true}),
		wire.RightAppend:  n.as(api.Rights{Read: all, Consume: all, Monitor: true}),
		wire.RightConsume: n.as(api.Rights{Read: all, Append: all, Monitor: true}),
		wire.RightAdmin:   n.as(api.Rights{Read: all, Append: all, Consume: all, Monitor: true}),
		wire.RightMonitor: n.as(api.Rights{Read: all, Append: all, Consume: all, Admin: theirs}),
	}
	elsewhere := n.as(api.Rights{Read: others, Append: others, Consume: others, Admin: others})
	clusterAdmin := n.as(api.Rights{Admin: all})
	// These name no topic. What the listings leave out is tested by itself.
	unscoped := []*wire.Op{wire.ListTopics.Op, wire.ListConsumers.Op, wire.ListInstances.Op, wire.GetReceipt.Op}

	for _, op := range wire.Ops() {
		try := func(b wire.Backend) error { return attempt(t.Context(), b, op) }
		if op == wire.Ready.Op {
			n.want("ready", try(n.with("")), nil)
			continue
		}
		n.want(op.Name+" without a token", try(n.with("")), api.ErrUnauthenticated)
		n.want(op.Name+" with an unknown token", try(n.with(wire.NewSecret())), api.ErrUnauthenticated)
		n.want(op.Name+" with a root token's hash", try(n.with(wire.HashSecret(n.rootSecret))), api.ErrUnauthenticated)
		anyToken := op == wire.GetCluster.Op || op == wire.WhoAmI.Op
		if !anyToken {
			n.want(op.Name+" with the other rights", try(lacking[op.Right]), api.ErrForbidden)
		}
		if !anyToken && !slices.Contains(unscoped, op) {
			n.want(op.Name+" with every right on other topics", try(elsewhere), api.ErrForbidden)
		}
		allowed := enough[op.Right]
		if op.Right == wire.RightAdmin && !strings.HasPrefix(op.Path, "/v1/topics/") && !strings.HasPrefix(op.Path, "/v1/consumers/") {
			n.want(op.Name+" with admin on a prefix", try(allowed), api.ErrForbidden)
			allowed = clusterAdmin
		}
		if code := api.CodeOf(try(allowed)); code == api.ErrForbidden || code == api.ErrUnauthenticated {
			t.Errorf("%s with the %s right: got %s", op.Name, op.Right, code)
		}
		if op.Method == http.MethodDelete {
			n.createFixtures()
		}
	}
}

func TestTheRoutesOutsideTheTableNeedTheSameRights(t *testing.T) {
	n := startNode(t)
	a, stranger := plain.New(t, n.url), "Authorization: Bearer "+n.secret(api.Rights{Admin: only("a.*")})
	for request, body := range map[string]string{
		"POST /v1/topics/b.events/records":             `{"value":1}`,
		"POST /v1/commit":                              `{"records":[{"topic":"b.events","value":1}]}`,
		"GET /v1/topics/b.events/follow":               "",
		"GET /v1/topics/b.events/subscribe":            "",
		"GET /v1/follow":                               "",
		"GET /v1/follow?start=latest":                  "",
		"GET /v1/records?start=latest&reverse=true":    "",
		"GET /v1/records?start=latest&wait=1s":         "",
		"GET /v1/follow?topic=a.events&topic=b.events": "",
	} {
		a.Do(request, body).Refused(401, "unauthenticated")
		a.Do(request, body, stranger).Refused(403, "forbidden")
	}
	a.Do("GET /healthz", "").OK()
	if page := plain.As[plain.Page](a.Do("GET /v1/records?start=latest", "", stranger)); page.Head != 2 || len(page.Records) != 0 {
		t.Errorf("asked for the head, and got %+v", page)
	}
}

func TestAnOperationWithoutARuleIsRefusedEvenToRoot(t *testing.T) {
	n := startNode(t)
	roots, err := auth.LoadRoots(slog.New(slog.DiscardHandler), n.authFile)
	testkit.Check(t, err)
	guard := auth.New(n.root, nil, roots)
	ctx, err := guard.Authenticate(t.Context(), n.rootSecret)
	testkit.Check(t, err)
	added := *wire.ListTopics.Op
	n.want("a listed row", attempt(ctx, guard, wire.ListTopics.Op), nil)
	n.want("a new row", attempt(ctx, guard, &added), api.ErrForbidden)
	n.want("a call that skipped Authenticate", attempt(t.Context(), guard, wire.ListTopics.Op), api.ErrUnauthenticated)
}
