package runner

import (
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

// HandlerError is a handler's error. It hides that error's code, so that a conflict
// which a handler met on its own account is not taken for the page's.
type HandlerError struct {
	Err error
	// Located says that it is known which record failed.
	Located bool
}

func (f *HandlerError) Error() string { return f.Err.Error() }

// Transient marks a failure that is no record's fault.
type Transient struct{ Err error }

func (t *Transient) Error() string { return t.Err.Error() }
func (t *Transient) Unwrap() error { return t.Err }

// Halting marks a failure that every record would meet until an operator acts. It
// halts the consumer at once, whatever its policy. Where it cannot, it is [Transient].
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

// Classification is a failure as the cluster is told of it.
type Classification struct {
	Text      string
	Transient bool
	Halt      bool
	Delay     *time.Duration
}

// Classify reads the marks on an error.
func Classify(err error) Classification {
	if f, ok := errors.AsType[*HandlerError](err); ok {
		err = errors.Join(err, f.Err)
		return classify(err, f.Error())
	}
	return classify(err, err.Error())
}

func classify(err error, text string) Classification {
	v := Classification{Text: strings.ToValidUTF8(text[:min(len(text), validate.MaxErrorBytes-3)], "?")}
	if v.Text == "" {
		v.Text = "an error without a text"
	}
	_, marked := errors.AsType[*Transient](err)
	_, v.Halt = errors.AsType[*Halting](err)
	v.Transient = marked || v.Halt || rpc.IsRetryable(err) || tokenRefused(err) || errors.Is(err, api.ErrWaitTimeout)
	if d, ok := errors.AsType[*Delayed](err); ok {
		v.Delay = new(max(d.Delay, 0))
	}
	return v
}

// tokenRefused reports whether the cluster refused for lack of a right, which every
// record would meet alike. A refusal that names a topic is of a write to another
// projection's table.
func tokenRefused(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && (refusal.Code == api.ErrUnauthenticated || refusal.Code == api.ErrForbidden && refusal.Topic == "")
}

// Recover, when deferred, turns a panic in users' code into *err.
func Recover(log *slog.Logger, err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("panic: %v", v)
		log.Error("handler panicked", "panic", v, "stack", string(debug.Stack()))
	}
}

// IsOwnershipLost reports whether err says that work in hand is no longer this
// instance's to commit.
func IsOwnershipLost(err error) bool {
	switch api.CodeOf(err) {
	case api.ErrFenced, api.ErrCheckpointMoved, api.ErrWrongState, api.ErrSuperseded, api.ErrConsumerNotFound:
		return true
	}
	return false
}
