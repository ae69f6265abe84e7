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
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/tracing"
)

// Backend answers operations. The engine is one, and so is a connection to a remote node. It
// refuses a request with an *api.Error.
type Backend interface {
	// Call makes one attempt at an operation, and returns a pointer to its Out
	// type. It does not change the request. It keeps no reference to it, except perhaps to
	// the data of an encoded.Batch.
	Call(ctx context.Context, req Request) (any, error)
	// Download makes one attempt at an operation whose reply is a byte stream.
	Download(ctx context.Context, req Request, w io.Writer) error
}

// ErrNewerCode is wrapped together with an error whose code is from a later version of logd.
var ErrNewerCode = errors.New("this client is older than that code")

// Request is one call of an operation.
type Request struct {
	Op *Op
	// In points to a value of the operation's In type.
	In any
	// ID makes a [RetryOnce] operation safe to repeat. It may be zero.
	ID RequestID
	// Caller is the token that authenticated the request, or nil if none was needed. It is not
	// sent.
	Caller *api.Token
	// Scope, if set, limits the consumers that the request may change. It is not sent.
	Scope *access.Scope
	// Unchanged makes a [PutTopic] write nothing, and succeed only if the topic already has these
	// settings. It is not sent.
	Unchanged bool
	// Offsets asks a [Commit] for the offsets of its records. It is not sent.
	Offsets bool
	// Produced, if set, divides all the commits of a [Commit] into batches of Kafka producers,
	// whose outcomes have offsets. It is not sent.
	Produced []encoded.Produced
	// IdempotencyKey is that of the commit that [PutSchedule] makes. Only the HTTP server sets it.
	IdempotencyKey string
	// Events says that the records of a [Commit] are CloudEvents, which a topic deduplicates. It
	// is not sent.
	Events bool
	// Origin, if set, is stamped on the records of a [Commit]. It is not sent.
	Origin *tracing.Origin
}

// RequestID makes a write safe to send again. The first request with this ID and deadline is
// applied, and every later one gets the same answer, even if that is an error.
//
// After the deadline, by the cluster's clock, such a request changes nothing. It is refused as
// unavailable, with the clock in api.Error.Now. So is a request whose deadline is more than ten
// minutes ahead.
//
// Each attempt must carry the same request. The deadline has millisecond precision.
type RequestID struct {
	ID       [16]byte
	Deadline time.Time
}

// NewRequestID returns a random ID with the given deadline.
func NewRequestID(deadline time.Time) RequestID {
	id := RequestID{Deadline: deadline.Truncate(time.Millisecond)}
	rand.Read(id.ID[:])
	return id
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

// Op is an operation: one entry in the table that [Ops] returns.
type Op struct {
	Name string
	// Method and Path give the route. In Path, {x} is the In field whose JSON name
	// is x. The other fields are the query of a GET or DELETE, or else the body.
	Method, Path string
	Summary      string
	Right        Right
	Retry        Retry
	// In and Out are struct types. In a field tagged `positive` or `nonempty`, the zero value
	// means "not given", so a decoder refuses an explicit zero.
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
	// RetryOnce operations may be repeated only with the same [RequestID].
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
