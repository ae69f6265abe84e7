package rpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// withLastFailure adds the last attempt's error to the error that ended a call. Only a
// code that means "did not happen" can still be matched.
func withLastFailure(err, last error) error {
	switch {
	case last == nil:
		return err
	case api.CodeOf(last) == api.ErrUnavailable, api.CodeOf(last) == api.ErrOverloaded, api.CodeOf(last) == api.ErrArchiveUnavailable:
		return fmt.Errorf("%w, after %w", err, last)
	}
	return fmt.Errorf("%w, after %s", err, last.Error())
}

// finalError returns cause, or outcome_unknown if an attempt may have taken effect. In
// that case it hides cause's code, because any other code means that the write did not
// happen.
func finalError(op *wire.Op, unknown bool, cause error) error {
	if !unknown {
		return cause
	}
	err := api.ErrOutcomeUnknown.Errorf("the %s may or may not have happened; read to find out, or repeat it only if that is harmless (%v)", op.Name, cause)
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(cause, ended) {
			return cancelledUnknownError{err, ended}
		}
	}
	return err
}

// cancelledUnknownError is an outcome_unknown that also matches the context's error.
type cancelledUnknownError struct{ err, ended error }

func (e cancelledUnknownError) Error() string   { return e.err.Error() }
func (e cancelledUnknownError) Unwrap() []error { return []error{e.err, e.ended} }

// IsRetryable reports whether err means only that the cluster cannot be used at the
// moment. The caller must still decide whether a write is safe to repeat after
// outcome_unknown.
func IsRetryable(err error) bool {
	switch api.CodeOf(err) {
	case api.ErrUnavailable, api.ErrOverloaded, api.ErrOutcomeUnknown, api.ErrDiskFull, api.ErrArchiveUnavailable:
		return true
	}
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Suspended
}
