// Package exit turns a command's error into the process's exit status. A command marks
// an error with [Usage] or [Interrupted]; otherwise the error's API code decides.
package exit

import (
	"errors"
	"fmt"
	"io"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// The exit statuses. Scripts depend on them.
const (
	StatusFailed      = 1
	StatusUsage       = 2
	StatusUnavailable = 3
	StatusNotFound    = 4
	StatusDenied      = 5
	StatusUnknown     = 6
	StatusInterrupted = 130
)

// Help describes the exit statuses for "logd --help".
const Help = `Exit statuses:

  0    done, or a signal stopped serve, consume, route, --follow or --watch
  1    failed, refused or not confirmed; the message starts with any error code
  2    the command line is wrong
  3    no server answers, or it cannot serve just now; try again
  4    no such topic, consumer, key or record
  5    the token is missing or lacks the right
  6    a change may or may not have happened; check before repeating it
  130  interrupted before it was done`

// ErrNoServer means that nothing answered at any of the addresses.
var ErrNoServer = errors.New("no server answers")

// statusError is an error that was marked with an exit status.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

// Usage marks err as a mistake in the command line.
func Usage(err error) error { return statusError{err, StatusUsage} }

// Interrupted marks err as the result of a signal.
func Interrupted(err error) error {
	return statusError{fmt.Errorf("interrupted: %w", err), StatusInterrupted}
}

// Report prints err, and returns its exit status.
func Report(stderr io.Writer, err error) int {
	output.Linef(stderr, "logd: %v", err)
	return Status(err)
}

// Status returns the exit status for err, which is 0 for nil.
func Status(err error) int {
	marked, isMarked := errors.AsType[statusError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, api.ErrOutcomeUnknown): // This matters more to a script than an interrupt.
		return StatusUnknown
	case isMarked:
		return marked.status
	case errors.Is(err, ErrNoServer):
		return StatusUnavailable
	}
	switch api.CodeOf(err) {
	case api.ErrUnavailable, api.ErrOverloaded, api.ErrArchiveUnavailable:
		return StatusUnavailable
	case api.ErrTopicNotFound, api.ErrConsumerNotFound, api.ErrKeyNotFound, api.ErrRecordNotFound:
		return StatusNotFound
	case api.ErrUnauthenticated, api.ErrForbidden:
		return StatusDenied
	}
	return StatusFailed
}
