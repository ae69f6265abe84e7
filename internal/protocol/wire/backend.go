package wire

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"reflect"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/access"
)

// Backend answers operations. The engine is one, and so is a connection to a
// remote node. Refusals are *api.Error.
type Backend interface {
	// Call makes one attempt at an operation, and returns a pointer to its Out
	// type. It does not change the request, and keeps at most the data of an [encoded.Batch].
	Call(ctx context.Context, req Request) (any, error)
	// Download makes one attempt at an operation whose reply is a byte stream.
	Download(ctx context.Context, req Request, w io.Writer) error
}

// ErrNewerCode accompanies a refusal whose code came with a later version of logd.
var ErrNewerCode = errors.New("this client is older than that code")

// Request is one call of an operation.
type Request struct {
	Op *Op
	// In points to a value of the operation's In type.
	In any
	// ID is read by operations whose rule is RetryOnce. It may be zero.
	ID RequestID
	// Caller is the token that a node has authenticated the request by, or nil if it
	// needed none. It is not sent.
	Caller *api.Token
	// Scope, if set, confines what the request writes. It is not sent.
	Scope *access.Scope
	// Unchanged makes a [PutTopic] write nothing, and succeed only if the topic is as
	// it says already. It is not sent.
	Unchanged bool
	// Events says that the records of a [Commit] are CloudEvents, each of which a topic
	// stores once. It is not sent.
	Events bool
}

// RequestID makes a write safe to send again. The first request with this ID and
// deadline is applied, and its whole answer, refusals included, is given to every
// later one. After the deadline, by the cluster's clock, such a request changes
// nothing: it is refused as unavailable, with the clock in api.Error.Now. So is one
// whose deadline is more than ten minutes ahead.
//
// Each attempt must carry the same request. The deadline counts in milliseconds.
type RequestID struct {
	ID       [16]byte
	Deadline time.Time
}

// NewRequestID returns a Once with a random ID.
func NewRequestID(deadline time.Time) RequestID {
	once := RequestID{Deadline: deadline.Truncate(time.Millisecond)}
	rand.Read(once.ID[:])
	return once
}

// RefusedDeadline reports whether err refuses a request because of its ID's deadline, and
// returns the cluster's time. That attempt changed nothing. Unless the outcome of an
// earlier one is unknown, the caller may send it again under a new ID, timed by that clock.
func RefusedDeadline(err error) (clusterTime time.Time, refused bool) {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		clusterTime = refusal.Now
	}
	return clusterTime, !clusterTime.IsZero()
}

// Op is a row of the table of operations.
type Op struct {
	Name string
	// Method and Path give the route. In Path, {x} is the In field whose JSON name
	// is x. The other fields are the query of a GET or DELETE, or else the body.
	Method, Path string
	Summary      string
	Right        Right
	Retry        Retry
	// In and Out are struct types. A field tagged `positive` means "not given"
	// when zero, so a decoder refuses an explicit zero.
	In, Out reflect.Type
}

// Right is the permission that an operation needs.
type Right string

// The rights. Which topics they are needed on depends on the request.
const (
	RightRead    Right = "read"
	RightAppend  Right = "append"
	RightConsume Right = "consume"
	RightAdmin   Right = "admin"
	RightMonitor Right = "monitor"
)

// Retry says when an operation whose outcome is unknown may be sent again.
type Retry int

const (
	// RetryRead operations change nothing, so their outcome is never unknown.
	RetryRead Retry = iota
	// RetryFreely operations write, but a repeat does no harm.
	RetryFreely
	// RetryOnce operations may be repeated only under the same Once.
	RetryOnce
)

// Typed is an operation with its message types.
type Typed[In, Out any] struct{ *Op }

// Call makes one attempt at the operation on b.
func (t Typed[In, Out]) Call(ctx context.Context, b Backend, in *In) (*Out, error) {
	out, err := b.Call(ctx, Request{Op: t.Op, In: in})
	if err != nil {
		return nil, err
	}
	return out.(*Out), nil
}
