package exit

import (
	"errors"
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

const Help = `Exit statuses:
  0    done
  1    failed, refused or not confirmed
  2    the command line is wrong
  3    no server answers, or it cannot serve just now
  4    no such topic, consumer, key or record
  5    the token is missing or lacks the right
  6    a change may or may not have happened
  130  interrupted before it was done`

// usageError is a fault in the command line itself.
type usageError struct{ error }

// Usage marks err as a fault in the command line.
func Usage(err error) error { return usageError{err} }

// Interrupted marks err as the result of a signal.
func Interrupted(err error) error { return interruptedError{err} }

func (e usageError) Unwrap() error { return e.error }

// interruptedError is what a signal made of a command.
type interruptedError struct{ error }

func (e interruptedError) Error() string { return "interrupted: " + e.error.Error() }
func (e interruptedError) Unwrap() error { return e.error }

// Report prints err, and returns the exit status.
func Report(stderr io.Writer, err error) int {
	output.Linef(stderr, "logd: %v", err)
	return Status(err)
}

func Status(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.As(err, new(usageError)):
		return StatusUsage
	case errors.Is(err, api.ErrOutcomeUnknown):
		return StatusUnknown
	case errors.As(err, new(interruptedError)):
		return StatusInterrupted
	case errors.Is(err, ErrNoServer):
		return StatusUnavailable
	}
	switch api.CodeOf(err) {
	case api.ErrUnavailable, api.ErrOverloaded:
		return StatusUnavailable
	case api.ErrTopicNotFound, api.ErrConsumerNotFound, api.ErrKeyNotFound, api.ErrRecordNotFound:
		return StatusNotFound
	case api.ErrUnauthenticated, api.ErrForbidden:
		return StatusDenied
	}
	return StatusFailed
}

var ErrNoServer = errors.New("no server answers")
