package main

import (
	"errors"
	"io"

	"github.com/logd/logd/api"
)

// The exit statuses. Scripts depend on them.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnavailable = 3
	exitNotFound    = 4
	exitDenied      = 5
	exitUnknown     = 6
	exitInterrupted = 130
)

const exitStatusHelp = `Exit statuses:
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

func (e usageError) Unwrap() error { return e.error }

// interruptedError is what a signal made of a command.
type interruptedError struct{ error }

func (e interruptedError) Error() string { return "interrupted: " + e.error.Error() }
func (e interruptedError) Unwrap() error { return e.error }

// complain prints err, and returns the exit status.
func complain(stderr io.Writer, err error) int {
	say(stderr, "logd: %v", err)
	return exitStatus(err)
}

func exitStatus(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.As(err, new(usageError)):
		return exitUsage
	case errors.Is(err, api.ErrOutcomeUnknown):
		return exitUnknown
	case errors.As(err, new(interruptedError)):
		return exitInterrupted
	case errors.Is(err, errNoServer):
		return exitUnavailable
	}
	switch api.CodeOf(err) {
	case api.ErrUnavailable, api.ErrOverloaded:
		return exitUnavailable
	case api.ErrTopicNotFound, api.ErrConsumerNotFound, api.ErrKeyNotFound, api.ErrRecordNotFound:
		return exitNotFound
	case api.ErrUnauthenticated, api.ErrForbidden:
		return exitDenied
	}
	return exitFailed
}
