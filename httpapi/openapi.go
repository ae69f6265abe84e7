package httpapi

import (
	"net/http"
	"reflect"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/openapi"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

const openAPIPath = "/openapi.json"

// document adds the routes that have handlers of their own to the table of operations.
var document = sync.OnceValue(func() []byte {
	const topic = "/v1/topics/{topic}"
	return openapi.Document(
		describe[wire.TopicRequest, api.Committed]("append", http.MethodPost, topic+"/records", wire.RightAppend, "Append records to a topic"),
		describe[followRequest, openapi.Event]("follow", http.MethodGet, topic+"/follow", wire.RightRead, "Follow a topic"),
		describe[followAllRequest, openapi.Event]("follow-all", http.MethodGet, "/v1/follow", wire.RightRead, "Follow across topics"),
		describe[subscribeRequest, openapi.Event]("subscribe", http.MethodGet, topic+"/subscribe", wire.RightRead, "Subscribe to a topic's new records"),
		describe[wire.Empty, wire.Empty]("health", http.MethodGet, healthPath, "", "Succeed while the process answers"),
		describe[wire.Empty, wire.Stream]("openapi", http.MethodGet, openAPIPath, wire.RightRead, "Get this document"),
	)
})

func describe[In, Out any](name, method, path string, right wire.Right, summary string) *wire.Op {
	op := &wire.Op{Name: name, Method: method, Path: path, Right: right, Summary: summary, In: reflect.TypeFor[In](), Out: reflect.TypeFor[Out]()}
	if method != http.MethodGet {
		op.Retry = wire.RetryOnce
	}
	return op
}

func serveOpenAPI(x *exchange) error {
	if err := x.decode(&wire.Empty{}, x.body); err != nil {
		return err
	}
	x.startWriting()
	write(x.w, http.StatusOK, httpwire.JSONType, document())
	return nil
}
