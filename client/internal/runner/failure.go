package runner

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/rpc"
)

// HandlerError is an error that a handler returned. It has no Unwrap method on purpose:
// a conflict in one of the handler's own calls must not look like a conflict of the page.
type HandlerError struct {
	Err error
	// Located says that the record which failed is known.
	Located bool
}

func (e *HandlerError) Error() string { return e.Err.Error() }

// Transient marks a failure that is not the record's fault.
type Transient struct{ Err error }

func (t *Transient) Error() string { return t.Err.Error() }
func (t *Transient) Unwrap() error { return t.Err }

// Halting marks a failure that would repeat for every record until an operator acts. It
// halts the consumer at once, whatever its policy. A queue treats it as [Transient].
type Halting struct{ Err error }

func (h *Halting) Error() string { return h.Err.Error() }
func (h *Halting) Unwrap() error { return h.Err }

// Delayed marks a failure that should not be retried before Delay has passed.
type Delayed struct {
	Err   error
	Delay time.Duration
}

func (d *Delayed) Error() string { return d.Err.Error() }
func (d *Delayed) Unwrap() error { return d.Err }

// Classification is what the coordinator is told about a failure.
type Classification struct {
	// Text is valid UTF-8, not empty, and short enough to store.
	Text      string
	Transient bool
	Halt      bool
	Delay     *time.Duration
}

// Classify reads an error's code and its [Transient], [Halting] and [Delayed] marks.
func Classify(err error) Classification {
	text := err.Error()
	if handlerErr, ok := errors.AsType[*HandlerError](err); ok {
		err, text = errors.Join(err, handlerErr.Err), handlerErr.Error()
	}
	text = strings.ToValidUTF8(text[:min(len(text), validate.MaxErrorBytes-3)], "?")
	c := Classification{Text: cmp.Or(text, "an error without a text")}
	_, marked := errors.AsType[*Transient](err)
	_, c.Halt = errors.AsType[*Halting](err)
	c.Transient = marked || c.Halt || rpc.IsRetryable(err) || isTokenRefused(err) || errors.Is(err, api.ErrWaitTimeout)
	if d, ok := errors.AsType[*Delayed](err); ok {
		c.Delay = new(max(d.Delay, 0))
	}
	return c
}

// isTokenRefused reports whether the client's token is invalid or lacks a right, which is
// no record's fault. A forbidden error that names a topic is different: the handler wrote
// to another projection's table.
func isTokenRefused(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && (refusal.Code == api.ErrUnauthenticated || refusal.Code == api.ErrForbidden && refusal.Topic == "")
}

// Recover, when deferred, turns a panic in a user's code into *err.
func Recover(log *slog.Logger, err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("panic: %v", v)
		log.Error("handler panicked", "panic", v, "stack", string(debug.Stack()))
	}
}

// IsOwnershipLost reports whether err says that this instance may no longer commit the
// records that it holds.
func IsOwnershipLost(err error) bool {
	switch api.CodeOf(err) {
	case api.ErrFenced, api.ErrCheckpointMoved, api.ErrWrongState, api.ErrSuperseded, api.ErrConsumerNotFound:
		return true
	}
	return false
}
