// Package httpops defines the operations that exist only over HTTP, and their messages.
// Package httpapi serves them through the operations of package wire, and package
// openapi documents them.
package httpops

import (
	"net/http"
	"reflect"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

const topicPath = "/v1/topics/{topic}"

// The operations.
var (
	Append    = op[AppendRequest, Committed]("append", http.MethodPost, topicPath+"/records", wire.RightAppend, wire.RetryOnce, "Append records to a topic")
	Follow    = op[FollowRequest, Event]("follow", http.MethodGet, topicPath+"/follow", wire.RightRead, wire.RetryRead, "Follow a topic")
	FollowAll = op[FollowAllRequest, Event]("follow-all", http.MethodGet, "/v1/follow", wire.RightRead, wire.RetryRead, "Follow across topics")
	Subscribe = op[SubscribeRequest, Event]("subscribe", http.MethodGet, topicPath+"/subscribe", wire.RightRead, wire.RetryRead, "Subscribe to a topic's new records")
	Health    = op[wire.Empty, wire.Empty]("health", http.MethodGet, "/healthz", "", wire.RetryRead, "Succeed while the process answers")
	OpenAPI   = op[wire.Empty, wire.Stream]("openapi", http.MethodGet, "/openapi.json", wire.RightRead, wire.RetryRead, "Get this document")
)

// All returns every operation of the HTTP API, including those of package wire.
func All() []*wire.Op {
	return append(wire.Ops(), Append, Follow, FollowAll, Subscribe, Health, OpenAPI)
}

func op[In, Out any](name, method, path string, right wire.Right, retry wire.Retry, summary string) *wire.Op {
	return &wire.Op{Name: name, Method: method, Path: path, Right: right, Retry: retry, Summary: summary, In: reflect.TypeFor[In](), Out: reflect.TypeFor[Out]()}
}

// Commit is a commit in JSON.
type Commit struct {
	api.Commit
	Offsets bool `json:"offsets,omitzero" url:""` // Adds the records' offsets to the result.
}

// AppendRequest is the URL of an append.
type AppendRequest struct {
	Topic   string `json:"topic"`
	Offsets bool   `json:"offsets,omitzero" url:""` // Adds the records' offsets to the result.
}

// Committed is the result of a commit.
type Committed struct {
	api.Committed
	// Offsets has an entry for each partition that was written, if the request asked for it. A
	// replayed result has them only if the first request asked too, and had an idempotency key.
	Offsets []encoded.BaseOffset `json:"offsets,omitzero"`
}

// StreamOptions are the parameters of every stream.
type StreamOptions struct {
	Key         string          `json:"key,omitzero" base64:""` // Only records with this key.
	Partitions  []int           `json:"partition,omitzero"`     // Only records in one of these partitions.
	Types       []string        `json:"type,omitzero"`          // Only records of one of these types.
	Tags        []string        `json:"tag,omitzero"`           // Only records with all of these tags.
	Consistency api.Consistency `json:"consistency,omitzero"`
	Offsets     bool            `json:"offsets,omitzero"` // Adds each record's offset.
	// Limit ends the stream after this many records.
	Limit int `json:"limit,omitzero" positive:""`
	// Wait is how long the stream stays silent before it sends a progress event. It defaults to 3s.
	Wait time.Duration `json:"wait,omitzero" positive:""`
}

// StreamRange says where a follow begins and ends.
type StreamRange struct {
	After       *api.Position `json:"after,omitzero"`        // Starts with the first record after this position.
	From        *api.Position `json:"from,omitzero"`         // Starts with the record at this position, or the next.
	Since       time.Time     `json:"since,omitzero"`        // Starts with the first record at or after this time.
	Start       api.StartKind `json:"start,omitzero"`        // Where to start. The default is earliest.
	Cursor      string        `json:"cursor,omitzero"`       // Continues an earlier read, on any node.
	Until       *api.Position `json:"until,omitzero"`        // The last position to read.
	UntilTime   time.Time     `json:"until_time,omitzero"`   // The last time to read.
	MinPosition api.Position  `json:"min_position,omitzero"` // First waits until the node holds this position.
}

// FollowRequest follows one topic.
type FollowRequest struct {
	Topic string `json:"topic"`
	StreamRange
	StreamOptions
}

// FollowAllRequest follows several topics in position order.
type FollowAllRequest struct {
	Topics []string `json:"topic,omitzero"` // The topics to follow. The default is all.
	StreamRange
	StreamOptions
}

// SubscribeRequest follows one topic from its head.
type SubscribeRequest struct {
	Topic string `json:"topic"`
	StreamOptions
}

// Event is the Out type of an operation that answers with a stream of events.
type Event struct {
	Cursor string `json:"cursor"` // Resumes the stream after this event, on any node.
}

// Mark is the data of an event that says how far a stream has come.
type Mark struct {
	Next api.Position `json:"next"` // How far the stream has scanned.
	Head api.Position `json:"head"`
}
