package rpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// interrupted adds to err what had been going wrong until then.
func interrupted(err, last error) error {
	switch {
	case last == nil:
		return err
	case api.CodeOf(last) == api.ErrUnavailable, api.CodeOf(last) == api.ErrOverloaded:
		return fmt.Errorf("%w, after %w", err, last)
	}
	return fmt.Errorf("%w, after %s", err, last.Error())
}

// giveUp returns cause, or outcome_unknown if an attempt may have happened. That
// matches no other code, since each of those says that the write did not happen.
func giveUp(op *wire.Op, unknown bool, cause error) error {
	if !unknown {
		return cause
	}
	err := api.ErrOutcomeUnknown.Errorf("the %s may or may not have happened; read to find out, or repeat it only if that is harmless (%v)", op.Name, cause)
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(cause, ended) {
			return alsoMatching{err, ended}
		}
	}
	return err
}

// alsoMatching is an error that errors.Is also finds a context's error in.
type alsoMatching struct{ err, ended error }

func (e alsoMatching) Error() string   { return e.err.Error() }
func (e alsoMatching) Unwrap() []error { return []error{e.err, e.ended} }

// IsRetryable reports whether err says only that the cluster could not be used just
// now.
func IsRetryable(err error) bool {
	switch api.CodeOf(err) {
	case api.ErrUnavailable, api.ErrOverloaded, api.ErrOutcomeUnknown, api.ErrDiskFull:
		return true
	}
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Suspended
}
